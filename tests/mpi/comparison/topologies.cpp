// Grids and graphs of ranks, and the collectives among neighbours.
#include <array>

#include "suite.hpp"

namespace comparison {
namespace {

using Ints = std::vector<int>;

/// For a rank with `in` neighbours to hear from and `out` to tell.
void with_neighbors(MPI_Comm comm, int in, int out) {
  const int rank = Ring(comm).rank;
  Ints mine(out + 1);
  for (int i = 0; i <= out; ++i) mine[i] = rank * 100 + i;
  const Ints ones(in + out + 1, 1);
  Ints backwards(in + 1);
  Ints forwards(out + 1);
  std::vector<MPI_Aint> byte_places(in + out + 1);
  const std::vector<MPI_Datatype> types(in + out + 1, MPI_INT);
  for (int i = 0; i < in; ++i) backwards[i] = in - 1 - i;
  for (int i = 0; i < out; ++i) forwards[i] = i;
  for (int i = 0; i < in + out; ++i) byte_places[i] = i * sizeof(int);

  std::vector<Ints> got(5, Ints(in + 1, -1));
  MPI_Neighbor_allgather(mine.data(), 1, MPI_INT, got[0].data(), 1, MPI_INT, comm);
  MPI_Neighbor_allgatherv(mine.data(), 1, MPI_INT, got[1].data(), ones.data(), backwards.data(),
                          MPI_INT, comm);
  MPI_Neighbor_alltoall(mine.data(), 1, MPI_INT, got[2].data(), 1, MPI_INT, comm);
  MPI_Neighbor_alltoallv(mine.data(), ones.data(), forwards.data(), MPI_INT, got[3].data(),
                         ones.data(), backwards.data(), MPI_INT, comm);
  MPI_Neighbor_alltoallw(mine.data(), ones.data(), byte_places.data(), types.data(), got[4].data(),
                         ones.data(), byte_places.data(), types.data(), comm);
  EXPECT(got[4] == got[2]);
  for (const Ints& each : got) note("neighbors", digest(each));
}

void grid(const Ring& world, std::array<int, 2> periodic) {
  std::array<int, 2> sides{};
  MPI_Dims_create(world.size, 2, sides.data());
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Cart_create(world.comm, 2, sides.data(), periodic.data(), 0, &comm);
  std::array<int, 2> at{};
  int rank = -1;
  MPI_Cart_get(comm, 2, sides.data(), periodic.data(), at.data());
  MPI_Cart_rank(comm, at.data(), &rank);
  EXPECT(rank == world.rank);
  note("grid", sides[0], sides[1], "at", at[0], at[1]);
  for (const int axis : {0, 1}) {
    for (const int step : {1, -2}) {
      int from = 0;
      int to = 0;
      MPI_Cart_shift(comm, axis, step, &from, &to);
      note("shift", from == MPI_PROC_NULL ? -1 : from, to == MPI_PROC_NULL ? -1 : to);
    }
    const int kept[] = {axis, 1 - axis};
    MPI_Comm line = MPI_COMM_NULL;
    MPI_Cart_sub(comm, kept, &line);
    EXPECT(Ring(line).size == sides[1 - axis] && Ring(line).rank == at[1 - axis]);
    MPI_Comm_free(&line);
  }
  with_neighbors(comm, 4, 4);
  MPI_Comm_free(&comm);
}

/// Each rank points to all higher ones.
void graphs(const Ring& world) {
  Ints lower;
  Ints higher;
  for (int rank = 0; rank < world.size; ++rank) {
    if (rank != world.rank) (rank < world.rank ? lower : higher).push_back(rank);
  }
  const int in = world.rank;
  const int out = world.size - 1 - in;
  const Ints weights(world.size, 3);
  lower.push_back(-1);  // So that no array is null.
  higher.push_back(-1);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(world.comm, in, lower.data(), weights.data(), out, higher.data(),
                                 weights.data(), MPI_INFO_NULL, 0, &comm);
  with_neighbors(comm, in, out);
  MPI_Comm_free(&comm);

  MPI_Dist_graph_create(world.comm, 1, &world.rank, &out, higher.data(), weights.data(),
                        MPI_INFO_NULL, 0, &comm);
  int degrees[3];
  MPI_Dist_graph_neighbors_count(comm, &degrees[0], &degrees[1], &degrees[2]);
  EXPECT(degrees[0] == in && degrees[1] == out && degrees[2] != 0);
  MPI_Topo_test(comm, &degrees[0]);
  EXPECT(degrees[0] == MPI_DIST_GRAPH);
  MPI_Comm_free(&comm);
}

}  // namespace

void topologies(const Ring& world) {
  for (const int ranks : {12, 30, 64, 97}) {
    int sides[3] = {};
    MPI_Dims_create(ranks, 3, sides);
    note("sides", sides[0], sides[1], sides[2]);
  }
  grid(world, {0, 0});
  grid(world, {1, 1});
  graphs(world);
}

}  // namespace comparison
