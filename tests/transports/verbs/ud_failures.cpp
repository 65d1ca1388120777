// The ud wire across a flap, the loss of a device, and a link that never worked.
#include <infiniband/verbs.h>

#include <deque>

#include "scenario.hpp"

namespace tagwire::test::ud_link {
namespace {

/// Messages in both directions, under one tag and each with contents of its own.
class Streams {
 public:
  explicit Streams(const BothEnds& ends) : ends_(ends) {}

  void post() {
    for (const std::size_t size : {8, 300, 8, 9'000, 70'000, 8}) {
      add(*ends_.near, *ends_.far, size);
      add(*ends_.far, *ends_.near, size);
    }
  }
  void run_for(Clock::duration time) const {
    ends_.run_until([end = Clock::now() + time] { return Clock::now() >= end; });
  }
  void finish() {
    for (; !messages_.empty(); messages_.pop_front()) {
      const Message& it = messages_.front();
      const auto done = [&] { return it.send.done() && it.receive.done(); };
      ends_.run_until([&, end = Clock::now() + 20s] { return done() || Clock::now() > end; });
      if (!done()) throw std::runtime_error("a message hangs");
      EXPECT_TRUE(succeeded(*it.sender, it.send.status()));
      EXPECT_TRUE(it.in == it.out);
    }
    EXPECT_FALSE(ends_.near->iprobe(BothEnds::other, Tag{}).has_value());
    EXPECT_FALSE(ends_.far->iprobe(BothEnds::other, Tag{}).has_value());
  }

 private:
  struct Message {
    const Queue* sender = nullptr;
    std::vector<std::byte> out, in;
    Request send, receive;
  };

  void add(Queue& from, Queue& to, std::size_t size) {
    Message& it = messages_.emplace_back();
    it.sender = &from;
    it.in.resize(size);
    ++count_;
    for (std::size_t i = 0; i < size; ++i) it.out.push_back(std::byte(count_ + i % 251));
    it.receive = to.irecv(BothEnds::other, Tag{}, std::span{it.in});
    it.send = from.isend(BothEnds::other, Tag{}, std::span<const std::byte>{it.out});
  }

  const BothEnds& ends_;
  std::deque<Message> messages_;
  std::size_t count_ = 0;
};

BothEnds connected(const char* near, const char* far) {
  BothEnds ends{queue_on(near), queue_on(far)};
  ends.near->connect(ends.far->address());
  ends.far->connect(ends.near->address());
  return ends;
}

TEST(UdLink, Flaps) {
  const BothEnds ends;
  ends.carry({}, {});
  Streams streams{ends};
  streams.post();
  run_command("ip link set veth1 down");
  streams.post();
  streams.run_for(1s);
  run_command("ip link set veth1 up");
  streams.post();
  streams.finish();
  EXPECT_GT(count_of(*ends.far, "link_recoveries"), 0);
  EXPECT_EQ(count_of(*ends.far, "failovers"), 0);
}

// The checker only says that the port is down, so whatever was sent meanwhile would arrive.
TEST(UdLink, FlapsOnADeviceThatCannotReset) {
  setenv("TW_NO_RESET", "1", 1);
  const BothEnds ends;
  ends.carry({}, {});
  Streams streams{ends};
  streams.post();
  call_checker("checker_set_port", "rxe1", false);
  streams.run_for(200ms);
  const Request held = ends.far->isend(BothEnds::other, Tag{1}, {});
  streams.post();
  streams.run_for(200ms);
  EXPECT_FALSE(ends.near->iprobe(BothEnds::other, Tag{1}).has_value());
  call_checker("checker_set_port", "rxe1", true);
  streams.finish();
  EXPECT_TRUE(ends.near->iprobe(BothEnds::other, Tag{1}).has_value());
  EXPECT_EQ(count_of(*ends.far, "link_recoveries"), 1);
  unsetenv("TW_NO_RESET");
}

TEST(UdLink, RestartsAFailedQueuePair) {
  const BothEnds ends;
  ends.carry({}, {});
  Streams streams{ends};
  streams.post();
  call_checker("checker_fail_pairs", "rxe1", IBV_QPT_UD);
  streams.finish();
  EXPECT_EQ(count_of(*ends.far, "link_recoveries"), 1);
}

TEST(UdLink, GivesWay) {
  const std::string transports = std::getenv("TAGWIRE_TRANSPORTS");
  setenv("TAGWIRE_TRANSPORTS", "ud,udp", 1);
  setenv("TAGWIRE_CONNECT_TIMEOUT", "1", 1);
  run_command("tc qdisc add dev veth0 root netem loss 100%");
  {
    const BothEnds ends = connected("rxe0,lo", "rxe1,lo");
    Streams streams{ends};
    streams.post();
    streams.finish();
    EXPECT_GE(count_of(*ends.near, "fallbacks") + count_of(*ends.far, "fallbacks"), 1);
  }
  run_command("tc qdisc del dev veth0 root");
  unsetenv("TAGWIRE_CONNECT_TIMEOUT");
  setenv("TAGWIRE_TRANSPORTS", transports.c_str(), 1);
}

// At first the other port leads nowhere, since the far end is down too.
TEST(UdLink, MovesOnlyWhereItIsAnswered) {
  setenv("TAGWIRE_RAILS", "1", 1);
  setenv("TAGWIRE_PEER_TIMEOUT", "4", 1);
  const BothEnds ends = connected("rxe0,rxe1", "rxe1");
  unsetenv("TAGWIRE_PEER_TIMEOUT");
  unsetenv("TAGWIRE_RAILS");
  Streams streams{ends};
  ends.carry({}, {});
  for (const char* device : {"rxe0", "rxe1"}) call_checker("checker_set_port", device, false);
  streams.post();
  const auto end = Clock::now() + 4s;
  ends.run_until([&] { return count_of(*ends.near, "failovers") > 0 || Clock::now() > end; });
  call_checker("checker_set_port", "rxe0", true);
  streams.run_for(100ms);
  EXPECT_EQ(count_of(*ends.near, "link_recoveries"), 1);
  call_checker("checker_set_port", "rxe1", true);
  streams.finish();

  const std::uint64_t before = count_of(*ends.near, "failovers");
  call_checker("checker_set_port", "rxe0", false);
  streams.post();
  streams.finish();
  EXPECT_EQ(count_of(*ends.near, "failovers"), before + 1);
}

// The last, since the device stays dead.
TEST(UdLink, FailsOver) {
  const BothEnds ends = connected("rxe0,rxe1", "rxe1");
  ends.carry({}, {});
  Streams streams{ends};
  streams.post();
  streams.run_for(5ms);
  call_checker("checker_fail_device", "rxe0");
  streams.post();
  streams.finish();
  EXPECT_GT(count_of(*ends.near, "failovers"), 0);
  EXPECT_EQ(count_of(*ends.far, "failovers"), 0);
}

}  // namespace
}  // namespace tagwire::test::ud_link
