// Windows of 8-byte messages for callgrind to count. The ranks take turns through the file named by
// the first argument, so that no call waits. The second is "single" or "multiple".
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <string_view>

namespace {

constexpr int window = 64;
constexpr int warm_windows = 40;
constexpr int counted_windows = 200;

std::array<long, window> numbers;
std::array<MPI_Request, window> requests;

void post(int rank) {
  for (int i = 0; i < window; ++i) {
    rank == 0 ? MPI_Isend(&numbers[i], 1, MPI_LONG, 1, 0, MPI_COMM_WORLD, &requests[i])
              : MPI_Irecv(&numbers[i], 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &requests[i]);
  }
}

void complete(int /*rank*/) { MPI_Waitall(window, requests.data(), MPI_STATUSES_IGNORE); }

}  // namespace

extern "C" [[gnu::noinline]] void counted(void (*step)(int), int rank) { step(rank); }

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const bool multiple = std::string_view{argv[2]} == "multiple";
  int provided = 0;
  MPI_Init_thread(&argc, &argv, multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == 2) {
    MPI_Send(nullptr, 0, MPI_LONG, 1, 1, MPI_COMM_WORLD);
    return MPI_Finalize();
  }
  // A probe for what never comes ends when that rank has left.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (size > 2 && rank == 1) MPI_Probe(2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  auto& turn = *static_cast<std::atomic<int>*>(
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0));
  for (int now = 0; now < 4 * (warm_windows + counted_windows); ++now) {
    // The receiver posts, the sender posts and completes, and the receiver completes.
    if ((now % 4 == 1 || now % 4 == 2) != (rank == 0)) continue;
    while (turn != now) sched_yield();
    const auto step = now % 4 < 2 ? post : complete;
    now < 4 * warm_windows ? step(rank) : counted(step, rank);
    ++turn;
  }
  if (rank == 0) std::printf("%d\n", window * counted_windows);
  return MPI_Finalize();
}
