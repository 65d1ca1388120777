// Random jobs on random networks. TW_FIRST_SEED and TW_SEEDS choose which, and how many.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tests/transports/reliable/simulator/cluster.hpp"

namespace tagwire::simulator {
namespace {

constexpr Duration busy_time = 3ms;

template <class T>
T one_of(Network& dice, std::initializer_list<T> choices) {
  return choices.begin()[dice.between(0, choices.size() - 1)];
}

Device random_device(Network& dice) {
  Device device{.limits = {.mtu = one_of<std::size_t>(dice, {512, 1472, 1472, 4096, 8972}),
                           .burst = one_of<std::size_t>(dice, {1, 8, 64}),
                           .gathers = dice.chance(0.5)},
                .send_queue = one_of<std::size_t>(dice, {2, 32, 1024}),
                .receive_queue = one_of<std::size_t>(dice, {4, 64, 4096}),
                .read_delay = one_of<Duration>(dice, {0us, 0us, 3us, 500us})};
  device.limits.copies = device.read_delay == 0us;
  return device;
}

Conditions random_conditions(Network& dice) {
  return {.loss = one_of(dice, {0.0, 0.01, 0.1, 0.3, 0.3}),
          .duplication = one_of(dice, {0.0, 0.2}),
          .straggling = one_of(dice, {0.0, 0.05}),
          .marking = one_of(dice, {0.0, 0.0, 0.1, 1.0}),
          .refusal = one_of(dice, {0.0, 0.0, 0.2}),
          .delay = one_of<Duration>(dice, {2us, 50us, 3ms}),
          .jitter = one_of<Duration>(dice, {0us, 5us, 300us}),
          .bytes_per_ns = one_of(dice, {0.1, 10.0}),
          .switch_buffer = one_of<Duration>(dice, {100us, 10ms}),
          .padding = one_of<std::size_t>(dice, {1, 4, 64})};
}

Settings random_settings(Network& dice) {
  Settings settings = Cluster::patient_settings();
  settings.tid_slots = one_of<std::size_t>(dice, {1, 1, 8, 64});
  settings.tid_window = one_of<std::size_t>(dice, {4096, 16384, 1 << 20});
  if (dice.chance(0.7)) settings.eager_limit = one_of<std::size_t>(dice, {0, 2000, 16384});
  if (dice.chance(0.2)) settings.unexpected_budget = 4096;
  return settings;
}

void plan_messages(Cluster& job, Rank from, Rank to) {
  Network& dice = job.network;
  Duration sent{};
  Duration posted{};
  for (std::size_t left = dice.between(1, 12); left > 0; --left) {
    // A few are large enough to fill every window.
    const auto largest = dice.chance(0.0005) ? 8 << 20 : one_of(dice, {8, 600, 9000, 100'000});
    const std::size_t size = dice.between(0, largest);
    const bool synchronous = dice.chance(0.1);
    if (dice.chance(0.3)) sent += dice.up_to(busy_time - sent);
    if (dice.chance(0.3)) posted += dice.up_to(busy_time - posted);
    dice.after(sent, [=, &job] { job[from].send(to, size, synchronous); });
    dice.after(posted, [=, &job] { job[to].receive(from, size); });
  }
}

struct Outcome {
  std::string trouble;
  std::uint64_t trace = 0;
  std::uint64_t retransmissions = 0;
};

Outcome run_job(std::uint64_t seed) try {
  Network dice{~seed};
  const auto size = static_cast<Rank>(dice.between(2, 5));
  const auto any_rank = [&] { return static_cast<Rank>(dice.between(0, size - 1)); };
  Cluster job{size, random_settings(dice), seed, random_device};
  Network& network = job.network;
  network.conditions = random_conditions(dice);

  for (Rank from = 0; from < size; ++from) {
    for (Rank to = 0; to < size; ++to) {
      if (from != to && dice.chance(2.0 / size)) plan_messages(job, from, to);
    }
  }
  for (int i = 0; i < 6; ++i) {
    const auto mode = one_of(dice, {Node::Mode::waiting, Node::Mode::computing});
    network.after(dice.up_to(busy_time),
                  [&job, mode, rank = any_rank()] { job[rank].set_mode(mode); });
  }
  const bool partitioned = dice.chance(0.3);
  if (partitioned) {
    const Instant start = network.now() + dice.up_to(busy_time);
    const Instant end = start + dice.up_to(one_of<Duration>(dice, {5ms, 5s}));
    network.drops = [=, &network, cut = any_rank(), both_ways = dice.chance(0.5)](Rank from,
                                                                                  Rank to, Bytes) {
      return network.now() >= start && network.now() < end &&
             (from == cut || (both_ways && to == cut));
    };
  }
  job.run_for(busy_time + one_of<Duration>(dice, {0ms, 1s}));
  for (const auto& node : job.nodes) node->set_mode(Node::Mode::waiting);

  // The peer of a rank whose every close is lost has to wait for its timeout, which here is never.
  const Conditions& conditions = network.conditions;
  const bool closes_early = !partitioned && conditions.loss <= 0.1 && conditions.refusal == 0;
  std::string trouble = closes_early ? "" : job.finish();
  if (!closes_early) network.conditions = {};
  if (!closes_early) network.drops = {};
  for (const auto& node : job.nodes) node->close_when_done();
  const auto all_gone = [&] {
    return std::all_of(job.nodes.begin(), job.nodes.end(), std::mem_fn(&Node::gone));
  };
  if (trouble.empty() && !job.run_until(all_gone)) trouble = "closing hangs";
  if (trouble.empty()) trouble = job.finish();
  if (trouble.empty() && job.total(Count::packets_garbled) + job.total(Count::packets_short) > 0) {
    trouble = "a sound packet was taken for garbled";
  }
  return {trouble, network.trace(), job.total(Count::retransmissions)};
} catch (const std::logic_error& error) {
  return {error.what()};
}

std::uint64_t variable(const char* name, std::uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : otherwise;
}

TEST(RandomJobs, DeliverEveryMessageOnceInOrderAndIntact) {
  const std::uint64_t first = variable("TW_FIRST_SEED", 1);
  const std::uint64_t count = variable("TW_SEEDS", 500);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    // Also for a crash, which leaves no chance to print it afterwards.
    std::fprintf(stderr, "seed %lu\r", seed);
    EXPECT_EQ(run_job(seed).trouble, "") << "Replay with TW_FIRST_SEED=" << seed << " TW_SEEDS=1";
  }
}

TEST(RandomJobs, TheSameSeedGivesTheSameTrace) {
  std::uint64_t retransmissions = 0;
  std::uint64_t previous = 0;
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const Outcome outcome = run_job(seed);
    EXPECT_EQ(run_job(seed).trace, outcome.trace) << seed;
    EXPECT_NE(std::exchange(previous, outcome.trace), outcome.trace) << seed;
    retransmissions += outcome.retransmissions;
  }
  EXPECT_GT(retransmissions, 0U);
}

}  // namespace
}  // namespace tagwire::simulator
