// Links that come back, devices that fail for good, and transports that never connect.
#include <infiniband/verbs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>

#include "scenario.hpp"

namespace tagwire::test {
namespace {

/// Starting `ip` may take a second in the guest.
void set_interface(std::string_view name, bool up) {
  const int handle = socket(AF_INET, SOCK_DGRAM, 0);
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  ASSERT_EQ(ioctl(handle, SIOCGIFFLAGS, &request), 0);
  request.ifr_flags = static_cast<short>((request.ifr_flags & ~IFF_UP) | (up ? IFF_UP : 0));
  EXPECT_EQ(ioctl(handle, SIOCSIFFLAGS, &request), 0);
  close(handle);
}

void set_link(bool up) { set_interface("veth1", up); }

void set_passing(bool passing) {
  run_command(passing ? "tc qdisc del dev veth1 root"
                      : "tc qdisc add dev veth1 root netem loss 100%");
}

/// Numbered messages with one tag, both ways, so that any loss, repeat or change of order shows.
class Exchange {
 public:
  explicit Exchange(const BothEnds& ends) : ends_(ends) {}

  void start(std::initializer_list<std::size_t> sizes = {8, 5000, 40 * kib, 8, 12000, 20 * kib}) {
    for (const std::size_t size : sizes) {
      for (Queue* from : {ends_.near.get(), ends_.far.get()}) {
        Queue* to = from == ends_.near.get() ? ends_.far.get() : ends_.near.get();
        Payload& out = out_.emplace_back(size, in_.size());
        work_.emplace_back(to, to->irecv(BothEnds::other, Tag{}, in_.emplace_back(size).room()));
        work_.emplace_back(from, from->isend(BothEnds::other, Tag{}, out.data()));
      }
    }
  }
  /// Until the earliest large message has arrived, which leaves later ones under way.
  void run_partly() const {
    const Request& receive = work_.at(8).second;
    ends_.run_until([&] { return receive.done(); });
  }
  void run_for(Clock::duration time) const {
    const auto end = Clock::now() + time;
    ends_.run_until([&] { return Clock::now() >= end; });
  }
  void finish() const {
    for (const auto& each : work_) {
      ends_.run_until([&] { return each.second.done(); });
      ASSERT_TRUE(succeeded(*each.first, each.second.status()));
    }
    for (std::size_t i = 0; i < in_.size(); ++i) EXPECT_TRUE(in_[i].holds(i)) << i;
    for (Queue* end : {ends_.near.get(), ends_.far.get()}) {
      EXPECT_FALSE(end->iprobe(BothEnds::other, Tag{})) << "a message came twice";
    }
  }

 private:
  const BothEnds& ends_;
  std::deque<Payload> out_;
  std::deque<Payload> in_;
  std::vector<std::pair<Queue*, Request>> work_;
};

/// Puts into a region of the far end, whose key the near end has by the time of start().
class Puts {
 public:
  explicit Puts(const BothEnds& ends) : ends_(ends) {
    start();
    finish();
  }

  void start() {
    for (std::byte& each : data_) each = static_cast<std::byte>(++written_ % 251);
    EXPECT_EQ(target_.put(0, data_.data(), 100), Errc::ok);
    EXPECT_EQ(target_.put(100, &data_[100], data_.size() - 100), Errc::ok);
    flush_ = target_.iflush();
  }
  void finish() const {
    ends_.run_until([&] { return flush_.done(); });
    EXPECT_TRUE(succeeded(*ends_.near, flush_.status()));
    EXPECT_TRUE(memory_ == data_);
  }

