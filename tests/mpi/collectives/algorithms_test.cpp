// The collectives' algorithms, on communicators of every size up to the job's and with every root.
#include <gtest/gtest.h>
#include <mpi.h>
#include <unistd.h>

#include <bit>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <random>
#include <vector>

#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/shared/node_team.hpp"

namespace {
std::size_t allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return operator new(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace tagwire::mpi {
namespace {

struct Team {
  MPI_Comm comm;
  int rank;
  int size;
};

Team everyone() { return {MPI_COMM_WORLD, world->rank(), world->size()}; }

/// From its next collective on.
void use_segment(const Team& team, bool shared) {
  Communicator& comm = *find_communicator(team.comm);
  comm.node_team.reset();
  comm.collectives_without_team = shared ? 1000 : INT_MIN;
}

template <class Check>
void for_each_team(const Check& check) {
  for (int size = 1; size <= world->size(); ++size) {
    runtime.crowded = true;  // Alike on all ranks, whichever were in the last team.
    // Reversed, so that ranks in the team differ from ranks in the queue.
    Team team{MPI_COMM_NULL, size - 1 - world->rank(), size};
    MPI_Comm_split(MPI_COMM_WORLD, team.rank >= 0 ? 0 : MPI_UNDEFINED, team.rank, &team.comm);
    if (team.comm == MPI_COMM_NULL) continue;
    SCOPED_TRACE(testing::Message() << "rank " << team.rank << " of " << size);
    use_segment(team, false);
    for (const bool crowded : {true, false}) {
      runtime.crowded = crowded;
      check(team);
    }
    if (size <= 8 || size == 11 || size == world->size()) {
      SCOPED_TRACE("in a segment");
      use_segment(team, true);
      for (const bool crowded : {true, false}) {
        runtime.crowded = crowded;
        check(team);
      }
    }
    MPI_Comm_free(&team.comm);
  }
}

/// A run of ranks, as an MPI_2INT. Joining runs that are out of order or apart spoils the result.
struct Span {
  int first;
  int end;
  bool operator==(const Span&) const = default;
};

void join(const void* left, const void* right, void* result, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const Span low = static_cast<const Span*>(left)[i];
    const Span high = static_cast<const Span*>(right)[i];
    static_cast<Span*>(result)[i] =
        low.end == high.first ? Span{low.first, high.end} : Span{-1, -2};
  }
}

std::vector<Span> spans(int count, int first, int end) {
  std::vector<Span> all(count);
  for (int i = 0; i < count; ++i) all[i] = {i + first, i + end};
  return all;
}

Elements elements_of(std::vector<Span>& all) {
  return {all.data(), all.size(), *find_datatype(MPI_2INT)};
}

TEST(Algorithms, ReductionsKeepRankOrder) {
  for_each_team([](const Team& team) {
    for (const int count : {1, 5003}) {
      // A root of -1 stands for an Allreduce.
      for (int root = -1; root < team.size; ++root) {
        for (const bool in_place : {false, true}) {
          auto mine = spans(count, team.rank, team.rank + 1);
          std::vector<Span> separate(count);
          auto& result = in_place ? mine : separate;
          EXPECT_TRUE(run_blocking(*find_communicator(team.comm), [&](Schedule& it) {
                        if (root < 0)
                          plan_allreduce(it, join, elements_of(mine), elements_of(result));
                        if (root >= 0)
                          plan_reduce(it, join, elements_of(mine), elements_of(result), root);
                      }).ok());
          EXPECT_TRUE((root >= 0 && root != team.rank) || result == spans(count, 0, team.size));
        }
      }
    }
  });
}

/// An MPI_SHORT_INT, which has a gap inside.
struct Gapped {
  short from;
  int position;
  bool operator==(const Gapped&) const = default;
};

/// What each of `ranks` senders, from `from` on, has at `count` positions from `position` on.
std::vector<Gapped> gapped(int from, int ranks, int position, int count) {
  std::vector<Gapped> all;
  all.reserve(ranks * count);
  for (int i = 0; i < ranks * count; ++i) {
    all.push_back({static_cast<short>(from + i / count), position + i % count});
  }
  return all;
}

void check_rooted_moves(const Team& team, int n, int root) {
  MPI_Datatype type = MPI_SHORT_INT;
  auto all = gapped(team.rank, 1, 0, n * team.size);
  std::vector<Gapped> part(n);
  MPI_Scatter(all.data(), n, type, part.data(), n, type, root, team.comm);
  EXPECT_TRUE(part == gapped(root, 1, team.rank * n, n));
  MPI_Bcast(all.data(), n * team.size, type, root, team.comm);
  EXPECT_TRUE(all == gapped(root, 1, 0, n * team.size));
  MPI_Gather(gapped(team.rank, 1, 0, n).data(), n, type, all.data(), n, type, root, team.comm);
  EXPECT_TRUE(team.rank != root || all == gapped(0, team.size, 0, n));
}

void check_mutual_moves(const Team& team, int n) {
  MPI_Datatype type = MPI_SHORT_INT;
  const auto mine = gapped(team.rank, 1, 0, n * team.size);
  std::vector<Gapped> all(mine.size());
  MPI_Allgather(mine.data(), n, type, all.data(), n, type, team.comm);
  EXPECT_TRUE(all == gapped(0, team.size, 0, n));
  MPI_Alltoall(mine.data(), n, type, all.data(), n, type, team.comm);
  EXPECT_TRUE(all == gapped(0, team.size, team.rank * n, n));
  MPI_Alltoall(MPI_IN_PLACE, 0, type, all.data(), n, type, team.comm);
  EXPECT_TRUE(all == mine);
}

TEST(Algorithms, DataWithGapsMovesRightly) {
  for_each_team([](const Team& team) {
    for (int root = 0; root < team.size; ++root) check_rooted_moves(team, 3, root);
    check_rooted_moves(team, 6001, team.size / 2);
    for (const int n : {3, 301}) check_mutual_moves(team, n);
  });
}

TEST(Algorithms, OneBufferGivenTwiceIsInPlace) {
  for_each_team([](const Team& team) {
    if (team.size > 5) return;
    for (const int n : {3, 20001}) {
      MPI_Datatype type = MPI_SHORT_INT;
      const auto mine = gapped(team.rank, 1, 0, n * team.size);
      auto all = mine;
      MPI_Alltoall(all.data(), n, type, all.data(), n, type, team.comm);
      EXPECT_TRUE(all == gapped(0, team.size, team.rank * n, n));
      const std::vector<int> counts(team.size, n);
      std::vector<int> places(team.size);
      for (int i = 0; i < team.size; ++i) places[i] = i * n;
      MPI_Alltoallv(all.data(), counts.data(), places.data(), type, all.data(), counts.data(),
                    places.data(), type, team.comm);
      EXPECT_TRUE(all == mine);
      all = mine;
      MPI_Reduce_scatter_block(all.data(), all.data(), n, type, MPI_MAXLOC, team.comm);
      all.resize(n);
      EXPECT_TRUE(all == gapped(team.size - 1, 1, team.rank * n, n));
    }
  });
}

TEST(Algorithms, AllreduceGivesTheSameBitsEverywhereAndEveryTime) {
  for_each_team([](const Team& team) {
    for (const int count : {67, 9001}) {
      std::mt19937 random(team.rank);
      std::vector<double> mine(count);
      for (double& each : mine) each = std::ldexp(random() - 2e9, static_cast<int>(random() % 60));
      mine[1] = std::bit_cast<double>(0x7ff8'0000'0000'0001ULL + team.rank);
      mine[2] = team.rank % 2 == 0 ? 0.0 : -0.0;
      for (MPI_Op op : {MPI_SUM, MPI_MAX}) {
        std::vector<std::uint64_t> first(count);
        std::vector<std::uint64_t> second(count);
        MPI_Allreduce(mine.data(), first.data(), count, MPI_DOUBLE, op, team.comm);
        runtime.crowded = !runtime.crowded;
        MPI_Allreduce(mine.data(), second.data(), count, MPI_DOUBLE, op, team.comm);
        MPI_Bcast(second.data(), count, MPI_DOUBLE, 0, team.comm);
        EXPECT_TRUE(first == second);
      }
    }
  });
}

void subtract(const void* left, const void* right, void* result, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<double*>(result)[i] =
        static_cast<const double*>(left)[i] - static_cast<const double*>(right)[i];
  }
}

/// The results of all kinds of reduction, one after another.
std::vector<double> reductions(const Team& team, MPI_Op op, int count) {
  std::mt19937 random(team.rank);
  std::vector<double> mine(count);
  for (double& each : mine) each = std::ldexp(random() - 2e9, static_cast<int>(random() % 60));
  std::vector<double> results(3 * count);
  std::ranges::copy(mine, results.begin());
  MPI_Allreduce(MPI_IN_PLACE, results.data(), count, MPI_DOUBLE, op, team.comm);
  MPI_Reduce(mine.data(), &results[count], count, MPI_DOUBLE, op, team.size / 2, team.comm);
  MPI_Reduce_scatter_block(mine.data(), &results[2 * count], count / team.size, MPI_DOUBLE, op,
                           team.comm);
  return results;
}

// Subtraction shows where every bracket is.
TEST(Algorithms, ASegmentGivesTheSameBitsAsMessages) {
  // As a kernel, since a user's function stays on messages.
  const auto [handle, operation] = user_operations.add(Guard{});
  operation.kernel = subtract;
  MPI_Op difference = handle;
  constexpr int chained_count = 1 << 18;
  const Problem long_reduce{Collective::reduce, Shape::one_node(5), chained_count * sizeof(double)};
  EXPECT_EQ(Chooser{}.choose(long_reduce).algorithm, Algorithm::pipeline);
  for (int size = 2; size <= world->size(); ++size) {
    runtime.crowded = true;
    Team team{MPI_COMM_NULL, world->rank(), size};
    MPI_Comm_split(MPI_COMM_WORLD, team.rank < size ? 0 : MPI_UNDEFINED, 0, &team.comm);
    if (team.comm == MPI_COMM_NULL) continue;
    const auto all_results = [&](bool crowded) {
      runtime.crowded = crowded;
      std::vector<std::vector<double>> all;
      for (const int count : {40, 1001, 9001}) {
        for (MPI_Op op : {MPI_SUM, difference}) all.push_back(reductions(team, op, count));
      }
      if (size == 5) all.push_back(reductions(team, MPI_SUM, chained_count));
      return all;
    };
    use_segment(team, false);
    const auto by_messages = all_results(true);
    use_segment(team, true);
    EXPECT_TRUE(all_results(false) == by_messages) << size;
    EXPECT_TRUE(all_results(true) == by_messages) << size;
    const Communicator& comm = *find_communicator(team.comm);
    EXPECT_TRUE(!comm.within_one_node() || comm.node_team->state() == NodeTeam::State::shared);
    MPI_Comm_free(&team.comm);
  }
}

TEST(Algorithms, NobodyLeavesABarrierEarly) {
  for_each_team([](const Team& team) {
    for (int late = 0; late < team.size; late += 5) {
      if (team.rank == late) usleep(1000);
      double last_entry = MPI_Wtime();
      MPI_Barrier(team.comm);
      const double exit = MPI_Wtime();
      MPI_Allreduce(MPI_IN_PLACE, &last_entry, 1, MPI_DOUBLE, MPI_MAX, team.comm);
      EXPECT_LE(last_entry, exit);
    }
  });
}

TEST(Schedules, RunInterleavedWithoutBlockingAndRunAgain) {
  const Team team = everyone();
  std::array<std::vector<Span>, 2> data{spans(2, 0, 0), spans(6000, 0, 0)};
  std::vector<Schedule::Owner> schedules;
  for (auto& each : data) {
    schedules.push_back(Schedule::open(*world));
    plan_allreduce(*schedules.back(), join, elements_of(each), elements_of(each));
  }
  if (team.rank % 2 == 1) std::swap(schedules[0], schedules[1]);
  for (int run = 0; run < 3; ++run) {
    for (auto& each : data) {
      std::ranges::copy(spans(each.size(), run + team.rank, run + team.rank + 1), each.begin());
    }
    for (bool finished = false; !finished; world->queue().progress()) {
      finished = true;
      for (const auto& schedule : schedules) finished = schedule->advance() && finished;
    }
    for (const auto& each : data) EXPECT_TRUE(each == spans(each.size(), run, run + team.size));
    for (const auto& schedule : schedules) schedule->rewind();
  }
}

/// The first rank's steps in a job that does not exist.
template <class Plan>
std::vector<Schedule::Step> steps_among(int ranks, int per_node, const Plan& plan) {
  const NodeLayout real = std::exchange(runtime.nodes, NodeLayout::blocks(ranks, per_node));
  const bool crowded = std::exchange(runtime.crowded, false);
  const CommunicatorReference comm{new Communicator{ContextId::offer(), Ranks::range(0, ranks), 0}};
  const Schedule::Owner schedule = Schedule::open(*comm);
  plan(*schedule);
  runtime.nodes = real;
  runtime.crowded = crowded;
  return {schedule->steps().begin(), schedule->steps().end()};
}

TEST(Schedules, AnAlltoallvBoundsWhatIsInFlight) {
  const auto most_in_flight = [](std::size_t bytes, bool in_place) {
    const std::vector parts(1000, Elements::of_bytes(nullptr, bytes));
    const Parts outgoing = Parts::listed(parts);
    const Parts incoming = Parts::listed(parts);
    int open = 0;
    int most = 0;
    for (const Schedule::Step& step : steps_among(1000, 8, [&](Schedule& it) {
           plan_alltoallv(it, in_place ? incoming : outgoing, incoming);
         })) {
      if (step.kind == Schedule::Kind::fence) open = std::min(open, step.peer);
      open += step.kind == Schedule::Kind::send || step.kind == Schedule::Kind::recv;
      most = std::max(most, open);
    }
    return most;
  };
  EXPECT_EQ(most_in_flight(8, false), 2 * 64);
  EXPECT_EQ(most_in_flight(1 << 20, false), 2 * 16);
  EXPECT_EQ(most_in_flight(8, true), 2 * 16);
  EXPECT_EQ(most_in_flight(1 << 20, true), 2);
}

TEST(Schedules, ShortPartsTakeFewStepsInALargeJob) {
  const Elements part = Elements::of_bytes(nullptr, 1);
  const Parts all = Parts::repeating(part);
  const Parts others = Parts::repeating(part);
  for (const int per_node : {1, 50, 64}) {
    const auto steps = [&](const auto& plan) {
      return steps_among(100'000, per_node, plan).size();
    };
    EXPECT_LT(steps([&](Schedule& it) { plan_gather(it, part, all, 0); }), 1000);
    EXPECT_LT(steps([&](Schedule& it) { plan_scatter(it, part, all, 0); }), 1000);
    EXPECT_LT(steps([&](Schedule& it) { plan_allgather(it, part, all); }), 1000);
    EXPECT_LT(steps([&](Schedule& it) { plan_alltoall(it, all, others); }), 1000);
    EXPECT_LT(steps([&](Schedule& it) { plan_reduce_scatter(it, join, all, part, false); }), 1000);
  }
}

TEST(Schedules, SmallCollectivesDoNotAllocateInSteadyState) {
  const auto allocations_in = [](int rounds) {
    const std::size_t before = allocations;
    for (double sum = 0; rounds > 0; --rounds) {
      MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
      MPI_Barrier(MPI_COMM_WORLD);
    }
    return allocations - before;
  };
  allocations_in(500);
  // The queue's pools may still grow a little when messages come in a new order.
  EXPECT_LT(allocations_in(500), 50);
}

}  // namespace
}  // namespace tagwire::mpi

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  MPI_Init(&argc, &argv);
  const int result = RUN_ALL_TESTS();
  MPI_Finalize();
  return result;
}
