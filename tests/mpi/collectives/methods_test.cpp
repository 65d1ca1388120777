// Each method of each collective, whether or not the cost model would choose it for so few ranks.
#include "lib/mpi/collectives/methods.hpp"

#include <gtest/gtest.h>
#include <mpi.h>
#include <unistd.h>

#include <vector>

#include "lib/mpi/collectives/shared/node_team.hpp"

namespace tagwire::mpi {
namespace {

using enum Algorithm;

/// An MPI_SHORT_INT, which has a gap inside.
struct Item {
  short low;
  int high;
  bool operator==(const Item&) const = default;
};
using Items = std::vector<Item>;

Elements of(const Items& items) {
  return {items.data(), items.size(), *find_datatype(MPI_SHORT_INT)};
}
Parts parts_of(const Items& items, int count) {
  return Parts::repeating(of(items).slice(0, count));
}

/// What each of `ranks` ranks, from `first` on, has at `count` positions from `position` on.
Items items(int first, int ranks, int position, int count) {
  Items all;
  for (int i = 0; i < ranks * count; ++i) {
    const int place = position + i % count;
    all.push_back({static_cast<short>(first + i / count + place), first + i / count + place + 1});
  }
  return all;
}

/// Joins runs that adjoin in this order, and spoils any others.
Item in_order(Item left, Item right) {
  return left.high == right.low ? Item{left.low, right.high} : Item{-1, -2};
}
Item in_any_order(Item left, Item right) {
  return {static_cast<short>(left.low + right.low), left.high * right.high % 1009};
}

template <auto combine>
void as_kernel(const void* left, const void* right, void* result, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<Item*>(result)[i] =
        combine(static_cast<const Item*>(left)[i], static_cast<const Item*>(right)[i]);
  }
}

template <auto combine>
Operation operation_for(bool as_users) {
  Operation operation{as_kernel<combine>};
  if (as_users) {
    MPI_Op handle = MPI_OP_NULL;
    MPI_Op_create([](void* in, void* inout, int* count,
                     MPI_Datatype* /*type*/) { as_kernel<combine>(in, inout, inout, *count); },
                  0, &handle);
    operation = *user_operations.find(handle);
    MPI_Op_free(&handle);
  }
  operation.commutes = combine == in_any_order;
  return operation;
}

struct Case {
  template <class Plan>
  void run(const Plan& plan) const {
    EXPECT_TRUE(run_blocking(comm, plan).ok());
  }

  [[nodiscard]] Operation operation() const {
    return ordered ? operation_for<in_order>(as_users) : operation_for<in_any_order>(as_users);
  }
  /// The reduction of the first `ranks` ranks' items.
  [[nodiscard]] Items total(int ranks, int position, int length) const {
    Items all = items(0, 1, position, length);
    for (int other = 1; other < ranks; ++other) {
      (ordered ? as_kernel<in_order>
               : as_kernel<in_any_order>)(all.data(), items(other, 1, position, length).data(),
                                          all.data(), length);
    }
    return all;
  }

