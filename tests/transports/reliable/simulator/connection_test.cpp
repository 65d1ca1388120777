// How connections begin and end.
#include <gtest/gtest.h>

#include <set>

#include "tests/transports/reliable/simulator/cluster.hpp"

namespace tagwire::simulator {
namespace {

using reliable::Type;
using Mode = Node::Mode;

Type type_of(Bytes datagram) { return take<reliable::PacketHeader>(datagram)->type; }

bool mentions(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

TEST(Connecting, CrossingRequestsMakeOneConnection) {
  Cluster job{2};
  std::array<int, 2> requests{};
  job.network.drops = [&](Rank from, Rank, Bytes datagram) {
    requests.at(from) += type_of(datagram) == Type::request ? 1 : 0;
    return false;
  };
  job.transfer(0, 1, 100);
  job.transfer(1, 0, 100);
  EXPECT_EQ(job.finish(), "");
  EXPECT_EQ(requests, (std::array{1, 1}));
  EXPECT_EQ(job.total(Count::retransmissions), 0U);
}

TEST(Connecting, SendsWaitWhileRequestsAndRepliesAreLost) {
  Cluster job{2};
  std::map<Type, int> to_lose{{Type::request, 5}, {Type::reply, 5}};
  job.network.drops = [&](Rank, Rank, Bytes datagram) { return to_lose[type_of(datagram)]-- > 0; };
  for (int i = 0; i < 1000; ++i) job[0].send(1, 1000);
  job.run_for(5s);
  EXPECT_LT(to_lose[Type::reply], 0);
  for (int i = 0; i < 1000; ++i) job[1].receive(0, 1000);
  EXPECT_EQ(job.finish(), "");
  EXPECT_EQ(job[1].received, 1000U);
}

TEST(Connecting, TimesOutWithTheRankTheAddressAndTheTime) {
  Cluster job{2, Settings::from()};
  job[1].set_mode(Mode::frozen);
  job[0].send(1, 1 << 20);
  job.run_for(29s);
  EXPECT_EQ(job[0].pending(), 1U);
  const std::string error = job.finish(3s);
  EXPECT_TRUE(mentions(error, "rank 1: port 1 did not answer a request to connect for 30."))
      << error;
}

TEST(Connecting, AStaleEpochIsCountedAndNeverAnswered) {
  Cluster job{2, Settings::from()};
  QueueAddress earlier = QueueAddress::parse(job.directory[1]);
  earlier.routes[0].address[0] ^= std::byte{1};
  job.directory[1] = earlier.serialize();
  job[0].send(1, 1 << 20);
  EXPECT_TRUE(mentions(job.finish(), "did not answer"));
  EXPECT_EQ(job[1].count(Count::packets_stale), job.network.datagrams());
}

TEST(Connecting, GivingUpClosesThatConnectionAndNoOther) {
  Cluster job{3, Settings::from()};
  job.transfer(1, 0, 8);
  ASSERT_EQ(job.finish(), "");
  job.network.drops = [](Rank, Rank to, Bytes) { return to == 2; };
  job[2].send(0, 1 << 20);
  ASSERT_TRUE(mentions(job.finish(), "did not answer"));
  job.network.drops = {};
  job[0].send(2, 1 << 20);
  job.run_for(2s);
  EXPECT_EQ(job[0].errors, std::vector<std::string>{"rank 2: port 2 has dropped the connection"});
  job.transfer(1, 0, 8);
  job.run_for(1s);
  EXPECT_EQ(job[0].received, 2U);
}

/// Rank r has port 2r, and then its spare.
Device with_spare(Network& /*network*/) { return {.has_spare = true}; }

void trade_many(Cluster& job) {
  for (int i = 0; i < 40; ++i) job.transfer(i % 2, 1 - i % 2, i % 7 == 6 ? 100'000 : 100);
}

TEST(GivingWay, AWireThatIsDeadInEitherDirectionLosesNoMessage) {
  for (const std::set<Rank>& deaf : {std::set{0, 2}, {0}, {2}}) {
    Cluster job{2, Settings::from(), 1, with_spare};
    job.network.drops = [&](Rank, Rank to, Bytes) { return deaf.contains(to); };
    trade_many(job);
    EXPECT_EQ(job.finish(40s), "");
    EXPECT_EQ(job[0].received + job[1].received, 40U);
    EXPECT_GE(job.total(Count::fallbacks), 1U);
  }
}

TEST(GivingWay, APeerWhoseRepliesWereLostAnswersOnTheSpare) {
  Cluster job{2, Settings::from(), 1, with_spare};
  job.network.drops = [](Rank, Rank to, Bytes) { return to == 0; };
  job.transfer(0, 1, 8);
  ASSERT_EQ(job.finish(40s), "");
  job.transfer(1, 0, 8);
  EXPECT_EQ(job.finish(1s), "");
  EXPECT_EQ(job[0].received, 1U);
}

TEST(GivingWay, AWireThatWorksIsKeptAndOneThatWasOpenIsLost) {
  Cluster job{2, Settings::from(), 1, with_spare};
  job.network.conditions.loss = 0.3;
  job[1].set_mode(Mode::computing);
  job.transfer(0, 1, 8);
  job.run_for(100s);
  job[1].set_mode(Mode::waiting);
  trade_many(job);
  ASSERT_EQ(job.finish(), "");
  job.network.drops = [](Rank, Rank to, Bytes) { return to % 2 == 0; };
  job.transfer(0, 1, 1 << 20);
  EXPECT_PRED2(mentions, job.finish(), "has been silent");
  EXPECT_EQ(job.total(Count::fallbacks), 0U);
}

TEST(GivingWay, TheErrorNamesTheLastWire) {
  Cluster job{2, Settings::from(), 1, with_spare};
  job[1].set_mode(Mode::frozen);
  job[0].send(1, 1 << 20);
  EXPECT_PRED2(mentions, job.finish(70s), "port 3 did not answer");
}

// The first moves come before the connection is open.
TEST(Moving, PeersFollowAWireWithNothingLostOrRepeated) {
  for (int seed = 0; seed < 24; ++seed) {
    Cluster job{2, Settings::from(), std::uint64_t(seed)};
    job.network.conditions = {.loss = 0.1, .duplication = 0.1, .straggling = 0.2, .jitter = 20us};
    if (seed % 4 >= 2) job[1].set_mode(Mode::computing);
    trade_many(job);
    job.run_for(seed * seed * 2us);
    job.network.move(seed % 2);
    job.run_for(seed * 5us);
    job.network.move(2);
    job.run_for(100s);
    job[1].set_mode(Mode::waiting);
    EXPECT_EQ(job.finish(), "") << seed;
    EXPECT_EQ(job[0].received + job[1].received, 40U) << seed;
  }
}

TEST(Moving, IsAnnouncedUntilItIsAnswered) {
  Cluster job{2};
  job.transfer(0, 1, 8);
  ASSERT_EQ(job.finish(), "");
  int requests = 0;
  job.network.drops = [&](Rank, Rank, Bytes datagram) {
    return type_of(datagram) == Type::request && ++requests <= 3;
  };
  job.network.move(1);
  job.transfer(0, 1, 8);
  job.run_for(10s);
  EXPECT_EQ(job[1].received, 2U);
  EXPECT_EQ(requests, 4);
}

TEST(Closing, EndsSoonThoughTheLastAcknowledgementsAreLost) {
  Cluster job{2};
  job.transfer(0, 1, 8);
  ASSERT_EQ(job.finish(), "");
  int closes_to_lose = 3;
  job.network.drops = [&](Rank from, Rank, Bytes datagram) {
    if (from == 0) return false;
    if (type_of(datagram) == Type::ack) return true;
    return type_of(datagram) == Type::close && closes_to_lose-- > 0;
  };
  job.transfer(0, 1, 8);
  job[1].close_when_done();
  job.run_for(20us);
  job[0].close_when_done();
  EXPECT_TRUE(job.run_until([&] { return job[0].gone() && job[1].gone(); }, 1s));
  EXPECT_EQ(job.finish(), "");
  EXPECT_EQ(job[1].received, 2U);
  EXPECT_LT(closes_to_lose, 0);
}

TEST(Closing, ALostLastMessageReachesAPeerThatComputes) {
  Cluster job{2};
  int to_lose = 4;
  job.network.drops = [&](Rank, Rank, Bytes datagram) {
    return type_of(datagram) == Type::messages && to_lose-- > 0;
  };
  job[1].set_mode(Mode::computing);
  job[0].send(1, 5000);
  job[0].close_when_done();
  ASSERT_TRUE(job.run_until([&] { return job[0].gone(); }, 1s));
  job[1].receive(0, 5000);
  job[1].set_mode(Mode::waiting);
  EXPECT_EQ(job.finish(), "");
  EXPECT_EQ(job[1].received, 1U);
}

TEST(Liveness, APeerThatComputesForAnHourLivesAndASilentOneDies) {
  Cluster job{3, Settings::from()};
  job.network.conditions.loss = 0.3;
  for (const Rank peer : {1, 2}) job.transfer(0, peer, 8);
  ASSERT_EQ(job.finish(), "");
  job[1].set_mode(Mode::computing);
  job[2].set_mode(Mode::frozen);
  for (const Rank peer : {1, 2}) job[0].send(peer, 1 << 20);
  job.run_for(59s);
  EXPECT_EQ(job[0].pending(), 2U);
  job.run_for(3s);
  ASSERT_EQ(job[0].errors.size(), 1U);
  EXPECT_TRUE(mentions(job[0].errors[0], "rank 2: port 2 has been silent for 60."));
  job[0].errors.clear();
  job.run_for(1h);
  job[1].set_mode(Mode::waiting);
  job[1].receive(0, 1 << 20);
  EXPECT_EQ(job.finish(), "");
  EXPECT_EQ(job[1].received, 2U);
}

TEST(Liveness, ASenderThatComputesStillRepeatsWhatIsLost) {
  Cluster job{2};
  job.network.conditions.loss = 0.3;
  job[0].set_mode(Mode::computing);
  for (int i = 0; i < 100; ++i) job.transfer(0, 1, 1000);
  EXPECT_TRUE(job.run_until([&] { return job[1].received == 100; }));
}

}  // namespace
}  // namespace tagwire::simulator
