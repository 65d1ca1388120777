/* Ends a job in the way that its arguments name. It also profiles MPI_Comm_rank. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int profiled_calls;

int MPI_Comm_rank(MPI_Comm comm, int* rank) {
  ++profiled_calls;
  return PMPI_Comm_rank(comm, rank);
}

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "";
  int rank = 0;
  int size = 0;
  if (strcmp(how, "early") == 0) MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == size - 1) {
    printf("size %d, profiled %d", size, profiled_calls);
    if (strcmp(how, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
    if (strcmp(how, "rank") == 0) MPI_Send(NULL, 0, MPI_INT, 41, 0, MPI_COMM_WORLD);
    if (strcmp(how, "unsupported") == 0) MPI_Close_port("port");
    if (strcmp(how, "unfinalized") == 0) return 0;
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  if (strcmp(how, "late") == 0) MPI_Barrier(MPI_COMM_WORLD);
  return 0;
}
