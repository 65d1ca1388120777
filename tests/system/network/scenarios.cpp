// Jobs to which test_network.py does things from outside.
#include <algorithm>
#include <deque>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "tests/queue/harness.hpp"
#include "tests/queue/payload.hpp"

namespace tagwire::test {
namespace {

using Clock = std::chrono::steady_clock;

testing::AssertionResult succeeded(const Status& status) {
  if (status.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << queue().explain(status);
}

/// Ranks 0 and 1 swap a message. Returns the other's tag.
Tag swap(std::size_t size, std::uint64_t seed, Tag tag = {}) {
  Payload out{size, seed};
  Payload in{size};
  Request send = queue().isend(next(), tag, out.data());
  const Status status = queue().recv(previous(), any_tag(), in.room());
  EXPECT_TRUE(succeeded(status));
  EXPECT_TRUE(succeeded(queue().wait(send)));
  EXPECT_TRUE(in.holds(seed));
  return status.tag;
}

TEST(Network, Exchange) {
  for (const std::size_t size : sizes_up_to(4 * mib)) swap(size, size);
  EXPECT_GT(counter("packets_sent"), 0U);
}

TEST(Network, OneTransferOf32MiB) {
  if (me() == 0) {
    EXPECT_TRUE(succeeded(queue().send(1, Tag{}, Payload{32 * mib, 1}.data())));
    return;
  }
  Payload in{32 * mib};
  EXPECT_TRUE(succeeded(queue().recv(0, Tag{}, in.room())));
  EXPECT_TRUE(in.holds(1));
}

TEST(Network, ExchangeUntilARailFails) {
  constexpr Tag last{1};
  for (std::uint64_t round = 0;; ++round) {
    const bool enough = counter("rail_failures") > 0;
    if (swap(4 * mib, round, enough ? last : Tag{}) == last || enough) break;
  }
  swap(4 * mib, 0);
  EXPECT_GT(counter("rail_bytes"), 0U);
  EXPECT_EQ(counter("rail_failures"), 1U);
}

TEST(Network, ExchangeMeetsCongestionMarks) {
  for (std::uint64_t round = 0; round < 8; ++round) swap(large, round);
  EXPECT_GT(counter("congestion_marks"), 0U);
  EXPECT_GT(counter("window_cuts"), 0U);
}

TEST(Network, ExchangeUntilAfterAnOutage) {
  constexpr Tag last{1};
  int since_outage = 0;
  for (std::uint64_t round = 0;; ++round) {
    const bool enough = since_outage > 20;
    const auto start = Clock::now();
    const Tag theirs = swap(round % 2 == 0 ? 100 : large, round, enough ? last : Tag{});
    if (enough || theirs == last) break;
    if (since_outage > 0 || Clock::now() - start > 4s) ++since_outage;
  }
}

TEST(Network, ASleeperLosesNothing) {
  constexpr std::size_t count = 3000;
  const auto size_of = [](std::size_t i) { return i % 500 == 499 ? large : i * 7 % 5000; };
  if (me() == 1) {
    std::this_thread::sleep_for(15s);
    for (std::size_t i = 0; i < count; ++i) {
      Payload in{size_of(i)};
      EXPECT_TRUE(succeeded(queue().recv(0, any_tag(), in.room())));
      EXPECT_TRUE(in.holds(i));
    }
    return;
  }
  std::deque<Payload> out;
  std::vector<Request> sends;
  sends.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    sends.push_back(queue().isend(1, Tag{}, out.emplace_back(size_of(i), i).data()));
  }
  EXPECT_TRUE(succeeded(queue().wait_all(sends)));
}

// The sender stays out of the library until a file says that all has arrived.
TEST(Network, SendsArriveWhileTheSenderComputes) {
  constexpr std::uint64_t count = 100;
  const std::string receipt = testing::TempDir() + "receipt";
  for (std::uint64_t i = 0; i < count; ++i) {
    if (me() == 0) {
      EXPECT_TRUE(succeeded(queue().send(1, Tag{}, Payload{1000, i}.data())));
    } else {
      Payload in{1000};
      EXPECT_TRUE(succeeded(queue().recv(0, Tag{}, in.room())));
      EXPECT_TRUE(in.holds(i));
    }
  }
  if (me() == 1) {
    std::ofstream{receipt} << "all";
    return;
  }
  for (const auto end = Clock::now() + 20s; !std::filesystem::exists(receipt);) {
    ASSERT_TRUE(Clock::now() < end) << "the messages did not arrive";
    std::this_thread::sleep_for(1ms);
  }
  EXPECT_GT(counter("retransmissions"), 0U);
}

TEST(Network, EverySenderGetsAShare) {
  constexpr std::size_t size = 128 * kib;
  constexpr std::size_t fair_share = 40;
  constexpr Tag last{1};
  barrier();
  if (me() != 0) {
    Payload out{size, 1};
    const Request stop = queue().irecv(0, {Tag{}, control}, {});
    while (!stop.done()) EXPECT_TRUE(succeeded(queue().send(0, Tag{}, out.data())));
    EXPECT_TRUE(succeeded(queue().send(0, last, {})));
    return;
  }
  const auto senders = static_cast<std::size_t>(ranks() - 1);
  std::deque<Payload> rooms;
  std::vector<Request> receives;
  const auto post = [&](std::size_t i) {
    return queue().irecv(static_cast<Rank>(i + 1), any_tag(), rooms[i].room());
  };
  for (std::size_t i = 0; i < senders; ++i) {
    rooms.emplace_back(size);
    receives.push_back(post(i));
  }
  std::vector<std::size_t> shares(senders);
  for (std::size_t total = 0; total < senders * fair_share; ++total) {
    const auto [i, status] = queue().wait_any(receives);
    ASSERT_TRUE(succeeded(status));
    EXPECT_TRUE(rooms[i].holds(1));
    ++shares[i];
    receives[i] = post(i);
  }
  std::cout << "shares: " << testing::PrintToString(shares) << '\n';
  EXPECT_GE(*std::min_element(shares.begin(), shares.end()), fair_share / 4);
  for (std::size_t i = 0; i < senders; ++i) {
    notify(static_cast<Rank>(i + 1));
    for (Status status; status.tag != last;) {
      status = queue().wait(receives[i]);
      ASSERT_TRUE(succeeded(status));
      if (status.tag != last) receives[i] = post(i);
    }
  }
}

}  // namespace
}  // namespace tagwire::test
