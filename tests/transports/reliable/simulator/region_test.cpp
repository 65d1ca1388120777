// Remote memory on a network that loses, repeats and reorders packets.
#include <gtest/gtest.h>

#include "tests/queue/region_program.hpp"
#include "tests/transports/reliable/simulator/cluster.hpp"

namespace tagwire::simulator {
namespace {

using protocol::Accumulation;
using protocol::Kind;
using test::RegionProgram;
using test::RegionStep;

/// Rank 0 has the region, and the others have opened it.
struct RegionJob {
  static constexpr Rank size = 3;

  RegionJob(std::uint64_t seed, std::size_t bytes)
      : memory(bytes), job{size, Cluster::patient_settings(), seed, [](Network& dice) {
                             return Device{.limits = {.mtu = dice.chance(0.5) ? 512U : 8972U,
                                                      .burst = 8,
                                                      .gathers = true,
                                                      .copies = true},
                                           .send_queue = dice.chance(0.5) ? 2U : 1024U};
                           }} {
    job.network.conditions = {.loss = 0.3, .duplication = 0.2, .straggling = 0.05, .jitter = 20us};
    Engine& owner = job[0].engine;
    const RegionKey key =
        owner.key_of(owner.regions().add(reinterpret_cast<std::uintptr_t>(memory.data()), bytes));
    for (Rank rank = 1; rank < size; ++rank) targets.at(rank) = &job[rank].engine.open_region(key);
  }

  void start(Rank rank, const protocol::RegionAccess& access) {
    job[rank].engine.requester().start(*targets.at(rank), access);
  }
  /// Of all ranks at once. Returns the first error.
  Errc flush() {
    std::vector<protocol::Operation*> flushes;
    for (Rank rank = 1; rank < size; ++rank) {
      flushes.push_back(&job[rank].engine.requester().flush(*targets.at(rank), true));
      job[rank].set_mode(Node::Mode::waiting);
    }
    const auto done = [&] {
      return std::ranges::all_of(flushes, [](auto* it) { return it->done.load(); });
    };
    if (!job.run_until(done)) return Errc::timed_out;
    return flushes[0]->status.ok() ? flushes[1]->status.error : flushes[0]->status.error;
  }

  std::vector<std::byte> memory;
  Cluster job;
  std::array<detail::Target*, size> targets{};
};

protocol::RegionAccess access_for(RegionStep& step, std::size_t start) {
  constexpr std::array kinds{Kind::put, Kind::get, Kind::accumulate, Kind::compare_swap};
  const Kind kind = kinds.at(static_cast<std::size_t>(step.kind));
  return {kind,
          {start + step.offset, step.size},
          step.data.data(),
          step.result.empty() ? nullptr : step.result.data(),
          kind == Kind::accumulate ? Accumulation::find(step.op, Element::uint32) : nullptr};
}

TEST(Regions, RandomProgramsAgreeWithTheModelUnderLoss) {
  constexpr std::size_t cell_size = 6000;
  constexpr std::size_t stretch = RegionProgram::cells * cell_size;
  for (std::uint64_t seed = 1; seed <= 30; ++seed) {
    RegionJob regions{seed, RegionJob::size * stretch};
    std::vector<RegionProgram> programs;
    programs.reserve(RegionJob::size);
    for (Rank rank = 0; rank < RegionJob::size; ++rank)
      programs.emplace_back(10 * seed + rank, cell_size);
    for (int epoch = 0; epoch < 6; ++epoch) {
      std::array<std::vector<RegionStep>, RegionJob::size> steps;
      for (Rank rank = 1; rank < RegionJob::size; ++rank) {
        steps.at(rank) = programs[rank].next_epoch();
        for (RegionStep& step : steps.at(rank))
          regions.start(rank, access_for(step, rank * stretch));
      }
      ASSERT_EQ(regions.flush(), Errc::ok) << seed;
      for (Rank rank = 0; rank < RegionJob::size; ++rank) {
        for (const RegionStep& step : steps.at(rank))
          ASSERT_TRUE(step.result == step.expected) << seed;
        ASSERT_EQ(
            std::memcmp(&regions.memory[rank * stretch], programs[rank].model.data(), stretch), 0)
            << seed;
      }
    }
    EXPECT_GT(regions.job.total(Count::retransmissions), 0U);
  }
}

TEST(Regions, AnAtomicOperationIsAppliedExactlyOnce) {
  constexpr std::uint64_t each = 1000;
  const std::uint64_t one = 1;
  RegionJob regions{1, sizeof one};
  std::vector<std::uint64_t> tickets(2 * each);
  for (std::size_t i = 0; i < tickets.size(); ++i) {
    regions.start(1 + i % 2, {Kind::accumulate,
                              {0, sizeof one},
                              bytes_of(one).data(),
                              reinterpret_cast<std::byte*>(&tickets[i]),
                              Accumulation::find(AtomicOp::sum, Element::uint64)});
  }
  ASSERT_EQ(regions.flush(), Errc::ok);
  std::ranges::sort(tickets);
  for (std::size_t i = 0; i < tickets.size(); ++i) ASSERT_EQ(tickets[i], i);
  EXPECT_GT(regions.job.total(Count::duplicates), 0U);
}

TEST(Regions, AFlushToADeadOwnerFails) {
  RegionJob regions{1, 100'000};
  std::vector<std::byte> data(regions.memory.size());
  regions.start(1, {Kind::put, {0, data.size()}, data.data()});
  regions.start(1, {Kind::get, {0, 8}, nullptr, data.data()});
  regions.job.network.after(20us, [&] {
    regions.job[0].set_mode(Node::Mode::frozen);
    regions.job[1].engine.on_death(0);
  });
  EXPECT_EQ(regions.flush(), Errc::peer_failed);
  EXPECT_TRUE(regions.job[1].engine.requester().idle());
}

}  // namespace
}  // namespace tagwire::simulator
