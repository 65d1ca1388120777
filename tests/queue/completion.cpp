// Conformance: tests, waits, callbacks, threads, and requests that cannot start.
#include <array>
#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "harness.hpp"
#include "payload.hpp"

namespace tagwire::test {
namespace {

using Waiting = JobTest;
using Callbacks = JobTest;
using Misuse = JobTest;

void send_empty(Rank to, Tag tag) { EXPECT_OK(queue().send(to, tag, {})); }

TEST_F(Waiting, TestMakesProgressAndEmptiesTheHandle) {
  Payload out{large, 1};
  Payload in{large};
  Request receive = queue().irecv(previous(), Tag{1}, in.room());
  EXPECT_FALSE(queue().test(receive));
  EXPECT_FALSE(receive.done());
  barrier();
  Request send = queue().isend(next(), Tag{1}, out.data());
  for (Request* request : {&receive, &send}) {
    std::optional<Status> status;
    while (!status) status = queue().test(*request);
    EXPECT_OK(*status);
    EXPECT_FALSE(*request);
  }
  EXPECT_TRUE(in.holds(1));
}

TEST_F(Waiting, ATimeoutTakesItsTimeAndLeavesTheRequestsActive) {
  std::array requests{queue().irecv(previous(), Tag{1}, {}), queue().isend(me(), Tag{2}, {})};
  const auto pending = std::span{requests}.first(1);
  for (const Timeout timeout : {Timeout{0}, Timeout{-5}, Timeout{15ms}}) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(queue().wait(requests[0], timeout).error, Errc::timed_out);
    EXPECT_EQ(queue().wait_all(requests, {}, timeout).error, Errc::timed_out);
    EXPECT_FALSE(queue().wait_until([&] { return requests[0].done(); }, timeout));
    const Finished none = queue().wait_any(pending, timeout);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 4 * timeout);
    EXPECT_EQ(none.index, 1);
    EXPECT_EQ(none.status.error, Errc::timed_out);
    EXPECT_TRUE(requests[0] && requests[1]);
  }
  barrier();
  send_empty(next(), Tag{1});
  EXPECT_OK(queue().recv(me(), Tag{2}, {}));
  EXPECT_OK(queue().wait_all(requests, {}, forever - 1ns));
}

TEST_F(Waiting, WaitAnyReportsTheOneThatFinished) {
  std::array<Request, 5> receives;
  for (const std::size_t i : {0, 2, 4}) receives[i] = queue().irecv(previous(), Tag{i}, {});
  for (const std::size_t i : {2, 4, 0}) {
    barrier();
    send_empty(next(), Tag{i});
    const Finished finished = queue().wait_any(receives);
    EXPECT_EQ(finished.index, i);
    EXPECT_EQ(finished.status.tag, Tag{i});
    EXPECT_FALSE(receives[i]);
  }
  EXPECT_EQ(queue().wait_any(receives).index, receives.size());
}

TEST_F(Waiting, WaitAllReportsEachStatusAndTheFirstFailure) {
  Payload out{8, 1};
  Payload in{8};
  std::array requests{queue().irecv(previous(), Tag{1}, in.room()), Request{},
                      queue().irecv(previous(), Tag{2}, {}), queue().isend(-7, Tag{3}, {})};
  for (const Tag tag : {Tag{2}, Tag{1}}) EXPECT_OK(queue().send(next(), tag, out.data()));
  std::array<Status, 4> statuses;
  EXPECT_EQ(queue().wait_all(requests, statuses).error, Errc::truncated);
  EXPECT_EQ(statuses[0].length, 8);
  EXPECT_EQ(statuses[2].error, Errc::truncated);
  EXPECT_EQ(statuses[3].error, Errc::bad_rank);
  for (const Request& request : requests) EXPECT_FALSE(request);
}

TEST_F(Waiting, ASleeperIsWokenByAMessageAndByAMatch) {
  for (const std::size_t size : {0UL, large}) {
    Payload payload{size, 1};
    for (const Rank late : {0, 1}) {
      if (me() == late) std::this_thread::sleep_for(30ms);
      if (me() > 1) continue;
      EXPECT_OK(me() == 0 ? queue().ssend(1, Tag{1}, payload.data())
                          : queue().recv(0, Tag{1}, payload.room()));
    }
  }
}

TEST_F(Waiting, DroppedRequestsFinishUnobserved) {
  Payload out{large, 1};
  Payload in{large};
  (void)queue().isend(next(), Tag{1}, out.data());
  EXPECT_OK(queue().recv(previous(), Tag{1}, in.room()));
  EXPECT_TRUE(in.holds(1));
  (void)queue().irecv(previous(), Tag{2}, {});
  EXPECT_OK(queue().ssend(next(), Tag{2}, {}));
  barrier();
}

TEST_F(Callbacks, RunOnceAndNeverFromTheCallThatSetsThem) {
  for (const std::size_t size : {0UL, 5000UL, large}) {
    Payload out{size, 1};
    Payload in{size};
    int calls = 0;
    Request receive = queue().irecv(previous(), Tag{1}, in.room());
    queue().on_completion(queue().isend(next(), Tag{1}, out.data()), [&](const Status& status) {
      EXPECT_OK(status);
      ++calls;
    });
    queue().on_completion(std::move(receive), [&](const Status& status) {
      EXPECT_EQ(status.source, previous());
      EXPECT_TRUE(in.holds(1, status.length));
      ++calls;
    });
    EXPECT_EQ(calls, 0);
    EXPECT_TRUE(queue().wait_until([&] { return calls >= 2; }));
    barrier();
    EXPECT_EQ(calls, 2);
  }
}

