/* An MPI program whose ranks change:
 *   spawn [KEY VALUE]  it spawns two copies of itself with that info, which say where they run
 *   universe           it spawns one, and all print MPI_UNIVERSE_SIZE
 *   tangle             it spawns one, and each waits for the other
 *   survive            it sums the numbers below 1000 until it has lost ranks, and then once more
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

static MPI_Comm other_job(char** argv, int children) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  if (other != MPI_COMM_NULL) return other;
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  if (argv[2] != NULL) MPI_Info_set(info, argv[2], argv[3]);
  MPI_Comm_spawn(argv[0], argv + 1, children, info, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
  MPI_Info_free(&info);
  return other;
}

static void spawn(char** argv) {
  MPI_Comm parent = MPI_COMM_NULL;
  MPI_Comm_get_parent(&parent);
  MPI_Comm other = other_job(argv, 2);
  const int one = 1;
  int others = 0;
  MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, other);
  char host[MPI_MAX_PROCESSOR_NAME];
  int length = 0;
  MPI_Get_processor_name(host, &length);
  const char* stand_in = getenv("TW_HOST");
  if (parent != MPI_COMM_NULL)
    printf("child of %d on %s\n", others, stand_in != NULL ? stand_in : host);
  MPI_Comm_disconnect(&other);
}

static void print_universe_size(char** argv) {
  MPI_Comm other = other_job(argv, 1);
  int* size = NULL;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, (void*)&size, &found);
  printf("%d\n", found != 0 ? *size : -1);
  MPI_Comm_disconnect(&other);
}

static void survive(void) {
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (int round = 0;; ++round) {
    int size = 0;
    int sum = 0;
    MPI_Comm_size(comm, &size);
    for (int term = rank_in(comm); term < 1000; term += size) sum += term;
    int well = MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS;
    if (!well) MPIX_Comm_revoke(comm);
    if (MPIX_Comm_agree(comm, &well) != MPI_SUCCESS || !well) {
      MPI_Comm broken = comm;
      MPIX_Comm_shrink(broken, &comm);
      if (broken != MPI_COMM_WORLD) MPI_Comm_free(&broken);
    } else if (comm != MPI_COMM_WORLD) {
      printf("%d ranks found %d\n", size, sum);
      MPI_Comm_free(&comm);
      return;
    } else if (round == 0) {
      puts("ready");
    }
    usleep(1000);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (strcmp(argv[1], "spawn") == 0) {
    spawn(argv);
  } else if (strcmp(argv[1], "universe") == 0) {
    print_universe_size(argv);
  } else if (strcmp(argv[1], "tangle") == 0) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 7, other_job(argv, 1), MPI_STATUS_IGNORE);
  } else {
    survive();
  }
  return MPI_Finalize();
}
