/* Conjugate gradients for Poisson's equation on a cube, with a 7-point stencil, in plain MPI.
 * Each rank has a box of the grid, with a layer of its neighbours' points around it. */
#ifndef POISSON_H
#define POISSON_H
/* NOLINTBEGIN(modernize-*,bugprone-macro-parentheses): C, which is also compiled as C++. */

#include <math.h>
#include <mpi.h>
#include <stdlib.h>

typedef struct {
  MPI_Comm comm;
  int side;      /* Of the whole grid. */
  int count[3];  /* Own points along each axis. */
  int first[3];  /* Where they start in the whole grid. */
  long step[3];  /* Between neighbouring points in the arrays. */
  int beside[6]; /* The ranks below and above, along each axis. */
  MPI_Datatype face[3];
  double *x, *residual, *direction, *product; /* One allocation. */
} Grid;

#define FOR_EACH_POINT(grid, i, j, k, at)                                      \
  for (long i = 1; (i) <= (grid)->count[0]; ++(i))                             \
    for (long j = 1; (j) <= (grid)->count[1]; ++(j))                           \
      for (long k = 1, at = (i) * (grid)->step[0] + (j) * (grid)->step[1] + 1; \
           (k) <= (grid)->count[2]; ++(k), ++(at))

/* Returns 0 if some rank would get no point. */
static int grid_open(Grid* grid, int side) {
  int ranks = 0;
  int boxes[3] = {0, 0, 0};
  int periodic[3] = {0, 0, 0};
  int place[3];
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Dims_create(ranks, 3, boxes);
  if (side < boxes[0]) return 0;
  MPI_Cart_create(MPI_COMM_WORLD, 3, boxes, periodic, 0, &grid->comm);
  MPI_Cart_get(grid->comm, 3, boxes, periodic, place);
  grid->side = side;
  int whole[3];
  long points = 1;
  for (int axis = 2; axis >= 0; --axis) {
    grid->first[axis] = side * place[axis] / boxes[axis];
    grid->count[axis] = side * (place[axis] + 1) / boxes[axis] - grid->first[axis];
    grid->step[axis] = points;
    points *= whole[axis] = grid->count[axis] + 2;
    MPI_Cart_shift(grid->comm, axis, 1, &grid->beside[2 * axis], &grid->beside[2 * axis + 1]);
  }
  for (int axis = 0; axis < 3; ++axis) {
    int part[3] = {grid->count[0], grid->count[1], grid->count[2]};
    int start[3] = {1, 1, 1};
    part[axis] = 1;
    start[axis] = 0;
    MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_DOUBLE, &grid->face[axis]);
    MPI_Type_commit(&grid->face[axis]);
  }
  grid->x = (double*)calloc(4 * points, sizeof(double));
  if (grid->x == NULL) MPI_Abort(grid->comm, 1);
  grid->residual = grid->x + points;
  grid->direction = grid->x + 2 * points;
  grid->product = grid->x + 3 * points;
  return 1;
}

static void grid_close(Grid* grid) {
  for (int axis = 0; axis < 3; ++axis) MPI_Type_free(&grid->face[axis]);
  MPI_Comm_free(&grid->comm);
  free(grid->x);
}

static void exchange_halo(const Grid* grid, double* field) {
  MPI_Request requests[12];
  for (int face = 0; face < 6; ++face) {
    const int axis = face / 2;
    const long edge = face % 2 == 1 ? grid->count[axis] : 1;
    const long halo = face % 2 == 1 ? edge + 1 : 0;
    MPI_Irecv(field + halo * grid->step[axis], 1, grid->face[axis], grid->beside[face], face ^ 1,
              grid->comm, &requests[face]);
    MPI_Isend(field + edge * grid->step[axis], 1, grid->face[axis], grid->beside[face], face,
              grid->comm, &requests[6 + face]);
  }
  MPI_Status statuses[12];
  MPI_Waitall(12, requests, statuses);
}

static double global_sum(const Grid* grid, double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, grid->comm);
  return value;
}

/* product = A * direction. Returns their dot product. */
static double apply_stencil(const Grid* grid) {
  const double* in = grid->direction;
  const long plane = grid->step[0];
  const long row = grid->step[1];
  double dot = 0;
  exchange_halo(grid, grid->direction);
  FOR_EACH_POINT(grid, i, j, k, at) {
    grid->product[at] = 6 * in[at] - in[at - 1] - in[at + 1] - in[at - row] - in[at + row] -
                        in[at - plane] - in[at + plane];
    dot += in[at] * grid->product[at];
  }
  return global_sum(grid, dot);
}

/* The answer is a product of parabolas, whose second differences are known exactly. */
static double parabola(const Grid* grid, int axis, long index) {
  const double t = (double)(grid->first[axis] + index) / (grid->side + 1);
  return 4 * t * (1 - t);
}

/* Returns the number of iterations. */
static int solve(const Grid* grid) {
  const double bend = 8.0 / (grid->side + 1) / (grid->side + 1);
  double norm = 0;
  FOR_EACH_POINT(grid, i, j, k, at) {
    const double u = parabola(grid, 0, i);
    const double v = parabola(grid, 1, j);
    const double w = parabola(grid, 2, k);
    grid->x[at] = 0;
    grid->direction[at] = grid->residual[at] = bend * (u * v + v * w + w * u);
    norm += grid->residual[at] * grid->residual[at];
  }
  norm = global_sum(grid, norm);
  const double goal = norm * 1e-24;
  int iterations = 0;
  for (; norm > goal && iterations < 20 * grid->side; ++iterations) {
    const double length = norm / apply_stencil(grid);
    double next = 0;
    FOR_EACH_POINT(grid, i, j, k, at) {
      grid->x[at] += length * grid->direction[at];
      grid->residual[at] -= length * grid->product[at];
      next += grid->residual[at] * grid->residual[at];
    }
    next = global_sum(grid, next);
    const double turn = next / norm;
    FOR_EACH_POINT(grid, i, j, k, at) {
      grid->direction[at] = grid->residual[at] + turn * grid->direction[at];
    }
    norm = next;
  }
  return iterations;
}

/* The number of points, on all ranks, that are not the known answer. */
static long wrong_points(const Grid* grid) {
  double wrong = 0;
  FOR_EACH_POINT(grid, i, j, k, at) {
    const double exact = parabola(grid, 0, i) * parabola(grid, 1, j) * parabola(grid, 2, k);
    if (!(fabs(grid->x[at] - exact) < 1e-8)) ++wrong;
  }
  return (long)global_sum(grid, wrong);
}

/* NOLINTEND(modernize-*,bugprone-macro-parentheses) */
#endif
