// Two-rank programs that are correct but unusual. Arguments: the habit, and a path for a cue.
#include <mpi.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

/// Rank 0 makes no call that waits or tests until rank 1 has had more than its first credit.
void only_send(int rank, const char* cue) {
  static std::vector<char> message(1024);
  constexpr int enough = 4000;
  int count = 0;
  for (; rank == 0 ? !std::filesystem::exists(cue) : count < enough; ++count) {
    if (rank == 1) {
      MPI_Recv(message.data(), 1024, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      continue;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(message.data(), 1024, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    std::this_thread::sleep_for(20us);
  }
  if (rank == 1) std::ofstream{cue} << "done";
  MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
  for (int i = enough; rank == 1 && i < count; ++i) {
    MPI_Recv(message.data(), 1024, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

void free_a_receive(int& value) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
  MPI_Request_free(&request);
}

/// Returns whether the listener saw its receive cancelled, although rank 1 finalized first.
bool cancel_a_listener() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  MPI_Status status;
  std::thread listener{[&status, handle = request]() mutable { MPI_Wait(&handle, &status); }};
  std::this_thread::sleep_for(200ms);
  MPI_Cancel(&request);
  listener.join();
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  return cancelled != 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view habit = argv[1];
  int level = habit == "listener" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  MPI_Init_thread(&argc, &argv, level, &level);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int value = 7;
  if (habit == "only-sends") only_send(rank, argv[2]);
  if (habit == "unmatched-freed") free_a_receive(value);
  if (habit == "freed-receive" && rank == 1) free_a_receive(value = 0);
  if (habit == "freed-receive" && rank == 0) {
    std::this_thread::sleep_for(200ms);
    MPI_Ssend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  }
  if (habit == "listener" && rank == 0 && !cancel_a_listener()) return 1;
  MPI_Finalize();
  return value == 7 ? 0 : 1;
}
