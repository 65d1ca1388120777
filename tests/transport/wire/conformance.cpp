#include "tests/transport/wire/conformance.hpp"

#include <poll.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>

namespace tagwire::test {
namespace {

using namespace std::chrono_literals;
using Sizes = std::vector<std::size_t>;

constexpr Duration patience = 10s;

/// It starts with its number.
std::vector<std::byte> contents(std::size_t number, std::size_t size) {
  std::vector<std::byte> bytes(size);
  std::minstd_rand random{static_cast<std::uint32_t>(number * 65537 + size)};
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  bytes.at(0) = static_cast<std::byte>(number);
  return bytes;
}

bool readable(int descriptor, Duration within) {
  pollfd wanted{descriptor, POLLIN, 0};
  return poll(&wanted, 1, static_cast<int>(within / 1ms)) == 1;
}

}  // namespace

WireEnd::WireEnd(const WireKind& kind)
    : surroundings_(kind.settings), wire_(kind.make(surroundings_.context())) {
  memory_.resize(slots * (Datagram::headroom + wire_->limits().mtu));
  lender_.resize(capacity * wire_->limits().mtu);
  key_ = wire_->register_memory(memory_);
}

void WireEnd::send(Route& route, const Sizes& sizes, bool gathered) {
  ASSERT_LE(sizes.size(), capacity);
  const std::size_t mtu = wire_->limits().mtu;
  const Instant end = precise_now() + patience;
  while (wire_->reap() > slots - capacity)
    ASSERT_TRUE(precise_now() < end) << "the device is stuck";
  std::vector<Datagram> burst;
  for (const std::size_t size : sizes) {
    const std::size_t i = burst.size();
    const std::vector<std::byte> bytes = contents(i, size);
    const MutableBytes head = MutableBytes{memory_}.subspan(
        sent_++ % slots * (Datagram::headroom + mtu) + Datagram::headroom,
        gathered ? smallest : size);
    const MutableBytes body = MutableBytes{lender_}.subspan(i * mtu, size - head.size());
    copy_bytes(head.data(), bytes.data(), head.size());
    copy_bytes(body.data(), bytes.data() + head.size(), body.size());
    burst.push_back({head, key_, body, body.empty() ? Bytes{} : Bytes{lender_}});
  }
  for (std::span<const Datagram> rest = burst; !rest.empty();) {
    const std::size_t taken = wire_->send(route, rest);
    ASSERT_LE(taken, rest.size());
    rest = rest.subspan(taken);
    ASSERT_TRUE(precise_now() < end) << "the wire takes no more";
  }
  while (gathered && wire_->reap() > 0) {
    ASSERT_TRUE(precise_now() < end) << "the device never finishes";
  }
}

void WireEnd::expect(const Sizes& sizes) {
  std::vector<bool> seen(sizes.size());
  const Instant end = precise_now() + patience;
  for (std::size_t missing = sizes.size(); missing > 0;) {
    ASSERT_TRUE(precise_now() < end) << missing << " of " << sizes.size() << " never arrived";
    const std::span<const Arrival> arrivals = wire_->receive();
    for (const Arrival& arrival : arrivals) {
      ASSERT_FALSE(arrival.bytes.empty());
      const auto number = static_cast<std::size_t>(arrival.bytes.front());
      ASSERT_TRUE(number < sizes.size() && !seen[number]) << number << " is a stray";
      const std::vector<std::byte> sent = contents(number, sizes[number]);
      ASSERT_GE(arrival.bytes.size(), sent.size());
      ASSERT_TRUE(std::equal(sent.begin(), sent.end(), arrival.bytes.begin())) << sent.size();
      EXPECT_FALSE(arrival.congested);
      seen[number] = true;
      --missing;
    }
    if (!arrivals.empty()) wire_->release();
  }
  EXPECT_TRUE(wire_->receive().empty());
}

void WireConformance::pass(const Sizes& sizes, bool gathered) {
  const std::size_t step = std::min(leftwards_->backlog, WireEnd::capacity);
  for (std::span<const std::size_t> rest = sizes; !rest.empty() && !HasFailure();) {
    const auto front = rest.first(std::min(step, rest.size()));
    const Sizes part(front.begin(), front.end());
    left_.send(*rightwards_, part, gathered);
    right_.expect(part);
    rest = rest.subspan(part.size());
  }
}

TEST_P(WireConformance, StatesSaneLimits) {
  EXPECT_FALSE(left_->name().empty());
  EXPECT_LE(left_->address().size(), 384U);
  EXPECT_NE(left_->address(), right_->address());
  EXPECT_LT(left_->limits().mtu, 65536U);
  EXPECT_GE(left_->limits().burst, 1U);
  EXPECT_GE(rightwards_->mtu, Wire::least_mtu);
  EXPECT_LE(rightwards_->mtu, std::min(left_->limits().mtu, right_->limits().mtu));
  EXPECT_GE(rightwards_->backlog, 2U);
  EXPECT_FALSE(rightwards_->describe().empty());
  EXPECT_EQ(rightwards_->fault(), "");
  EXPECT_EQ(left_->service(), "");
  EXPECT_TRUE(left_->receive().empty());
}

TEST_P(WireConformance, CarriesLoneDatagramsBothWays) {
  for (const std::size_t size : Sizes{WireEnd::smallest, 63, 64, 65, 511, rightwards_->mtu}) {
    pass({size});
    right_.send(*leftwards_, {size});
    left_.expect({size});
  }
}

TEST_P(WireConformance, CarriesBurstsOfEqualSizes) {
  for (const std::size_t size : Sizes{40, 500, rightwards_->mtu}) {
    for (const std::size_t count : Sizes{2, 5, 64, 65, 200}) pass(Sizes(count, size));
  }
}

TEST_P(WireConformance, CarriesBurstsOfMixedSizes) {
  const std::size_t mtu = rightwards_->mtu;
  std::minstd_rand random{1};
  for (const std::size_t least : {WireEnd::smallest, mtu / 2, mtu * 3 / 4, mtu - 1}) {
    Sizes sizes(300);
    for (std::size_t& size : sizes) size = least + random() % (mtu - least + 1);
    pass(sizes);
    if (left_->limits().gathers) pass(sizes, true);
  }
  Sizes rising(300);
  std::iota(rising.begin(), rising.end(), WireEnd::smallest);
  pass(rising);
}

TEST_P(WireConformance, HoldsTheBacklogThatItPromises) {
  const Sizes one{rightwards_->mtu};
  for (std::size_t i = 0; i < leftwards_->backlog; ++i) left_.send(*rightwards_, one);
  const Instant end = precise_now() + patience;
  std::size_t count = 0;
  while (count < leftwards_->backlog && precise_now() < end) {
    const std::size_t more = right_->receive().size();
    if (more > 0) right_->release();
    count += more;
  }
  EXPECT_EQ(count, leftwards_->backlog);
}

TEST_P(WireConformance, RecoversFromAFlood) {
  const Sizes flood(WireEnd::capacity, rightwards_->mtu);
  for (std::size_t sent = 0; sent < 3 * leftwards_->backlog; sent += flood.size()) {
    left_.send(*rightwards_, flood);
  }
  for (Instant quiet = precise_now() + 50ms; precise_now() < quiet;) {
    if (right_->receive().empty()) continue;
    right_->release();
    quiet = precise_now() + 50ms;
  }
  pass({100, 200});
}

TEST_P(WireConformance, WakesASleeper) {
  for (int round = 0; round < 3; ++round) {
    if (!right_->arm()) GTEST_SKIP() << "this wire has to be polled";
    EXPECT_TRUE(right_->receive().empty());
    EXPECT_FALSE(readable(right_->descriptor(), 5ms));
    left_.send(*rightwards_, {100});
    EXPECT_TRUE(readable(right_->descriptor(), patience));
    right_.expect({100});
    EXPECT_EQ(right_->service(), "");
  }
}

TEST_P(WireConformance, KeepsPeersApartAndOutlivesThem) {
  std::unique_ptr<Route> route;
  {
    WireEnd third{GetParam()};
    route = left_->resolve(third->address());
    left_.send(*route, {300, 300});
    pass({100});
    third.expect({300, 300});
  }
  for (int i = 0; i < 3; ++i) left_.send(*route, {300, 300});
  pass({100});
  EXPECT_EQ(left_->service(), "");
}

TEST_P(WireConformance, WorksFromAnotherThread) {
  pass({100});
  std::thread{[&] { pass({200, 200}); }}.join();
  pass({300});
}

TEST_P(WireConformance, RefusesMalformedAddresses) {
  const std::vector<std::byte> address = right_->address();
  EXPECT_THROW(left_->resolve({}), Error);
  EXPECT_THROW(left_->resolve(Bytes{address}.first(address.size() - 1)), Error);
  EXPECT_THROW(left_->resolve(std::vector<std::byte>(1000)), Error);
}

}  // namespace tagwire::test
