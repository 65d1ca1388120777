// Making communicators: who is in them, and what that costs a rank of a large job.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/collectives/schedule.hpp"
#include "tests/mpi/rank_and_size.hpp"
#include "tests/mpi/simulator/cluster.hpp"
#include "tests/mpi/simulator/heap.hpp"

namespace tagwire::scale {
namespace {

using Ints = std::vector<int>;

MPI_Group range_of_world(int first, int last, int stride) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group part = MPI_GROUP_NULL;
  int range[1][3] = {{first, last, stride}};
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  MPI_Group_range_incl(all, 1, range, &part);
  MPI_Group_free(&all);
  return part;
}

void release_comm(MPI_Comm comm) {
  if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
}

/// Each gives a communicator, or MPI_COMM_NULL if the rank has no part or there was an error.
struct Maker {
  const char* name;
  MPI_Comm (*make)(int rank, int size);
};

MPI_Comm make_grid(int /*rank*/, int size) {
  const std::array<int, 3> periods{};
  std::array<int, 3> lengths{};
  MPI_Dims_create(size, 3, lengths.data());
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 3, lengths.data(), periods.data(), 0, &comm);
  return comm;
}

MPI_Comm make_half(int rank, int size) {
  MPI_Group half = range_of_world(rank % 2, size - 1, 2);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_create(MPI_COMM_WORLD, half, &comm);
  MPI_Group_free(&half);
  return comm;
}

const std::array<Maker, 8> makers{{
    {"dup",
     [](int, int) {
       MPI_Comm comm = MPI_COMM_NULL;
       MPI_Comm_dup(MPI_COMM_WORLD, &comm);
       return comm;
     }},
    {"create", make_half},
    {"create_group",
     [](int rank, int size) {
       MPI_Group backwards = range_of_world(size - 1, 1, -1);
       MPI_Comm comm = MPI_COMM_NULL;
       if (rank > 0) MPI_Comm_create_group(MPI_COMM_WORLD, backwards, 5, &comm);
       MPI_Group_free(&backwards);
       return comm;
     }},
    {"cart_create", make_grid},
    {"dist_graph_create_adjacent",
     [](int rank, int size) {
       const int before = (rank + size - 1) % size;
       const int after = (rank + 1) % size;
       MPI_Comm comm = MPI_COMM_NULL;
       MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &before, MPI_UNWEIGHTED, 1, &after,
                                      MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
       return comm;
     }},
    {"dist_graph_create",
     [](int rank, int size) {
       const int one = 1;
       const int before = (rank + size - 1) % size;
       MPI_Comm comm = MPI_COMM_NULL;
       MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &one, &before, MPI_UNWEIGHTED, MPI_INFO_NULL,
                             0, &comm);
       return comm;
     }},
    // These two are more than one call.
    {"cart_sub",
     [](int rank, int size) {
       const std::array<int, 3> kept{1, 0, 1};
       MPI_Comm grid = make_grid(rank, size);
       MPI_Comm comm = MPI_COMM_NULL;
       MPI_Cart_sub(grid, kept.data(), &comm);
       release_comm(grid);
       return comm;
     }},
    {"intercomm_merge",
     [](int rank, int size) {
       MPI_Comm half = make_half(rank, size);
       MPI_Comm inter = MPI_COMM_NULL;
       MPI_Comm comm = MPI_COMM_NULL;
       MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 5, &inter);
       MPI_Intercomm_merge(inter, 1 - rank % 2, &comm);
       EXPECT_EQ(rank_in(comm), rank / 2 + (rank % 2 == 0 ? size / 2 : 0));
       release_comm(half);
       release_comm(inter);
       return comm;
     }},
}};

/// A gather would bring each rank at least 16 bytes from each other.
void expect_no_gathers(int size) {
  for (const Maker& maker : makers) {
    Cluster cluster{NodeLayout::blocks(size, 8)};
    int made = 0;
    const auto program = [&](Rank rank) {
      MPI_Comm comm = maker.make(rank, size);
      made += comm != MPI_COMM_NULL ? 1 : 0;
      release_comm(comm);
    };
    ASSERT_EQ(cluster.run(program), "") << maker.name;
    EXPECT_GE(made, size - 1) << maker.name;
    Traffic total;
    for (Rank rank = 0; rank < size; ++rank) {
      total.messages += cluster.traffic(rank).messages;
      total.bytes += cluster.traffic(rank).bytes;
    }
    const std::int64_t levels = std::bit_width(static_cast<unsigned>(size));
    EXPECT_LE(total.messages / size, 8 * levels) << maker.name;
    EXPECT_LE(total.bytes / size, 128 * levels) << maker.name;
  }
}

