// Conformance: seeded random programs give the results of a two-list matcher.
//
// Every rank draws the same program and runs the same model. One rank receives, and hand-shakes in
// the control context fix the order in which envelopes reach it; payloads move as they please.
#include <algorithm>
#include <deque>
#include <list>
#include <random>
#include <tuple>

#include "harness.hpp"
#include "payload.hpp"

namespace tagwire::test {
namespace {

struct Send {
  std::size_t number;
  Rank source;
  Label label;
  std::size_t size;
  bool cancelled = false;
  std::unique_ptr<Payload> payload = {};
  Request request = {};
};

struct Receive {
  Rank source;
  Pattern pattern;
  std::size_t capacity;
  const Send* match = nullptr;
  std::unique_ptr<Payload> payload = {};
  Request request = {};

  [[nodiscard]] bool accepts(const Send& send) const {
    const auto differing =
        static_cast<std::uint64_t>(pattern.tag) ^ static_cast<std::uint64_t>(send.label.tag);
    return (source == any_source || source == send.source) &&
           pattern.context == send.label.context && (differing & ~pattern.ignore) == 0;
  }
};

void expect_describes(const Status& status, const Send& send, std::size_t length) {
  EXPECT_EQ(std::tuple(status.source, status.tag, status.length),
            std::tuple(send.source, send.label.tag, length))
      << "message " << send.number;
}

class Program {
 public:
  explicit Program(std::uint64_t seed) : random_(seed), receiver_(seed % ranks()) {}

