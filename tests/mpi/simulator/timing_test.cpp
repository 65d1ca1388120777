// The judge itself: the model's times against formulas, and the textbook against what is possible.
#include "tests/mpi/simulator/timing.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <utility>

#include "tests/mpi/simulator/textbook.hpp"

namespace tagwire::scale {
namespace {

using namespace model;

constexpr std::int64_t mebibyte = 1 << 20;

/// Each pair's first rank sends to its second.
Algorithm transfers(std::vector<std::pair<int, int>> pairs, std::int64_t bytes) {
  return [pairs = std::move(pairs), bytes](int rank, Trace& trace) {
    for (const auto& [from, to] : pairs) {
      if (rank == from) trace.send(to, bytes);
      if (rank == to) trace.recv(from, bytes);
    }
    trace.fence();
  };
}

Time time_of(const Case& given, std::string_view name) {
  for (const Reference& each : references(given)) {
    if (each.name == name) return simulate(given.machine, each.algorithm);
  }
  throw std::invalid_argument{std::string{name}};
}

constexpr Time short_hop = 2 * (overhead + 8 * copy_byte) + gap + network_latency;
constexpr Time handshake = 2 * overhead + 3 * network_latency;

TEST(Model, OneMessage) {
  EXPECT_EQ(simulate({2, 1}, transfers({{0, 1}}, 8)), short_hop);
  EXPECT_EQ(simulate({2, 2}, transfers({{0, 1}}, 0)), 2 * overhead + node_latency);
  EXPECT_EQ(simulate({2, 1}, transfers({{0, 1}}, mebibyte)), handshake + mebibyte * link_byte);
  EXPECT_EQ(simulate({2, 2}, transfers({{0, 1}}, mebibyte)),
            2 * overhead + 3 * node_latency + mebibyte * node_byte);
}

TEST(Model, ANodesRanksShareItsLinkInEachDirection) {
  const Time one = mebibyte * link_byte;
  EXPECT_EQ(simulate({6, 2}, transfers({{0, 2}, {1, 4}}, mebibyte)), handshake + 2 * one);
  EXPECT_EQ(simulate({6, 2}, transfers({{2, 0}, {4, 1}}, mebibyte)), handshake + 2 * one);
  EXPECT_EQ(simulate({6, 2}, transfers({{0, 2}, {3, 1}}, mebibyte)), handshake + one);
}

TEST(Model, AFenceLeavesWhatItKeeps) {
  const auto second_is_long = [](int keep) {
    return [keep](int rank, Trace& trace) {
      for (const std::int64_t bytes : {std::int64_t{8}, mebibyte}) {
        rank == 0 ? trace.send(1, bytes) : trace.recv(0, bytes);
      }
      trace.fence(keep);
      if (rank == 1) trace.reduce(2 * mebibyte);
      trace.fence();
    };
  };
  const Time work = 2 * mebibyte * reduce_byte;
  EXPECT_EQ(simulate({2, 1}, second_is_long(1)), short_hop + work + overhead);
  EXPECT_GT(simulate({2, 1}, second_is_long(0)), mebibyte * link_byte + work);
}

TEST(Model, ALimitHidesOnlyWhatIsNoFaster) {
  const Case given{Collective::allreduce, {24, 4}, mebibyte};
  for (const Reference& each : references(given)) {
    const Time time = simulate(given.machine, each.algorithm);
    EXPECT_EQ(simulate(given.machine, each.algorithm, time + 1), time) << each.name;
    EXPECT_EQ(simulate(given.machine, each.algorithm, time), never) << each.name;
  }
}

TEST(Model, FindsMessagesThatDoNotPairUp) {
  const auto run = [](const auto& step) {
    simulate({2, 1}, [&](int rank, Trace& trace) { step(rank, trace), trace.fence(); });
  };
  EXPECT_THROW(run([](int rank, Trace& it) { it.recv(1 - rank, 8); }), std::logic_error);
  EXPECT_THROW(run([](int rank, Trace& it) { it.send(1 - rank, 8); }), std::logic_error);
  EXPECT_THROW(run([](int rank, Trace& it) { rank == 0 ? it.send(1, 8) : it.recv(0, 9); }),
               std::logic_error);
}

TEST(Textbook, TakesTheTimesOfItsFormulas) {
  const Machine machine{64, 1};
  EXPECT_EQ(time_of({Collective::bcast, machine, 8}, "k-nomial tree, radix 2"), 6 * short_hop);
  const Case large{Collective::allreduce, machine, 64 * mebibyte};
  EXPECT_EQ(time_of(large, "recursive doubling"),
            6 * (handshake + large.bytes * (link_byte + reduce_byte)));
  const Time for_bytes = 63 * mebibyte * (2 * link_byte + reduce_byte);
  EXPECT_EQ(time_of(large, "Rabenseifner"), 2 * 6 * handshake + for_bytes);
  EXPECT_EQ(time_of(large, "ring"), 2 * 63 * handshake + for_bytes);
  const auto chain =
      time_of({Collective::bcast, machine, large.bytes}, "pipelined chain, 1024 KiB");
  EXPECT_NEAR(chain, (64 + 62) * mebibyte * link_byte, chain / 20.0);
}

/// Plays the traces with, in place of data, the set of ranks that each has heard from.
std::vector<std::uint64_t> heard_from(int ranks, const Algorithm& algorithm) {
  std::vector<Trace> traces(ranks);
  std::vector<std::uint64_t> heard(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    algorithm(rank, traces[rank]);
    heard[rank] = std::uint64_t{1} << rank;
  }
  std::map<std::pair<int, int>, std::deque<std::uint64_t>> sent;
  std::vector<std::size_t> next(ranks);
  std::vector<std::deque<Trace::Step>> open(ranks);
  const auto take_step = [&](int rank) {
    const Trace::Step step = traces[rank].steps[next[rank]];
    if (step.kind == Trace::sends) sent[{rank, int(step.peer)}].push_back(heard[rank]);
    if (step.kind <= Trace::receives) open[rank].push_back(step);
    for (; step.kind == Trace::waits && open[rank].size() > step.peer; open[rank].pop_front()) {
      if (open[rank].front().kind == Trace::sends) continue;
      auto& waiting = sent[{int(open[rank].front().peer), rank}];
      if (waiting.empty()) return false;
      heard[rank] |= waiting.front();
      waiting.pop_front();
    }
    return ++next[rank], true;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int rank = 0; rank < ranks; ++rank) {
      while (next[rank] < traces[rank].steps.size() && take_step(rank)) moved = true;
    }
  }
  return heard;
}

std::uint64_t must_hear_from(const Case& given, int rank) {
  const auto below = [](int end) { return (std::uint64_t{1} << end) - 1; };
  switch (given.collective) {
    case Collective::bcast:
    case Collective::scatter: return 1;
    case Collective::reduce:
    case Collective::gather: return rank == 0 ? below(given.machine.ranks) : 0;
    case Collective::scan: return below(rank);
    default: return below(given.machine.ranks);
  }
}

std::int64_t must_receive(const Case& given, int rank) {
  if (given.collective == Collective::scatter && rank != 0) return given.part;
  if ((must_hear_from(given, rank) & ~(std::uint64_t{1} << rank)) == 0) return 0;
  const bool from_each =
      given.collective >= Collective::gather && given.collective != Collective::reduce_scatter;
  return from_each ? given.bytes - given.part : given.part;
}

// A reference that left out some of the work would be a false standard.
TEST(Textbook, EachRankGetsEnoughAndHearsFromAllThatItDependsOn) {
  for (const Machine machine : {Machine{2, 1}, {8, 2}, {13, 1}, {23, 4}}) {
    for (std::size_t kind = 0; kind < collective_names.size(); ++kind) {
      const Case given{Collective(kind), machine, 70'000};
      for (const Reference& each : references(given)) {
        SCOPED_TRACE(testing::Message()
                     << given.name() << ", " << each.name << ", " << machine.ranks);
        simulate(machine, each.algorithm);
        const auto heard = heard_from(machine.ranks, each.algorithm);
        for (int rank = 0; rank < machine.ranks; ++rank) {
          EXPECT_EQ(must_hear_from(given, rank) & ~heard[rank], 0) << rank;
          Trace trace;
          each.algorithm(rank, trace);
          std::int64_t received = 0;
          for (const auto step : trace.steps)
            received += step.kind == Trace::receives ? step.bytes : 0;
          EXPECT_GE(received, must_receive(given, rank)) << rank;
        }
      }
    }
  }
}

}  // namespace
}  // namespace tagwire::scale
