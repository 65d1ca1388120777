// Peers and links that fail. TAGWIRE_PEER_TIMEOUT is 2 s.
#include <unistd.h>

#include <array>
#include <iostream>

#include "scenario.hpp"
#include "tests/queue/child.hpp"

namespace tagwire::test {
namespace {

constexpr Rank other = BothEnds::other;
constexpr auto patience = 40s;

void expect_failure(const Queue& queue, const Status& status, std::string_view port) {
  const std::string reason = queue.explain(status);
  std::cout << reason << '\n';
  EXPECT_EQ(status.error, Errc::peer_failed);
  EXPECT_TRUE(reason.starts_with("rank 1: "));
  EXPECT_NE(reason.find(setting_is("TAGWIRE_TRANSPORTS", "ofi") ? "/lo" : port), std::string::npos);
}

/// Whether the survivor only waits, or also fetches a large message from the victim.
class KilledPeer : public testing::TestWithParam<std::string> {};

TEST_P(KilledPeer, IsNamedWithThePort) {
  std::array<int, 2> addresses{};
  ASSERT_EQ(pipe(addresses.data()), 0);
  Child victim{[&] {
    Address address(4096);
    address.resize(read(addresses[0], address.data(), address.size()));
    const auto own = queue_on("rxe1");
    Payload out{large, 1};
    const Request send = own->isend(own->connect(address), Tag{1}, out.data());
    own->wait_until([] { return false; });
  }};
  const auto survivor = queue_on("rxe0");
  const Address address = survivor->address();
  ASSERT_GT(write(addresses[1], address.data(), address.size()), 0);
  ASSERT_TRUE(succeeded(*survivor, survivor->probe(any_source, Tag{1}, patience)));
  victim.kill();
  Payload in{large};
  Request receive = survivor->irecv(other, GetParam() == "Fetching" ? Tag{1} : Tag{2}, in.room());
  expect_failure(*survivor, survivor->wait(receive, patience), "rxe0:1");
  expect_failure(*survivor, survivor->ssend(other, Tag{}, {}), "rxe0:1");
}

INSTANTIATE_TEST_SUITE_P(Alone, KilledPeer, testing::Values("Waiting", "Fetching"),
                         [](const auto& named) { return named.param; });

TEST(Alone, WaitsForASignal) {
  const BothEnds ends;
  ends.carry({}, {});
  std::cout << "waiting\n" << std::flush;
  EXPECT_TRUE(ends.near->wait_until([] { return false; }, patience));
}

/// A large message that the near end knows of, and has not begun to fetch.
class Link : public testing::Test {
 protected:
  void SetUp() override {
    ends.run_until([&] { return ends.near->iprobe(other, Tag{}).has_value(); });
  }

  Payload out{large, 1};
  Payload in{large};
  BothEnds ends;
  Request send = ends.far->isend(other, Tag{}, out.data());
};

TEST_F(Link, GoesDown) {
  run_command("ip link set veth1 down");
  const Request receive = ends.near->irecv(other, Tag{}, in.room());
  ends.run_until([&] { return send.done() && receive.done(); });
  expect_failure(*ends.near, receive.status(), "rxe0:1");
  expect_failure(*ends.far, send.status(), "rxe1:1");
}

// The request for the data gets through, and the data arrives after the receive has failed.
TEST_F(Link, DeliversTooLate) {
  run_command("tc qdisc add dev veth1 root netem limit 100000 delay 8s");
  const auto arrival = Clock::now() + 8s;
  const Request receive = ends.near->irecv(other, Tag{}, in.room());
  ends.run_until([&] { return receive.done(); });
  expect_failure(*ends.near, receive.status(), "rxe0:1");
  in.wipe();
  ends.near->wait_until([] { return false; }, arrival + 2s - Clock::now());
  EXPECT_TRUE(in.untouched());
  ends.run_until([&] { return send.done(); });
}

}  // namespace
}  // namespace tagwire::test
