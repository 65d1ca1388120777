// MPI programs that hang, and others that only seem to. The argument names one.
#include <mpi.h>

#include <array>
#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

int rank = 0;
int size = 0;
int word = 0;
std::vector<char> large(1 << 20);

void send(int to, int tag) { MPI_Send(&word, 1, MPI_INT, to, tag, MPI_COMM_WORLD); }
void recv(int from, int tag) {
  MPI_Recv(&word, 1, MPI_INT, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
int next() { return (rank + 1) % size; }

/// Rank 0 sends to the others after `delay`.
void late(void (*delay)()) {
  if (rank != 0) return recv(0, 0);
  delay();
  for (int other = 1; other < size; ++other) send(other, 0);
}

/// Both ranks wait at once, and each time only a receive that nobody waits for can end that.
void wait_beside_the_work() {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  for (int round = 0; round < 40; ++round) {
    if (rank == 0) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Irecv(nullptr, 0, MPI_INT, 1, 0, copy, &request);
      recv(1, 0);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      std::this_thread::sleep_for(round * 2ms);
      MPI_Ssend(nullptr, 0, MPI_INT, 0, 0, copy);
      send(0, 0);
    }
  }
}

const std::map<std::string, void (*)()> programs{
    {"receives", [] { recv(next(), 5); }},
    {"sends",
     [] {
       MPI_Send(large.data(), static_cast<int>(large.size()), MPI_CHAR, next(), 5, MPI_COMM_WORLD);
     }},
    {"floods",
     [] {
       while (true) MPI_Send(large.data(), 1000, MPI_CHAR, next(), 5, MPI_COMM_WORLD);
     }},
    {"probe", [] { MPI_Probe(next(), MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }},
    {"waitall",
     [] {
       MPI_Comm copy = MPI_COMM_NULL;
       MPI_Comm_dup(MPI_COMM_WORLD, &copy);
       std::array<MPI_Request, 2> requests{};
       MPI_Irecv(&word, 1, MPI_INT, next(), 1, copy, &requests[0]);
       MPI_Issend(&word, 1, MPI_INT, next(), 2, copy, &requests[1]);
       MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
     }},
    {"wrong-tag",
     [] {
       if (rank == 0) send(1, 7);
       recv(1 - rank, 8);
     }},
    {"wrong-source",
     [] {
       if (rank == 0) send(1, 7);
       recv(rank == 1 ? 2 : 1, 7);
     }},
    {"skipped-collective",
     [] {
       if (rank == 1) return recv(0, 3);
       MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
     }},
    {"skipped-shared",
     [] {
       for (int call = 0; call < 20; ++call) MPI_Barrier(MPI_COMM_WORLD);
       if (rank == 1) return recv(0, 3);
       MPI_Request request = MPI_REQUEST_NULL;
       if (rank == 2) MPI_Ibarrier(MPI_COMM_WORLD, &request);
       MPI_Barrier(MPI_COMM_WORLD);
     }},
    {"finalized-shared",
     [] {
       for (int call = 0; call < 21 - rank; ++call) MPI_Barrier(MPI_COMM_WORLD);
     }},
    {"late-for-collectives",
     [] {
       for (int call = 0; call < 60; ++call) {
         if (rank == call % size) std::this_thread::sleep_for(call * 100us);
         MPI_Bcast(large.data(), 1 << call % 21, MPI_CHAR, 0, MPI_COMM_WORLD);
         MPI_Barrier(MPI_COMM_WORLD);
       }
     }},
    {"any-source", [] { rank == 0 ? recv(MPI_ANY_SOURCE, 4) : void(); }},
    {"finalized", [] { rank == 0 ? recv(1, 4) : void(); }},
    {"tests-finalized",
     [] {
       MPI_Request request = MPI_REQUEST_NULL;
       if (rank == 0) MPI_Irecv(&word, 1, MPI_INT, 1, 4, MPI_COMM_WORLD, &request);
       for (int done = 0; done == 0; std::this_thread::sleep_for(100us)) {
         MPI_Test(&request, &done, MPI_STATUS_IGNORE);
       }
     }},
    {"unreceived",
     [] {
       rank == 0 ? send(1, 9) : void();
       MPI_Barrier(MPI_COMM_WORLD);
     }},
    {"computes", [] { late([] { std::this_thread::sleep_for(1s); }); }},
    {"computes-for-ever", [] { late([] { std::this_thread::sleep_for(1h); }); }},
    {"reads", [] { late([] { word = std::getchar(); }); }},
    {"two-queues", wait_beside_the_work},
    {"thread",
     [] {
       if (rank != 0) return recv(0, 0), send(0, 0);
       const std::jthread helper{[] { late([] { std::this_thread::sleep_for(1s); }); }};
       recv(1, 0);
     }},
};

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, argc > 2 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  std::printf("ready\n");
  std::fflush(stdout);
  programs.at(argv[1])();
  MPI_Finalize();
}
