/* A death through MPICH's interface, for three ranks. Its class is EXPECTED. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>

#define CHECK(condition)                                             \
  if (!(condition)) {                                                \
    fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
    return 1;                                                        \
  }

static int class_of(int code) {
  int error_class = -1;
  MPI_Error_class(code, &error_class);
  return error_class;
}

int main(void) {
  MPI_Comm world = MPI_COMM_WORLD;
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
  MPI_Comm_rank(world, &rank);
  if (rank == 1) raise(SIGKILL);
  CHECK(class_of(MPI_Recv(NULL, 0, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE)) == EXPECTED);
#ifdef RECOVERS
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, world, &request);
  CHECK(class_of(MPI_Wait(&request, MPI_STATUS_IGNORE)) == MPIX_ERR_PROC_FAILED_PENDING);
  MPI_Group failed = MPI_GROUP_NULL;
  int size = 0;
  MPIX_Comm_failure_ack(world);
  MPIX_Comm_failure_get_acked(world, &failed);
  CHECK(MPI_Group_size(failed, &size) == MPI_SUCCESS && size == 1);
  MPI_Group_free(&failed);
  int flag = 5 + rank / 2;
  CHECK(MPIX_Comm_agree(world, &flag) == MPI_SUCCESS && flag == 4);
  if (rank == 0) MPIX_Comm_revoke(world);
  CHECK(class_of(MPI_Wait(&request, MPI_STATUS_IGNORE)) == MPIX_ERR_REVOKED);
  MPI_Comm rest = MPI_COMM_NULL;
  MPIX_Comm_shrink(world, &rest);
  CHECK(MPI_Allreduce(MPI_IN_PLACE, &size, 1, MPI_INT, MPI_SUM, rest) == MPI_SUCCESS && size == 2);
  MPI_Comm_free(&rest);
#endif
  puts("passed");
  return MPI_Finalize();
}
