// How connections begin and end.
#include <gtest/gtest.h>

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