  Communicator& comm;
  int rank;
  int size;
  Method method;
  int count;
  int root;
  bool in_place;
  bool as_users;
  bool ordered;
};

/// Also tries by_nodes where `allows` does. The job's ranks pretend to be on several nodes.
template <class Check>
void for_each_case(std::vector<Method> methods, bool (*allows)(const Nodes&), const Check& check) {
  const int all = world->size();
  const NodeLayout real = runtime.nodes;
  const std::vector<std::pair<int, NodeLayout>> teams{{2, real},
                                                      {3, real},
                                                      {8, real},
                                                      {all, real},
                                                      {all - 2, NodeLayout::blocks(all, 3)},
                                                      {all - 1, NodeLayout::blocks(all, 3)},
                                                      {all, NodeLayout::round_robin(all, 3)}};
  methods.push_back({by_nodes});
  for (const auto& [size, layout] : teams) {
    runtime.nodes = layout;
    MPI_Comm handle = MPI_COMM_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Group members = MPI_GROUP_NULL;
    int range[1][3] = {{size - 1, 0, -1}};
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    MPI_Group_range_incl(group, 1, range, &members);
    MPI_Comm_create(MPI_COMM_WORLD, members, &handle);
    MPI_Group_free(&members);
    MPI_Group_free(&group);
    if (handle == MPI_COMM_NULL) continue;
    Communicator& comm = *find_communicator(handle);
    EXPECT_EQ(comm.nodes() != nullptr, layout.count() > 1);
    for (const Method& method : methods) {
      if (method.algorithm == by_nodes && (comm.nodes() == nullptr || !allows(*comm.nodes())))
        continue;
      // The later of these find their nodes' segments.
      if (method.algorithm == by_nodes) comm.collectives_without_team = 254;
      for (int variant = 0; variant < 4; ++variant) {
        const int root = std::array{0, size - 1, size / 2, 1}[variant];
        const bool ordered = method.algorithm == pipeline   ? method.radix == 1 && root == 0
                             : method.algorithm == by_nodes ? comm.nodes()->consecutive()
                                                            : method.algorithm != ring;
        SCOPED_TRACE(testing::Message() << "rank " << comm.rank() << " of " << size
                                        << ", algorithm " << static_cast<int>(method.algorithm)
                                        << ", radix " << method.radix << ", variant " << variant);
        check(Case{comm, comm.rank(), size, method, std::array{43, 1, 700, 43}[variant], root,
                   variant % 2 == 1, variant >= 2, ordered});
      }
    }
    MPI_Comm_free(&handle);
  }
  runtime.nodes = real;
}

bool any_nodes(const Nodes& /*nodes*/) { return true; }
bool runs_of_ranks(const Nodes& nodes) { return nodes.consecutive(); }
bool equal_runs(const Nodes& nodes) {
  return nodes.consecutive() && nodes.largest() * nodes.count() == nodes.size();
}

// A piece is no whole number of items, and there are more pieces than rooms.
Method with_pieces(const Case& it) {
  return {it.method.algorithm, it.method.radix, static_cast<std::size_t>(it.count) / 2 + 4};
}

TEST(Methods, Barrier) {
  for_each_case({{bruck, 2}, {bruck, 4}}, any_nodes, [](const Case& it) {
    if (it.rank == it.root) usleep(1000);
    double last_entry = MPI_Wtime();
    it.run([&](Schedule& schedule) { barrier_by(it.method, schedule); });
    const double exit = MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &last_entry, 1, MPI_DOUBLE, MPI_MAX, it.comm.handle);
    EXPECT_LE(last_entry, exit);
  });
}

TEST(Methods, BcastBetweenDifferentTypes) {
  for_each_case({{tree, 2}, {tree, 4}, {pipeline, 1}, {pipeline, 2}, {scatter_allgather}},
                any_nodes, [](const Case& it) {
                  const Items data = items(it.rank, 1, 0, it.count);
                  const std::vector<std::byte> bytes(of(data).bytes());
                  const Elements packed = Elements::of_bytes(bytes.data(), bytes.size());
                  copy(of(data), packed);
                  const bool packs = it.rank % 2 == 1;
                  it.run([&](Schedule& schedule) {
                    bcast_by(with_pieces(it), schedule, packs ? packed : of(data), it.root);
                  });
                  if (packs) copy(packed, of(data));
                  EXPECT_TRUE(data == items(it.root, 1, 0, it.count));
                });
}

TEST(Methods, GatherAndScatter) {
  for_each_case({{direct}, {tree, 2}, {tree, 4}}, runs_of_ranks, [](const Case& it) {
    const bool in_place = it.in_place && it.rank == it.root;
    const Items all(it.size * it.count);
    const Parts parts = it.rank == it.root ? parts_of(all, it.count) : Parts{};
    const Items mine = items(it.rank, 1, 0, it.count);
    if (in_place) copy(of(mine), parts[it.rank]);
    it.run([&](Schedule& schedule) {
      gather_by(it.method, schedule, in_place ? parts[it.rank] : of(mine), parts, it.root);
    });
    const Items back(it.count);
    it.run([&](Schedule& schedule) {
      scatter_by(it.method, schedule, in_place ? parts[it.rank] : of(back), parts, it.root);
    });
    EXPECT_TRUE(it.rank != it.root || all == items(0, it.size, 0, it.count));
    EXPECT_TRUE(in_place || back == mine);
  });
}

/// Parts of 0, 1 and 2 times `count` items.
std::vector<Elements> uneven_parts(const Items& all, int ranks, int count) {
  std::vector<Elements> parts;
  for (int rank = 0, first = 0; rank < ranks; first += rank++ % 3 * count) {
    parts.push_back(of(all).slice(first, rank % 3 * count));
  }
  return parts;
}