  void run(std::size_t steps) {
    // Phases that favour one side make each list long in turn.
    for (std::size_t step = 0; step < steps; ++step) {
      const bool mostly_sends = step * 4 / steps % 3 == 0;
      const std::size_t choice = below(100);
      if (choice < (mostly_sends ? 50 : 8)) {
        send_burst();
      } else if (choice < 76) {
        post(random_receive());
      } else if (choice < 84) {
        probe();
      } else if (choice < 90) {
        matched_probe();
      } else if (choice < 95) {
        cancel_receive();
      } else {
        cancel_send();
      }
    }
    while (!posted_.empty()) cancel_receive();
    while (!unexpected_.empty()) {
      post({any_source, any_tag(unexpected_.front()->label.context), unexpected_.front()->size});
    }
    check_outcomes();
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  [[nodiscard]] bool receiving() const { return me() == receiver_; }
  Layout random_layout() { return below(2) == 0 ? Layout::contiguous : Layout(below(3)); }
  Label random_label() { return {Tag{below(4) | below(3) << 62}, Context{below(2)}}; }

  std::size_t random_size() {
    if (below(30) == 0) return large + below(scaled(large));
    const std::size_t power = std::size_t{1} << below(18);
    return below(2) == 0 ? power + 1 - below(3) : below(power);
  }

  Receive random_receive() {
    constexpr std::array<std::uint64_t, 6> masks{0, 0, 1, 3, 3ULL << 62, ~0ULL};
    const Rank source = below(3) == 0 ? any_source : static_cast<Rank>(below(ranks()));
    const Label label = random_label();
    const Pattern pattern{label.tag, label.context, masks[below(masks.size())]};
    return {source, pattern, below(2) == 0 ? random_size() : below(8) == 0 ? mib : 140'000};
  }

  /// Lets `sender` act while the receiver does nothing but wait for the effects.
  template <class Action>
  void take_turn(Rank sender, const Action& action) {
    if (receiving()) notify(sender);
    if (me() == sender) await(receiver_);
    action();
    if (me() == sender) notify(receiver_);
    if (receiving()) await(sender);
  }

  void send_burst() {
    const Rank source = below(ranks());
    take_turn(source, [&] {
      for (std::size_t left = 1 + below(4); left > 0; --left) send_one(source);
    });
  }

  void send_one(Rank source) {
    Send& send = sends_.emplace_back(Send{sends_.size(), source, random_label(), random_size()});
    const Layout layout = random_layout();
    const auto start = below(4) == 0 ? &Queue::issend : &Queue::isend;
    if (me() == source) {
      send.payload = std::make_unique<Payload>(send.size, send.number, layout);
      send.request = (queue().*start)(receiver_, send.label, send.payload->data());
    }
    const auto taker = std::find_if(posted_.begin(), posted_.end(),
                                    [&](const Receive* it) { return it->accepts(send); });
    if (taker == posted_.end()) return unexpected_.push_back(&send);
    (*taker)->match = &send;
    posted_.erase(taker);
  }

  [[nodiscard]] Send* first_unexpected(const Receive& receive) const {
    for (Send* send : unexpected_) {
      if (receive.accepts(*send)) return send;
    }
    return nullptr;
  }

  /// Enters a receive in the model and gives it room.
  Receive& enter(Receive wanted) {
    Receive& receive = receives_.emplace_back(std::move(wanted));
    const Layout layout = random_layout();
    if (receiving()) receive.payload = std::make_unique<Payload>(receive.capacity, layout);
    if (Send* match = first_unexpected(receive)) {
      receive.match = match;
      unexpected_.remove(match);
    } else {
      posted_.push_back(&receive);
    }
    return receive;
  }

  void post(Receive wanted) {
    Receive& it = enter(std::move(wanted));
    if (receiving()) it.request = queue().irecv(it.source, it.pattern, it.payload->room());
  }

  void probe() {
    const Receive wanted = random_receive();
    if (!receiving()) return;
    const Send* expected = first_unexpected(wanted);
    const auto found = queue().iprobe(wanted.source, wanted.pattern);
    ASSERT_EQ(found.has_value(), expected != nullptr);
    if (found) expect_describes(*found, *expected, expected->size);
  }

  void matched_probe() {
    Receive wanted = random_receive();
    const Send* expected = first_unexpected(wanted);
    std::optional<Message> found;
    if (receiving()) found = queue().improbe(wanted.source, wanted.pattern);
    ASSERT_EQ(found.has_value(), receiving() && expected != nullptr);
    if (expected == nullptr) return;
    Receive& receive = enter(std::move(wanted));
    if (!found) return;
    expect_describes(found->status(), *expected, expected->size);
    receive.request = queue().imrecv(std::move(*found), receive.payload->room());
  }

  /// Picks among all receives, so that some cancels come too late.
  void cancel_receive() {
    if (receives_.empty()) return;
    Receive& receive =
        !posted_.empty() && below(2) == 0 ? *posted_.front() : receives_[below(receives_.size())];
    posted_.remove(&receive);
    if (receiving()) queue().cancel(receive.request);
  }

  void cancel_send() {
    const auto found = std::find_if(unexpected_.begin(), unexpected_.end(),
                                    [](const Send* it) { return it->size >= large; });
    if (found == unexpected_.end()) return;
    Send& send = **found;
    unexpected_.erase(found);
    send.cancelled = true;
    take_turn(send.source, [&] {
      if (me() != send.source) return;
      queue().cancel(send.request);
      queue().wait_until([&] { return send.request.done(); });
    });
  }

  void check_outcomes() {
    for (Send& send : sends_) {
      if (me() != send.source) continue;
      EXPECT_EQ(queue().wait(send.request).error, send.cancelled ? Errc::cancelled : Errc::ok);
    }
    if (!receiving()) return;
    for (Receive& receive : receives_) {
      const Status status = queue().wait(receive.request);
      if (const Send* send = receive.match) {
        EXPECT_EQ(status.error, send->size > receive.capacity ? Errc::truncated : Errc::ok);
        expect_describes(status, *send, std::min(send->size, receive.capacity));
        EXPECT_TRUE(receive.payload->holds(send->number, status.length));
      } else {
        EXPECT_EQ(status.error, Errc::cancelled);
        EXPECT_TRUE(receive.payload->untouched());
      }
    }
  }

  std::mt19937_64 random_;
  Rank receiver_;
  std::deque<Send> sends_;
  std::deque<Receive> receives_;
  std::list<Receive*> posted_;
  std::list<Send*> unexpected_;
};

using RandomPrograms = JobTest;

// --gtest_random_seed=N draws other programs, the first of them from seed N.
TEST_F(RandomPrograms, AgreeWithTheTwoListMatcher) {
  const std::uint64_t first = GTEST_FLAG_GET(random_seed);
  for (std::uint64_t seed = first; seed < first + scaled(6); ++seed) {
    SCOPED_TRACE(testing::Message() << "--gtest_random_seed=" << seed);
    Program{seed}.run(400);
    barrier();
  }
}

}  // namespace
}  // namespace tagwire::test
