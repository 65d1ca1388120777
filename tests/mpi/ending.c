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

/* Prints the sum of the ranks in a process set, plus one for each. */
static void sum_in_session(const char* set) {
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  int sum = 0;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, set, &group);
  MPI_Comm_create_from_group(group, "sum", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  PMPI_Comm_rank(comm, &sum);
  ++sum;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
  printf("\nsum %d\n", sum);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
}

static int try_a_session(void) {
  MPI_Session session;
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), text, &length);
  puts(text);
  return 0;
}

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "";
  int rank = 0;
  int size = 0;
  if (strcmp(how, "early") == 0) MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (strcmp(how, "try") == 0) return try_a_session();
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == size - 1) {
    printf("size %d, profiled %d", size, profiled_calls);
    if (strcmp(how, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
    if (strcmp(how, "rank") == 0) MPI_Send(NULL, 0, MPI_INT, 41, 0, MPI_COMM_WORLD);
    if (strcmp(how, "unfinalized") == 0) return 0;
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  if (strcmp(how, "late") == 0) MPI_Barrier(MPI_COMM_WORLD);
  if (strcmp(how, "session") == 0 && rank >= atoi(argv[3])) {
    sum_in_session(argv[2]);
    sum_in_session(argv[2]);
  }
  return 0;
}