TEST(Methods, Allgather) {
  for_each_case({{ring}, {bruck, 2}, {bruck, 4}}, runs_of_ranks, [](const Case& it) {
    for (const bool listed : {false, true}) {
      if (listed && it.method.algorithm == by_nodes) continue;
      const Items all(it.size * it.count);
      const auto list = uneven_parts(all, it.size, it.count);
      const Parts parts = listed ? Parts::listed(list) : parts_of(all, it.count);
      const auto sent_by = [&](int rank) { return items(rank, 1, 0, parts[rank].count()); };
      const Items mine = sent_by(it.rank);
      if (it.in_place) copy(of(mine), parts[it.rank]);
      it.run([&](Schedule& schedule) {
        allgather_by(it.method, schedule, it.in_place ? parts[it.rank] : of(mine), parts);
      });
      Items expected;
      for (int rank = 0; rank < it.size; ++rank) {
        std::ranges::copy(sent_by(rank), std::back_inserter(expected));
      }
      expected.resize(all.size());
      EXPECT_TRUE(all == expected) << listed;
    }
  });
}

TEST(Methods, Alltoall) {
  for_each_case({{direct}, {bruck, 2}, {bruck, 4}}, equal_runs, [](const Case& it) {
    // With the gaps taken for data, the buffers are contiguous.
    const auto parts_in = [&](const Items& all) {
      return it.as_users
                 ? parts_of(all, it.count)
                 : Parts::repeating(Elements::of_bytes(all.data(), it.count * sizeof(Item)));
    };
    const Items mine = items(it.rank, 1, 0, it.size * it.count);
    const Items result = it.in_place ? mine : Items(mine.size());
    const Parts outgoing = parts_in(mine);
    const Parts incoming = parts_in(result);
    it.run([&](Schedule& schedule) {
      alltoall_by(it.method, schedule, it.in_place ? incoming : outgoing, incoming);
    });
    EXPECT_TRUE(result == items(0, it.size, it.rank * it.count, it.count));
  });
}

/// Gives the result of `plan(schedule, mine, result)`.
template <class Plan>
Items reduced(const Case& it, const Plan& plan) {
  const Items mine = items(it.rank, 1, 0, it.count);
  Items result = it.in_place ? mine : Items(it.count);
  it.run([&](Schedule& schedule) { plan(schedule, of(it.in_place ? result : mine), of(result)); });
  EXPECT_TRUE(mine == items(it.rank, 1, 0, it.count));
  return result;
}

TEST(Methods, Reduce) {
  for_each_case({{tree, 2},
                 {tree, 4},
                 {pipeline, 1},
                 {pipeline, 2},
                 {halving, 2},
                 {halving, 4},
                 {direct},
                 {ring}},
                any_nodes, [](const Case& it) {
                  const Items result = reduced(
                      it, [&](Schedule& schedule, const Elements& mine, const Elements& room) {
                        reduce_by(with_pieces(it), schedule, it.operation(), mine,
                                  it.rank == it.root ? room : Elements{}, it.root);
                      });
                  EXPECT_TRUE(it.rank != it.root || result == it.total(it.size, 0, it.count));
                });
}

const std::vector<Method> without_root{{doubling, 2}, {doubling, 8}, {halving, 2},
                                       {halving, 4},  {direct},      {ring}};

TEST(Methods, Allreduce) {
  for_each_case(without_root, any_nodes, [](const Case& it) {
    EXPECT_TRUE(reduced(it, [&](Schedule& schedule, const Elements& mine, const Elements& room) {
                  allreduce_by(it.method, schedule, it.operation(), mine, room);
                }) == it.total(it.size, 0, it.count));
  });
}

TEST(Methods, ReduceScatter) {
  for_each_case(without_root, runs_of_ranks, [](const Case& it) {
    const Items mine = items(it.rank, 1, 0, it.size * it.count);
    const auto list = uneven_parts(mine, it.size, it.count);
    const Parts parts = it.root == 0 ? parts_of(mine, it.count) : Parts::listed(list);
    const Elements own = parts[it.rank];
    const Items result(own.count());
    it.run([&](Schedule& schedule) {
      reduce_scatter_by(it.method, schedule, it.operation(), Runs{schedule, parts},
                        it.in_place ? own : of(result));
    });
    if (it.in_place) copy(own, of(result));
    EXPECT_TRUE(result == it.total(it.size, parts.whole(it.rank).count(), own.count()));
  });
}

TEST(Methods, Scans) {
  for_each_case({{doubling}, {pipeline, 1}}, runs_of_ranks, [](Case it) {
    it.ordered = true;
    for (const bool inclusive : {true, false}) {
      const int ranks = it.rank + (inclusive ? 1 : 0);
      const Items result =
          reduced(it, [&](Schedule& schedule, const Elements& mine, const Elements& room) {
            scan_by(with_pieces(it), schedule, it.operation(), mine, ranks > 0 ? room : Elements{},
                    inclusive);
          });
      EXPECT_TRUE(ranks == 0 || result == it.total(ranks, 0, it.count)) << inclusive;
    }
  });
}

}  // namespace
}  // namespace tagwire::mpi
