// usage: long-handler connected|unconnected
// A signal handler keeps rank 0 from its sleeping receive for 2.5 s, while rank 1 needs an answer.
// Rank 0 prints the processor time that it has used meanwhile.
#include <mpi.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <string_view>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (std::string_view{argv[1]} == "connected") MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    std::signal(SIGALRM, [](int) {
      const timespec length{2, 500'000'000};
      nanosleep(&length, nullptr);
    });
    const itimerval soon{{}, {0, 400'000}};
    setitimer(ITIMER_REAL, &soon, nullptr);
    const std::clock_t start = std::clock();
    MPI_Recv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    std::printf("%f\n", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  } else {
    usleep(600'000);
    MPI_Ssend(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
