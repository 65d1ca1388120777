/* Solves Poisson's equation on SIDE^3 points, and checks the answer. Any MPI library will do.
 *
 *   tagwire-mpicc -O2 solver.c -o solver
 *   tagwire-run -n 4 ./solver [SIDE]
 */
#include <stdio.h>

#include "poisson.h"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  char* rest = "";
  const long side = argc > 1 ? strtol(argv[1], &rest, 10) : 32;
  Grid grid;
  if (*rest != '\0' || side < 1 || side > 4096 || !grid_open(&grid, (int)side)) {
    if (rank == 0) fputs("solver: SIDE must be at most 4096, and give each rank a point\n", stderr);
    MPI_Finalize();
    return 2;
  }

  const double start = MPI_Wtime();
  const int iterations = solve(&grid);
  const double seconds = MPI_Wtime() - start;
  const long wrong = wrong_points(&grid);
  if (rank == 0) printf("%d iterations in %.3f s, %ld wrong points\n", iterations, seconds, wrong);
  fflush(stdout);
  grid_close(&grid);
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
