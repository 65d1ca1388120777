// Senders that outrun their receiver on rc.
#include <deque>
#include <fstream>
#include <thread>

#include "scenario.hpp"

namespace tagwire::test {
namespace {

/// Fails if a device has had to say "receiver not ready".
class Flow : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(stalls(), stalls_before); }

  static std::uint64_t stalls() {
    std::this_thread::sleep_for(20ms);  // The kernel keeps what it has read for ten.
    std::uint64_t sum = 0;
    for (const std::string device : {"rxe0", "rxe1"}) {
      std::ifstream file{"/sys/class/infiniband/" + device + "/ports/1/hw_counters/send_rnr_err"};
      std::uint64_t count = 0;
      EXPECT_TRUE(file >> count);
      sum += count;
    }
    return sum;
  }

  Queue& add_queue(const char* device) { return *queues.emplace_back(queue_on(device)); }

  /// Sends `long_ones` messages of 16,000 bytes and then `short_ones`, and posts their receives.
  void flood(Queue& from, Queue& to, std::size_t long_ones, std::size_t short_ones) {
    const Rank source = to.connect(from.address());
    const Rank destination = from.connect(to.address());
    for (std::size_t i = 0; i < long_ones + short_ones; ++i) {
      start(from, destination, to, source, i < long_ones ? 16'000 : 8);
    }
  }
  void start(Queue& from, Rank destination, Queue& to, Rank source, std::size_t size) {
    requests.push_back(from.isend(destination, Tag{}, out.emplace_back(size, out.size()).data()));
    requests.push_back(to.irecv(source, Tag{}, in.emplace_back(size).room()));
  }

  template <class Ready>
  void run_until(const Ready& ready, const Queue* computing = nullptr) {
    for (const auto deadline = Clock::now() + 40s; !ready();) {
      ASSERT_LT(Clock::now(), deadline);
      for (const auto& each : queues) {
        if (each.get() != computing) each->progress();
      }
    }
  }
  void run_until_blocked(const Queue& sender, const Queue& computing) {
    run_until([&] { return count_of(sender, "rc_credit_waits") > 0; }, &computing);
  }

  void expect_intact() {
    for (const Request& request : requests) {
      ASSERT_NO_FATAL_FAILURE(run_until([&] { return request.done(); }));
      EXPECT_OK(request.status());
    }
    for (std::size_t i = 0; i < in.size(); ++i) EXPECT_TRUE(in[i].holds(i)) << i;
  }

  const std::uint64_t stalls_before = stalls();
  std::deque<Payload> out;
  std::deque<Payload> in;
  std::vector<std::unique_ptr<Queue>> queues;
  std::vector<Request> requests;
  Queue& near = add_queue("rxe0");
  Queue& far = add_queue("rxe1");
};

TEST_F(Flow, ASenderWaitsForAComputingPeerAndServesAnother) {
  flood(far, near, 12, 100);  // The queue's own first credit must not run out before rc's.
  flood(far, near, 64, 2000);
  run_until_blocked(far, near);
  flood(far, add_queue("rxe0"), 8, 100);
  run_until([&] { return requests.back().done(); }, &near);
  EXPECT_EQ(count_of(far, "rc_credit_messages"), 0U);
  expect_intact();
  EXPECT_GT(count_of(near, "rc_credit_messages"), 0U);
  EXPECT_LT(count_of(near, "rc_credit_messages"), 2264U / 16);
}

TEST_F(Flow, ManySendersWaitForOneReceiver) {
  const std::array senders{&far, &add_queue("rxe1"), &add_queue("rxe1")};
  for (Queue* sender : senders) flood(*sender, near, 8, 300);
  for (const Queue* sender : senders) run_until_blocked(*sender, near);
  expect_intact();
}

TEST_F(Flow, BothEndsRunOutAtOnceAmongLargeMessages) {
  for (int round = 0; round < 2; ++round) {
    flood(far, near, 4, 150);
    flood(near, far, 4, 150);
    start(far, 1, near, 1, 100 * kib);
    start(near, 1, far, 1, 100 * kib);
  }
  expect_intact();
}

TEST_F(Flow, EightKiBIsOneSend) {
  flood(far, near, 0, 1);
  expect_intact();
  for (const std::size_t size : {4 * kib, 8 * kib, 8 * kib + 1}) {
    const std::uint64_t before = count_of(far, "rc_sends");
    start(far, 1, near, 1, size);
    expect_intact();
    EXPECT_EQ(count_of(far, "rc_sends") - before, size > 8 * kib ? 2U : 1U);
  }
}

TEST_F(Flow, AnswersCarryTheCredit) {
  for (int i = 0; i < 100; ++i) {
    flood(i % 2 == 0 ? far : near, i % 2 == 0 ? near : far, 0, 1);
    run_until([&] { return requests.back().done(); });
  }
  expect_intact();
  EXPECT_EQ(count_of(near, "rc_credit_messages") + count_of(far, "rc_credit_messages"), 0U);
}

}  // namespace
}  // namespace tagwire::test