TEST_F(Callbacks, MayPostAndWait) {
  const std::size_t laps = scaled(200);
  std::size_t lap = 0;
  Callback relay = [&](const Status& status) {
    EXPECT_EQ(status.tag, Tag{lap});
    const bool more = ++lap < laps;
    if (more) queue().on_completion(queue().irecv(previous(), any_tag(), {}), relay);
    if (me() != 0 || more) send_empty(next(), Tag{me() == 0 ? lap : lap - 1});
  };
  queue().on_completion(queue().irecv(previous(), any_tag(), {}), relay);
  if (me() == 0) send_empty(next(), Tag{0});
  EXPECT_TRUE(queue().wait_until([&] { return lap == laps; }));
}

TEST_F(Callbacks, HearOfFailures) {
  std::vector<Errc> heard;
  const auto note = [&](const Status& status) { heard.push_back(status.error); };
  Request receive = queue().irecv(previous(), Tag{1}, {});
  queue().cancel(receive);
  queue().on_completion(std::move(receive), note);
  while (heard.empty()) queue().progress();
  queue().on_completion(queue().isend(ranks(), Tag{1}, {}), note);
  while (heard.size() < 2) queue().progress();
  EXPECT_EQ(heard, (std::vector{Errc::cancelled, Errc::bad_rank}));
}

TEST_F(Misuse, ABadRankIsNamed) {
  for (const Rank rank : {ranks(), 12345, -2}) {
    Request send = queue().issend(rank, Tag{}, {});
    Request receive = queue().irecv(rank, Tag{}, {});
    for (const Status& status :
         {queue().send(rank, Tag{}, {}), queue().recv(rank, Tag{}, {}), queue().wait(send),
          queue().wait(receive), queue().probe(rank, Tag{}), queue().mprobe(rank, Tag{}).status(),
          queue().iprobe(rank, Tag{}).value()}) {
      EXPECT_EQ(status.error, Errc::bad_rank);
      EXPECT_PRED_FORMAT2(testing::IsSubstring, std::to_string(rank), queue().explain(status));
    }
    EXPECT_FALSE(queue().try_send(rank, Tag{}, {}));
  }
  EXPECT_EQ(queue().send(any_source, Tag{}, {}).error, Errc::bad_rank);
}

TEST_F(Misuse, EmptyHandlesAndMismatchedArraysAreRefused) {
  std::array<Request, 2> empty;
  std::array<Status, 1> too_few;
  queue().cancel(empty[0]);
  EXPECT_EQ(queue().wait(empty[0]).error, Errc::bad_argument);
  EXPECT_EQ(queue().test(empty[0]).value().error, Errc::bad_argument);
  EXPECT_EQ(queue().mrecv(Message{}, {}).error, Errc::bad_argument);
  EXPECT_EQ(queue().wait_all(empty, too_few).error, Errc::bad_argument);
  EXPECT_OK(queue().wait_all(empty));
}

class Threads : public JobTest {
 protected:
  static constexpr std::size_t threads = 4;

  void SetUp() override {
    if (!thread_safe()) GTEST_SKIP() << "needs --thread-safe";
    JobTest::SetUp();
  }

  static void in_parallel(const std::function<void(std::size_t)>& work) {
    std::array<std::jthread, threads> running;
    for (std::size_t i = 0; i < threads; ++i) running[i] = std::jthread{work, i};
  }
};

TEST_F(Threads, EachKeepsItsOwnConversation) {
  in_parallel([](std::size_t thread) {
    // Sizes are the tags, and no two threads share one.
    for (std::size_t i = 0; i < scaled(150); ++i) {
      pass_around_ring((i % 10 == 9 ? 40'000 + i : i * 9) * threads + thread);
    }
  });
}

TEST_F(Threads, MatchedProbesGiveEachMessageToOneOfThem) {
  const std::size_t each = scaled(100);
  std::vector<std::atomic<int>> seen(each * threads);
  in_parallel([&](std::size_t thread) {
    for (std::size_t i = thread * each; i < (thread + 1) * each; ++i) {
      Payload out{i * 50, i};
      Request send = queue().isend(next(), Tag{i}, out.data());
      Message message = queue().mprobe(any_source, any_tag());
      const auto number = static_cast<std::size_t>(message.status().tag);
      Payload in{message.status().length};
      EXPECT_OK(queue().mrecv(std::move(message), in.room()));
      EXPECT_TRUE(in.holds(number, number * 50));
      ++seen.at(number);
      EXPECT_OK(queue().wait(send));
    }
  });
  for (const auto& times : seen) EXPECT_EQ(times, 1);
}

TEST_F(Threads, OneWakesAnotherBySendingToItselfOrCancelling) {
  Request doomed = queue().irecv(me(), Tag{9}, {});
  in_parallel([&](std::size_t thread) {
    if (thread == 0) {
      std::this_thread::sleep_for(30ms);
      queue().cancel(doomed);
      std::this_thread::sleep_for(30ms);
      for (std::size_t other = 2; other < threads; ++other) send_empty(me(), Tag{other});
    } else if (thread == 1) {
      EXPECT_TRUE(queue().wait_until([&] { return doomed.done(); }));
    } else {
      EXPECT_OK(queue().recv(me(), Tag{thread}, {}));
    }
  });
  EXPECT_EQ(queue().wait(doomed).error, Errc::cancelled);
}

}  // namespace
}  // namespace tagwire::test
