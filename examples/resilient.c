/* A solver that outlives a rank. The survivors shrink their communicator, spawn a replacement, and
 * all go back to the last checkpoint. Rank VICTIM kills itself midway, to show that.
 *
 *   tagwire-mpicc -O2 resilient.c -o resilient
 *   tagwire-run --with-ft ulfm -n 4 ./resilient [VICTIM]
 *
 * It solves 4 u[i] - u[i-1] - u[i+1] = 2 i by Jacobi's method. The answer is u[i] = i.
 */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { points_per_rank = 1000, sweeps_per_stage = 10, stages = 6, fatal_stage = 3 };

/* Every rank has all of it, so any survivor can pass it on and any rank can take any part. */
typedef struct {
  int ranks;
  int stage;
  double* u; /* Of each point, and of the boundary at both ends. */
} Checkpoint;

static int length_of(const Checkpoint* it) { return it->ranks * points_per_rank + 2; }

/* Takes `u` one stage on. Returns whether all went well on this rank. */
static int run_stage(MPI_Comm comm, int rank, int ranks, double* u) {
  const int first = 1 + rank * points_per_rank;
  const int last = first + points_per_rank - 1;
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int right = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
  for (int sweep = 0; sweep < sweeps_per_stage; ++sweep) {
    if (MPI_Sendrecv(&u[first], 1, MPI_DOUBLE, left, 0, &u[last + 1], 1, MPI_DOUBLE, right, 0, comm,
                     MPI_STATUS_IGNORE) != MPI_SUCCESS ||
        MPI_Sendrecv(&u[last], 1, MPI_DOUBLE, right, 1, &u[first - 1], 1, MPI_DOUBLE, left, 1, comm,
                     MPI_STATUS_IGNORE) != MPI_SUCCESS) {
      return 0;
    }
    double before = u[first - 1];
    for (int i = first; i <= last; ++i) {
      const double next = (2.0 * i + before + u[i + 1]) / 4;
      before = u[i];
      u[i] = next;
    }
  }
  return MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, u + 1, points_per_rank, MPI_DOUBLE,
                       comm) == MPI_SUCCESS;
}

/* Joins the survivors and their replacements, and gives those the checkpoint. */
static MPI_Comm merge(MPI_Comm both_sides, int is_new, Checkpoint* checkpoint) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Intercomm_merge(both_sides, is_new, &comm);
  MPI_Comm_free(&both_sides);
  MPI_Comm_size(comm, &checkpoint->ranks);
  if (is_new) checkpoint->u = calloc(length_of(checkpoint), sizeof(double));
  MPI_Bcast(&checkpoint->stage, 1, MPI_INT, 0, comm);
  MPI_Bcast(checkpoint->u, length_of(checkpoint), MPI_DOUBLE, 0, comm);
  return comm;
}

/* Frees `broken`, and returns as many ranks that are all alive. A death meanwhile ends the job. */
static MPI_Comm repair(MPI_Comm broken, const char* program, Checkpoint* checkpoint) {
  MPI_Comm survivors = MPI_COMM_NULL;
  MPI_Comm both_sides = MPI_COMM_NULL;
  int rank = 0;
  int left = 0;
  MPIX_Comm_shrink(broken, &survivors);
  MPI_Comm_free(&broken);
  MPI_Comm_set_errhandler(survivors, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(survivors, &rank);
  MPI_Comm_size(survivors, &left);
  if (rank == 0) printf("%d ranks are left in stage %d\n", left, checkpoint->stage);
  MPI_Comm_spawn(program, MPI_ARGV_NULL, checkpoint->ranks - left, MPI_INFO_NULL, 0, survivors,
                 &both_sides, MPI_ERRCODES_IGNORE);
  MPI_Comm_free(&survivors);
  return merge(both_sides, 0, checkpoint);
}

static MPI_Comm start(Checkpoint* checkpoint) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_get_parent(&comm);
  if (comm != MPI_COMM_NULL) return merge(comm, 1, checkpoint);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_size(comm, &checkpoint->ranks);
  const int length = length_of(checkpoint);
  checkpoint->u = calloc(length, sizeof(double));
  checkpoint->u[length - 1] = length - 1;
  return comm;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int is_victim = argc > 1 && atoi(argv[1]) == rank;

  Checkpoint checkpoint = {0, 0, NULL};
  MPI_Comm comm = start(&checkpoint);
  const int length = length_of(&checkpoint);
  double* u = calloc(length, sizeof(double));
  while (checkpoint.stage < stages) {
    if (is_victim && checkpoint.stage == fatal_stage) raise(SIGKILL);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    memcpy(u, checkpoint.u, length * sizeof(double));
    int well = run_stage(comm, rank, checkpoint.ranks, u);
    if (!well) MPIX_Comm_revoke(comm); /* Others may be waiting for this rank. */
    if (MPIX_Comm_agree(comm, &well) == MPI_SUCCESS && well) {
      memcpy(checkpoint.u, u, length * sizeof(double));
      ++checkpoint.stage;
    } else {
      comm = repair(comm, argv[0], &checkpoint);
    }
  }

  int wrong = 0;
  for (int i = 0; i < length; ++i) wrong += !(u[i] > i - 1e-9 && u[i] < i + 1e-9);
  if (rank == 0) printf("%d ranks, %d wrong points\n", checkpoint.ranks, wrong);
  free(u);
  free(checkpoint.u);
  MPI_Comm_free(&comm);
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
