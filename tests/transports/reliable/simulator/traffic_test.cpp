// Windows, congestion and memory.
#include <gtest/gtest.h>
#include <malloc.h>

#include "tests/transports/reliable/simulator/cluster.hpp"

#ifdef __SANITIZE_ADDRESS__
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();
#endif

namespace tagwire::simulator {
namespace {

using Mode = Node::Mode;

std::size_t heap_in_use() {
#ifdef __SANITIZE_ADDRESS__
  return __sanitizer_get_current_allocated_bytes();
#else
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#endif
}

/// Of the virtual clock, until every rank is idle.
Duration time_to_finish(Cluster& job) {
  const Instant start = job.network.now();
  EXPECT_EQ(job.finish(), "");
  return job.network.now() - start;
}

TEST(Traffic, ACleanNetworkSeesNothingTwice) {
  for (const Duration delay : {2us, 50us, 500us}) {
    Cluster job{2};
    job.network.conditions.delay = delay;
    for (const std::size_t size : {8, 4 << 20, 8, 4096, 60'000, 8, 1 << 20, 0}) {
      job.transfer(0, 1, size);
      ASSERT_EQ(job.finish(), "");
      job.transfer(1, 0, size);
      job.transfer(0, 1, size);
      job.run_for(50ms);
    }
    EXPECT_EQ(job.finish(), "");
    EXPECT_EQ(job.total(Count::retransmissions), 0U) << delay.count();
    EXPECT_EQ(job.total(Count::window_cuts), 0U) << delay.count();
  }
}

TEST(Traffic, SequenceNumbersAndGenerationsWrapUnderLossWithOneSession) {
  Settings settings = Cluster::patient_settings();
  settings.tid_slots = 1;
  settings.tid_window = 4096;
  Cluster job{2, settings};
  job.network.conditions = {.loss = 0.3, .duplication = 0.2, .jitter = 50us};
  bool before_wrap = false;
  bool after_wrap = false;
  job.network.drops = [&](Rank, Rank, Bytes datagram) {
    const auto header = *take<reliable::PacketHeader>(datagram);
    if (header.type == reliable::Type::lent)
      (header.sequence.value >> 31 ? before_wrap : after_wrap) = true;
    return false;
  };
  for (int i = 0; i < 4; ++i) job.transfer(0, 1, 100'000);
  EXPECT_EQ(job.finish(), "");
  EXPECT_TRUE(before_wrap && after_wrap);
  EXPECT_EQ(job[1].count(Count::tid_sessions), 100U);
}

TEST(Traffic, AFiveSecondPartitionIsSurvived) {
  Cluster job{2, Settings::from()};
  job.transfer(0, 1, 4 << 20);
  job.run_for(200us);
  job.network.conditions.loss = 1;
  job.run_for(5s);
  ASSERT_EQ(job[1].pending(), 1U);
  job.network.conditions.loss = 0;
  EXPECT_LT(time_to_finish(job), 300ms);
}

TEST(Traffic, SmallMessagesSharePackets) {
  Cluster job{2};
  job.transfer(0, 1, 8);
  ASSERT_EQ(job.finish(), "");
  for (int i = 0; i < 2000; ++i) job.transfer(0, 1, 8);
  EXPECT_EQ(job.finish(), "");
  EXPECT_LT(job.network.datagrams(), 200U);
}

/// Two ranks whose wires copy, and so keep their books by runs, or do not.
Cluster pair_of_ranks(bool with_runs) {
  return Cluster{2, Cluster::patient_settings(), 1, [=](Network&) {
                   Device device;
                   device.limits.copies = with_runs;
                   return device;
                 }};
}

TEST(Runs, ChangeNothingOnTheNetwork) {
  for (const Conditions& conditions :
       {Conditions{}, Conditions{.loss = 0.02, .refusal = 0.05},
        Conditions{.loss = 0.3, .duplication = 0.2, .straggling = 0.05, .jitter = 50us}}) {
    std::array<std::uint64_t, 2> traces{};
    for (const int with_runs : {0, 1}) {
      Cluster job = pair_of_ranks(with_runs == 1);
      job.network.conditions = conditions;
      for (const std::size_t size : {300'000, 8, 1'200'000, 100 * 1410}) job.transfer(0, 1, size);
      job.transfer(1, 0, 300'000);
      EXPECT_EQ(job.finish(), "");
      traces.at(with_runs) = job.network.trace();
    }
    EXPECT_EQ(traces[0], traces[1]) << conditions.loss;
  }
}

TEST(Runs, NeedNoBufferForEachPacket) {
  std::array<std::size_t, 2> growth{};
  for (const int with_runs : {0, 1}) {
    const std::size_t before = heap_in_use();
    Cluster job = pair_of_ranks(with_runs == 1);
    job.network.conditions.delay = 500us;
    job.transfer(0, 1, 4 << 20);
    ASSERT_EQ(job.finish(), "");
    growth.at(with_runs) = heap_in_use() - before;
  }
  EXPECT_LT(growth[1] + (512 << 10), growth[0]);
}

TEST(Traffic, PacketBuffersAreFreedAfterABurst) {
  constexpr int ranks = 5;
  Settings settings = Settings::from();
  settings.tid_window = 4 << 20;
  Cluster job{ranks, settings};
  const auto gather = [&](std::size_t size) {
    for (int rank = 1; rank < ranks; ++rank) job.transfer(rank, 0, size);
  };
  gather(8);
  ASSERT_EQ(job.finish(), "");
  for (int burst = 0; burst < 2; ++burst) {
    const std::uint64_t sessions = job[0].count(Count::tid_sessions);
    gather(8 << 20);
    ASSERT_TRUE(job.run_until([&] { return job[0].count(Count::tid_sessions) >= sessions + 4; }));
    job[0].set_mode(Mode::computing);
    job.run_for(100ms);
    job[0].set_mode(Mode::waiting);
    ASSERT_EQ(job.finish(), "");
    const std::size_t peak = heap_in_use();
    job.run_for(4s);
    EXPECT_LT(heap_in_use() + (4 << 20), peak);
  }
}

TEST(Traffic, AReceiverThatComputesStopsItsSenderAndResumes) {
  Settings settings = Settings::from();
  settings.tid_window = 4 << 20;
  Cluster job{2, settings};
  job.transfer(0, 1, 32 << 20);
  ASSERT_TRUE(job.run_until([&] { return job[1].count(Count::tid_sessions) > 0; }));
  job[1].set_mode(Mode::computing);
  const std::size_t before = heap_in_use();
  job.run_for(5min);
  EXPECT_LT(heap_in_use(), before + (8 << 20));
  EXPECT_GT(job[1].count(Count::packets_received), 1000U);
  EXPECT_LT(job[0].count(Count::packets_sent), 4000U);
  job[1].set_mode(Mode::waiting);
  EXPECT_LT(time_to_finish(job), 50ms);
}

TEST(Congestion, MarksShrinkTheWindowAndThenTheNetworkFallsQuiet) {
  std::array<Duration, 2> times{};
  for (const int marking : {0, 1}) {
    Cluster job{2};
    job.network.conditions = {.marking = double(marking), .delay = 50us};
    job.transfer(0, 1, 4 << 20);
    times.at(marking) = time_to_finish(job);
    EXPECT_EQ(job[0].count(Count::window_cuts) > 0, marking == 1);
    EXPECT_EQ(job.total(Count::retransmissions), 0U);
    const std::uint64_t before = job.network.datagrams();
    job.run_for(1s);
    EXPECT_LT(job.network.datagrams(), before + 10);
  }
  EXPECT_GT(times[1], 4 * times[0]);
}

TEST(Congestion, LossesInOneWindowCutItOnce) {
  Cluster job{2};
  int seen = 0;
  job.network.drops = [&](Rank, Rank, Bytes datagram) {
    return take<reliable::PacketHeader>(datagram)->type == reliable::Type::lent && ++seen <= 10;
  };
  job.transfer(0, 1, 1 << 20);
  EXPECT_EQ(job.finish(), "");
  EXPECT_EQ(job[0].count(Count::retransmissions), 10U);
  EXPECT_EQ(job[0].count(Count::window_cuts), 1U);
}

TEST(Congestion, EightSendersShareABottleneck) {
  constexpr std::size_t size = 8 << 20;
  for (const Duration marking_threshold : {Duration{1h}, Duration{50us}}) {
    Cluster job{9};
    job.network.conditions = {.jitter = 1us,
                              .bytes_per_ns = 1,
                              .switch_buffer = 200us,
                              .marking_threshold = marking_threshold};
    const Duration ideal{8 * size};
    for (Rank sender = 1; sender <= 8; ++sender) job.transfer(sender, 0, size);
    job.run_for(ideal / 2);
    for (Rank sender = 1; sender <= 8; ++sender) {
      const std::uint64_t through =
          job[sender].count(Count::packets_sent) - job[sender].count(Count::retransmissions);
      EXPECT_GT(through * Device{}.limits.mtu, size / 2 / 3) << "a third of a fair share";
    }
    EXPECT_LT(time_to_finish(job), ideal * 3 / 4);
    EXPECT_LT(job.total(Count::retransmissions), job.total(Count::packets_sent) / 7);
  }
}

TEST(Scale, AThousandRanksFinishAnExchange) {
  constexpr Rank size = 1000;
  Cluster job{size};
  job.network.conditions = {.loss = 0.1, .duplication = 0.02, .jitter = 20us};
  for (Rank rank = 0; rank < size; ++rank) {
    for (Rank step = 2; step < size; step *= 2) job.transfer(rank, (rank + step) % size, 2000);
    job.transfer(rank, (rank + 1) % size, 70'000);
    if (rank > 0) job.transfer(rank, 0, 100);
  }
  EXPECT_EQ(job.finish(), "");
  EXPECT_EQ(job[0].received, size - 1 + 10U);
}

// All that the rank holds is counted, its fixed costs too. Longer messages would earn loans of
// credit, whose recall grows the packet pool by up to 1 MiB.
TEST(Scale, AnIdlePeerTakesLessThanAKibibyte) {
  constexpr Rank peers = 1000;
  Cluster job{peers + 1};
  job.network.conditions.loss = 0.05;
  for (Rank peer = 1; peer <= peers; ++peer) {
    job.transfer(0, peer, 3500);
    job.transfer(peer, 0, 3500);
    ASSERT_TRUE(job.run_until([&] { return job[0].pending() == 0 && job[peer].idle(); }));
  }
  ASSERT_EQ(job.finish(), "");
  job.network.conditions.loss = 1;  // Or the closes would take memory in the network.
  const std::size_t before = heap_in_use();
  job.nodes[0].reset();
  const std::size_t per_peer = (before - heap_in_use()) / peers;
  std::printf("%zu bytes per idle peer\n", per_peer);
  EXPECT_GT(per_peer, sizeof(reliable::Connection));
  EXPECT_LT(per_peer, 1024U);
}

}  // namespace
}  // namespace tagwire::simulator