TEST(Communicators, AreMadeWithoutHearingFromEveryRank) { expect_no_gathers(216); }
TEST(Large, CommunicatorsAreMadeWithoutHearingFromEveryRank) { expect_no_gathers(4096); }

/// What one rank of a job holds, and sends for an id, once it has the groups and communicators of
/// a typical program.
struct Holding {
  std::int64_t memory = 0;
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
};

Holding holding_among(int size) {
  Holding holding;
  const auto program = [&](Rank) {
    const auto own = std::pair{mpi::world, mpi::self};
    const NodeLayout own_nodes = mpi::runtime.nodes;
    const std::int64_t before = heap::bytes();
    mpi::runtime.nodes = {size, [](Rank rank) { return rank / 32; }};
    mpi::create_predefined_communicators(32, size);
    const mpi::CommunicatorReference copy{new mpi::Communicator{{8, 1}, *mpi::world}};
    const mpi::CommunicatorReference column{
        new mpi::Communicator{{9, 1}, Ranks::range(0, size / 4, 4), 8}};
    const int gone = size / 2;
    std::array<MPI_Group, 3> groups{range_of_world(size - 1, 0, -1),
                                    range_of_world(1, size - 1, 2)};
    MPI_Group_excl(groups[0], 1, &gone, &groups[2]);
    holding.memory = heap::bytes() - before;

    const int last = size / 2 - 1;
    int translated = -1;
    MPI_Group_translate_ranks(groups[1], 1, &last, groups[2], &translated);
    EXPECT_EQ(translated, 0);
    for (MPI_Group& group : groups) MPI_Group_free(&group);
    {
      const mpi::Schedule::Owner schedule = mpi::Schedule::open(*copy);
      mpi::plan_least(*schedule, mpi::words_of(copy->context_id()));
      for (const mpi::Schedule::Step& step : schedule->steps()) {
        if (step.kind != mpi::Schedule::Kind::send) continue;
        ++holding.messages;
        holding.bytes += static_cast<std::int64_t>(step.data.bytes());
      }
    }
    mpi::free_predefined_communicators();
    std::tie(mpi::world, mpi::self) = own;
    mpi::runtime.nodes = own_nodes;
  };
  EXPECT_EQ(Cluster{NodeLayout::blocks(1, 1)}.run(program), "");
  return holding;
}

