/* The time from a rank's SIGKILL until the slowest survivor has noticed it, has shrunk the
 * communicator, and has finished an allreduce on the new one. The ranks must be on one node, whose
 * clock they share. The argument is the victim's rank. It builds against any MPI that has ULFM. */
#include <mpi.h>
/* Open MPI needs this one second. */
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { steps_before = 1000 };

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static int count_ranks(MPI_Comm comm, int* count) {
  const int one = 1;
  return MPI_Allreduce(&one, count, 1, MPI_INT, MPI_SUM, comm);
}

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int victim = argc > 1 ? atoi(argv[1]) : size - 1;
  if (size < 2 || victim < 0 || victim >= size) {
    if (rank == 0) fputs("usage: time-to-recover [VICTIM], on at least two ranks\n", stderr);
    MPI_Finalize();
    return 2;
  }
  const int witness = victim == 0 ? 1 : 0;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);

  double killed = 0;
  MPI_Request last_words = MPI_REQUEST_NULL;
  MPI_Irecv(&killed, 1, MPI_DOUBLE, rank == witness ? victim : MPI_PROC_NULL, 0, MPI_COMM_WORLD,
            &last_words);
  int count = 0;
  for (int step = 0; count_ranks(comm, &count) == MPI_SUCCESS; ++step) {
    if (step != steps_before || rank != victim) continue;
    killed = milliseconds();
    MPI_Send(&killed, 1, MPI_DOUBLE, witness, 0, MPI_COMM_WORLD);
    raise(SIGKILL);
  }

  double times[3] = {milliseconds()};
  MPI_Comm rest = MPI_COMM_NULL;
  MPIX_Comm_revoke(comm);
  MPIX_Comm_shrink(comm, &rest);
  times[1] = milliseconds();
  const int works = count_ranks(rest, &count) == MPI_SUCCESS && count == size - 1;
  times[2] = milliseconds();

  MPI_Wait(&last_words, MPI_STATUS_IGNORE);
  MPI_Allreduce(MPI_IN_PLACE, times, 3, MPI_DOUBLE, MPI_MAX, rest);
  if (rank == witness && works && killed > 0) {
    printf("noticed %.3f shrunk %.3f working %.3f ms\n", times[0] - killed, times[1] - killed,
           times[2] - killed);
    fflush(stdout);
  }
  MPI_Comm_free(&rest);
  MPI_Comm_free(&comm);
  MPI_Finalize();
  return works ? 0 : 1;
}