 private:
  const BothEnds& ends_;
  std::size_t written_ = 0;
  std::vector<std::byte> data_ = std::vector<std::byte>(40 * kib);
  std::vector<std::byte> memory_ = data_;
  Region region_{*ends_.far, memory_.data(), memory_.size(), Region::Progress::in_calls};
  RemoteRegion target_{*ends_.near, region_.key()};
  Request flush_;
};

void ride_out(const BothEnds& ends, void (*set_working)(bool)) {
  Exchange exchange{ends};
  Puts puts{ends};
  exchange.start();
  exchange.start();
  exchange.run_partly();
  set_working(false);
  exchange.start();
  puts.start();
  exchange.run_for(1s);
  set_working(true);
  exchange.start();
  exchange.finish();
  puts.finish();
}

// Only the end that is taken down sees an error at once.
TEST(Flap, TheLinkIsDownForASecond) {
  const BothEnds ends;
  ride_out(ends, set_link);
  EXPECT_GT(count_of(*ends.near, "link_recoveries"), 0);
}

// TAGWIRE_VERBS_ACK_TIMEOUT is 0.05 s. What the near end sends arrives, and is not acknowledged.
TEST(Flap, OneWayLossOutlastsTheRetries) {
  const BothEnds ends;
  ride_out(ends, set_passing);
  EXPECT_GT(count_of(*ends.near, "link_recoveries"), 0);
}

TEST(Flap, APeerThatComputesMeanwhileIsNotTakenForDead) {
  setenv("TAGWIRE_PEER_TIMEOUT", "3", 1);
  const BothEnds ends;
  unsetenv("TAGWIRE_PEER_TIMEOUT");
  Exchange exchange{ends};
  ends.carry({}, {});
  set_link(false);
  exchange.start({8, 5000});
  ends.far->wait_until([] { return false; }, 200ms);
  set_link(true);
  ends.far->wait_until([] { return false; }, 4s);
  exchange.finish();
  EXPECT_GT(count_of(*ends.far, "link_recoveries"), 0);
}

// The queue pair that carries the handshakes is healthy, and must not be reset.
void recover_from_a_fatal_error(int refused_joins) {
  setenv("TW_NO_RESET", "1", 1);
  const BothEnds ends;
  Exchange exchange{ends};
  exchange.start();
  exchange.run_partly();
  call_checker<int>("checker_refuse_joins", refused_joins);
  call_checker("checker_fail_pairs", "rxe0", IBV_QPT_RC);
  exchange.start({8, 5000});
  exchange.finish();
  EXPECT_EQ(call_checker<int>("checker_refuse_joins", 0), 0);
  EXPECT_GT(count_of(*ends.near, "link_recoveries"), 0);
  unsetenv("TW_NO_RESET");
}

TEST(Flap, AFailedQueuePairIsRenewed) { recover_from_a_fatal_error(0); }
TEST(Flap, TheRouteComesBackLate) { recover_from_a_fatal_error(3); }

/// Both ends have both devices, so each link stays within one.
void fail_over(const BothEnds& ends, void (*fail_device)(const char*), const char* name) {
  ends.near->connect(ends.far->address());
  ends.far->connect(ends.near->address());
  Exchange exchange{ends};
  Puts puts{ends};
  exchange.start();
  exchange.start();
  exchange.run_partly();
  exchange.start({300 * kib});
  puts.start();
  fail_device(name);
  exchange.start();
  exchange.finish();
  puts.finish();
  exchange.start({8, 300 * kib});
  puts.start();
  exchange.finish();
  puts.finish();
  EXPECT_EQ(count_of(*ends.near, "failovers"), 1);
  EXPECT_EQ(count_of(*ends.far, "failovers"), 1);
}

TEST(Failover, TheFirstDeviceFailsForGood) {
  const BothEnds ends{queue_on("rxe0,rxe1"), queue_on("rxe0,rxe1")};
  fail_over(
      ends, [](const char* name) { call_checker("checker_fail_device", name); }, "rxe0");

  const std::uint64_t sleeps = count_of(*ends.near, "sleeps");
  const int hangups = call_checker<int>("checker_hangups");
  while (count_of(*ends.near, "sleeps") == sleeps)
    ends.near->wait_until([] { return false; }, 200ms);
  EXPECT_EQ(call_checker<int>("checker_hangups"), hangups) << "the dead device ends each sleep";
}

// The far end would wait for ten minutes, so it has to follow the near one.
TEST(Failover, TheFirstLinkStaysDown) {
  setenv("TAGWIRE_PEER_TIMEOUT", "2", 1);
  auto impatient = queue_on("rxe0,rxe1");
  setenv("TAGWIRE_PEER_TIMEOUT", "600", 1);
  const BothEnds ends{std::move(impatient), queue_on("rxe0,rxe1")};
  fail_over(
      ends, [](const char* name) { set_interface(name, false); }, "veth0");
}

// udp follows in TAGWIRE_TRANSPORTS, and TAGWIRE_CONNECT_TIMEOUT is 1 s.
TEST(Fallback, ATransportThatCannotConnectGivesWay) {
  set_passing(false);
  const BothEnds ends{queue_on("rxe0,lo"), queue_on("rxe1,lo")};
  ends.near->connect(ends.far->address());
  ends.far->connect(ends.near->address());
  Exchange exchange{ends};
  exchange.start();
  exchange.finish();
  EXPECT_GT(count_of(*ends.near, "fallbacks"), 0);
}

}  // namespace
}  // namespace tagwire::test