TEST(Communicators, TakeNoMoreMemoryAmongAHundredThousandRanks) {
  holding_among(1024);  // The tables of handles grow once.
  const Holding small = holding_among(1024);
  const Holding large = holding_among(100'000);
  EXPECT_LE(large.memory, small.memory + 256);  // The allocator may round up.
  EXPECT_LT(large.memory, 8 << 10);
  EXPECT_TRUE(large.messages > 0 && large.messages < 100) << large.messages;
  EXPECT_LE(large.bytes, 16 * large.messages);
}

NodeLayout some_layout(int size, std::mt19937& random) {
  const int width = 1 + static_cast<int>(random() % 5);
  Ints nodes(size);
  for (int& node : nodes) node = static_cast<int>(random() % width);
  const std::array layouts{NodeLayout::blocks(size, width), NodeLayout::round_robin(size, width),
                           NodeLayout{size, [&](int rank) { return nodes[rank]; }}};
  return layouts.at(random() % 3);
}

/// Both have the same ranks in the same order, and `made` carries messages. Frees both.
void expect_congruent(MPI_Comm made, MPI_Comm expected) {
  ASSERT_EQ(made == MPI_COMM_NULL, expected == MPI_COMM_NULL);
  if (made == MPI_COMM_NULL) return;
  int result = 0;
  MPI_Comm_compare(made, expected, &result);
  EXPECT_EQ(result, MPI_CONGRUENT);
  result = 1;
  MPI_Allreduce(MPI_IN_PLACE, &result, 1, MPI_INT, MPI_SUM, made);
  EXPECT_EQ(result, size_of(expected));
  release_comm(made);
  release_comm(expected);
}

MPI_Comm split_of(MPI_Comm comm, int color, int key) {
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(comm, color, key, &part);
  return part;
}

TEST(Communicators, SubgridsAndNodesAreWhatASplitGives) {
  for (unsigned seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random{seed};
    Ints lengths(random() % 5);
    Ints kept;
    int places = 1;
    for (int& length : lengths) {
      places *= length = 1 + static_cast<int>(random() % 3);
      kept.push_back(static_cast<int>(random() % 2));
    }
    const int size = places + static_cast<int>(random() % 3);
    const NodeLayout layout = some_layout(size, random);
    const auto program = [&](Rank rank) {
      MPI_Comm shuffled = split_of(MPI_COMM_WORLD, 0, rank * 7 % 11);
      MPI_Comm part = MPI_COMM_NULL;
      MPI_Comm_split_type(shuffled, rank % 5 == 4 ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, -rank,
                          MPI_INFO_NULL, &part);
      expect_congruent(
          part, split_of(shuffled, rank % 5 == 4 ? MPI_UNDEFINED : layout.node_of(rank), -rank));

      const int dimensions = static_cast<int>(lengths.size());
      MPI_Comm grid = MPI_COMM_NULL;
      MPI_Cart_create(shuffled, dimensions, lengths.data(), kept.data(), 0, &grid);
      if (grid != MPI_COMM_NULL) {
        Ints at(dimensions);
        MPI_Cart_coords(grid, rank_in(grid), dimensions, at.data());
        int color = 0;
        for (int i = 0; i < dimensions; ++i) color = 3 * color + (kept[i] != 0 ? 0 : at[i]);
        MPI_Cart_sub(grid, kept.data(), &part);
        expect_congruent(part, split_of(grid, color, 0));
      }
      expect_congruent(grid, split_of(shuffled, rank_in(shuffled) < places ? 0 : MPI_UNDEFINED, 0));
      release_comm(shuffled);
    };
    EXPECT_EQ((Cluster{layout, {.seed = seed, .unbuffered = 0.3}}.run(program)), "");
  }
}

TEST(Communicators, EdgesReachTheirEndsInTheOrderOfThoseWhoGaveThem) {
  struct Edge {
    int teller;
    int from;
    int to;
  };
  for (const int size : {1, 2, 7, 16, 21}) {
    std::mt19937 random(size);
    const auto some_rank = [&] { return static_cast<int>(random() % size); };
    std::vector<Edge> edges(static_cast<std::size_t>(size) * 4);
    for (Edge& edge : edges) edge = {some_rank() / 2, some_rank(), some_rank()};
    std::ranges::stable_sort(edges, {}, &Edge::teller);
    const auto program = [&](Rank rank) {
      std::array<Ints, 3> given;
      std::array<Ints, 2> expected;
      for (const Edge& edge : edges) {
        if (edge.to == rank) expected[0].push_back(edge.from);
        if (edge.from == rank) expected[1].push_back(edge.to);
        if (edge.teller != rank) continue;
        given[0].push_back(edge.from);
        given[1].push_back(1);
        given[2].push_back(edge.to);
      }
      MPI_Comm graph = MPI_COMM_NULL;
      MPI_Dist_graph_create(MPI_COMM_WORLD, std::ssize(given[0]), given[0].data(), given[1].data(),
                            given[2].data(), MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
      std::array<int, 3> counts{};
      MPI_Dist_graph_neighbors_count(graph, &counts[0], &counts[1], &counts[2]);
      std::array found{Ints(counts[0]), Ints(counts[1])};
      MPI_Dist_graph_neighbors(graph, counts[0], found[0].data(), MPI_UNWEIGHTED, counts[1],
                               found[1].data(), MPI_UNWEIGHTED);
      EXPECT_EQ(found, expected);
      release_comm(graph);
    };
    EXPECT_EQ((Cluster{NodeLayout::blocks(size, 3), {.unbuffered = 0.3}}.run(program)), "");
  }
}

TEST(Communicators, ADeathWhileOneIsMadeLeavesNoRankWaiting) {
  const Maker by_node{"split_type", [](int, int) {
                        MPI_Comm comm = MPI_COMM_NULL;
                        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                                            &comm);
                        return comm;
                      }};
  for (const Maker& maker : {makers[3], makers[5], by_node}) {
    for (unsigned seed = 0; seed < 40; ++seed) {
      std::mt19937 random{seed};
      const Conditions conditions{.seed = seed,
                                  .unbuffered = 0.3,
                                  .deaths = {{static_cast<Rank>(random() % 12), seed % 20}}};
      Cluster cluster{some_layout(12, random), conditions};
      EXPECT_EQ(cluster.run([&](Rank rank) { release_comm(maker.make(rank, 12)); }), "")
          << maker.name << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace tagwire::scale
