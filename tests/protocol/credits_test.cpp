// Credit between one receiver and its senders, all of them engines, a round trip at a time.
#include <gtest/gtest.h>

#include <random>

#include "tests/protocol/scripted_peer.hpp"

namespace tagwire::protocol {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

/// Rank 0 of a job of `size`, and the first few others.
class Star {
 public:
  struct Spoke {
    Spoke(Rank rank, const Star& star)
        : engine({{key, rank}, star.size_, star.settings_, nullptr}) {}

    ScriptedLink inward;
    ScriptedLink outward;
    Engine engine;
    const Peer* hub = nullptr;  ///< Once it has sent.
    Send* waiting = nullptr;
    int sent = 0;
  };

  Star(Rank size, int senders, std::vector<std::string_view> settings = {})
      : size_(size),
        settings_(Settings::from(settings)),
        hub_({{key, 0}, size, settings_, nullptr}) {
    for (Rank rank = 1; rank <= senders; ++rank) {
      Spoke& spoke = spokes.emplace_back(rank, *this);
      spoke.inward.limits = {.max_payload = message_.size(), .eager_limit = message_.size()};
      sink_of(hub_).accept({key, rank}, spoke.outward);
      sink_of(spoke.engine).accept({key, 0}, spoke.inward);
    }
  }

  /// Until one has to wait. Returns how many went.
  int send(Spoke& spoke, int most = INT32_MAX, std::size_t length = 16 << 10) {
    const int before = spoke.sent;
    for (spoke.engine.progress(); spoke.sent - before < most; ++spoke.sent) {
      if (spoke.waiting == nullptr)
        spoke.waiting = &spoke.engine.send(0, Tag{1}, std::span{message_}.first(length), false);
      spoke.hub = spoke.waiting->peer;
      if (!spoke.waiting->done) break;
      EXPECT_EQ(spoke.waiting->status.error, Errc::ok);
      spoke.engine.operations().release(*std::exchange(spoke.waiting, nullptr));
    }
    return spoke.sent - before;
  }
  void carry_in(Spoke& spoke, std::size_t most = SIZE_MAX) {
    carry(spoke.inward, hub_, spoke.outward, most);
  }
  static void carry_out(Spoke& spoke, std::size_t most = SIZE_MAX) {
    carry(spoke.outward, spoke.engine, spoke.inward, most);
  }
  /// All that have arrived, which must be eager. They are truncated, to save time.
  void receive() {
    while (hub_.probe({any_source, Tag{1}}, nullptr))
      hub_.operations().release(hub_.receive({any_source, Tag{1}}, {}));
  }

  /// In which the senders from `first` to before `end` stream. Returns the least that one has sent.
  int round_trip(int first, int end, int most = INT32_MAX) {
    int least = INT32_MAX;
    for (int i = first; i < end; ++i) least = std::min(least, send(spokes[i], most));
    for (Spoke& spoke : spokes) carry_in(spoke);
    if (receives) receive();
    for (Spoke& spoke : spokes) carry_out(spoke);
    return least;
  }

  /// What all other ranks of the job could send unasked, and the bound on that.
  void expect_bounded_credit() const {
    const std::int64_t first = first_credit();
    std::int64_t total = first * (size_ - std::ssize(spokes));
    for (const Spoke& spoke : spokes)
      total += spoke.hub != nullptr ? std::max<std::int64_t>(spoke.hub->credit, 0) : first;
    EXPECT_LE(total, std::max(16 * mebibyte, std::int64_t{size_} * 16 << 10));
  }

  [[nodiscard]] std::uint64_t count(Count which) { return hub_.counters()[which]; }
  Engine& hub() { return hub_; }

  std::deque<Spoke> spokes;
  bool receives = true;

 private:
  static constexpr std::uint64_t key = 99;

  static Sink& sink_of(Engine& engine) { return engine.transport_context().sink; }
  static void carry(ScriptedLink& from, Engine& to, ScriptedLink& its_link, std::size_t most) {
    for (; most > 0 && !from.posted.empty(); --most) {
      const ScriptedLink::Posted message = std::move(from.posted.front());
      from.posted.pop_front();
      sink_of(to).deliver(its_link, message.header, message.payload);
      ASSERT_TRUE(its_link.connected);
    }
  }
  [[nodiscard]] std::int64_t first_credit() const {
    Protocols fresh{settings_, nullptr, {}};
    Peer peer{1};
    fresh.credits.open(peer, size_);
    return peer.credit;
  }

  const std::vector<std::byte> message_ = std::vector<std::byte>(16 << 10);
  Rank size_;
  Settings settings_;
  Engine hub_;
};

/// The messages that each of six neighbours gets through in four round trips, after the first four.
int stencil_rate(Star& star, int first = 0) {
  int messages = 0;
  for (int round = 0; round < 8; ++round) {
    const int least = star.round_trip(first, first + 6);
    if (round >= 4) messages += least;
    star.expect_bounded_credit();
  }
  return messages;
}

TEST(Loans, AStencilStreamsInAnyJobAsItDoesAmongEight) {
  Star eight{8, 6};
  const int among_eight = stencil_rate(eight);
  EXPECT_GT(among_eight, 250);
  for (const Rank size : {64, 1024, 100'000}) {
    Star star{size, 6};
    // A smaller job may overdraw by less, and half of that is promised to ranks that never send.
    EXPECT_GE(stencil_rate(star), among_eight * (size > 2048 ? 0.95 : 0.5)) << size;
    EXPECT_EQ(star.count(Count::credit_recalls), 0U);
  }
}

TEST(Loans, AreTakenBackFromPeersThatFallIdle) {
  Star star{100'000, 16};
  for (int round = 0; round < 6; ++round) star.round_trip(0, 10);
  for (int round = 0; round < 30; ++round) star.round_trip(10, 16, 64);
  EXPECT_EQ(star.count(Count::credit_recalls), 10U);
  EXPECT_LE(star.spokes[0].hub->credit, 16 << 10);
  EXPECT_GT(stencil_rate(star, 10), 250);
}

TEST(Loans, APeerThatDoesNotRepayHoldsUpNobody) {
  Star star{100'000, 12};
  for (int round = 0; round < 6; ++round) star.round_trip(0, 11);
  for (int i = 0; i < 11; ++i) star.spokes[i].inward.full = true;
  for (int round = 0; round < 200; ++round) ASSERT_GT(star.round_trip(11, 12, 64) + round % 2, 0);
  EXPECT_GT(star.count(Count::credit_recalls), 0U);
  EXPECT_LE(star.count(Count::credit_recalls), 11U);
}

TEST(Loans, EndWithTheirPeers) {
  Star star{100'000, 18};
  for (int round = 0; round < 6; ++round) star.round_trip(0, 12);
  for (Rank rank = 1; rank <= 6; ++rank) star.hub().on_death(rank);
  for (int i = 6; i < 12; ++i)
    star.spokes[i].inward.posted.push_back({header_of(Kind::goodbye), {}});
  for (int round = 0; round < 5; ++round) star.round_trip(12, 18);
  EXPECT_GT(star.spokes[17].hub->credit, mebibyte);
  EXPECT_EQ(star.count(Count::credit_recalls), 0U);
}

TEST(Loans, WhenAllSendToOneEachGoesOnAndTheBudgetHolds) {
  constexpr int senders = 400;
  Star star{1024, senders};
  for (int round = 0; round < 5; ++round) {
    EXPECT_GT(star.round_trip(0, senders), 0);
    star.expect_bounded_credit();
  }
  const auto total_sent = [&] {
    std::int64_t total = 0;
    for (const Star::Spoke& spoke : star.spokes) total += spoke.sent;
    return total;
  };
  const std::int64_t received = total_sent();
  star.receives = false;
  for (int round = 0; round < 12; ++round) star.round_trip(0, senders);
  const std::int64_t held = (total_sent() - received) * Credits::cost(16 << 10);
  EXPECT_GT(held, 64 * mebibyte);
  // A sender's last message may be larger than its credit.
  EXPECT_LE(held, (64 + 16) * mebibyte + senders * Credits::cost(16 << 10));
  for (const Star::Spoke& spoke : star.spokes) EXPECT_TRUE(spoke.hub->budget_full);
}

TEST(Loans, AnyOrderOfEventsKeepsTheBoundAndLeavesEachSenderCredit) {
  const char* wanted = std::getenv("TW_SEEDS");
  for (int seed = 0; seed < (wanted != nullptr ? std::atoi(wanted) : 3); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    // Little to lend, so that recalls are frequent and cross other messages.
    Star star{24, 12, {"TAGWIRE_UNEXPECTED_BUDGET=6M"}};
    for (int step = 0; step < 30'000; ++step) {
      Star::Spoke& spoke =
          star.spokes[(step / 1500 + random() % (random() % 50 == 0 ? 12 : 3)) % 12];
      spoke.inward.full = spoke.waiting == nullptr && random() % 16 == 0;
      star.send(spoke, static_cast<int>(random() % 4), 8192 + random() % 8192);
      star.carry_in(star.spokes[random() % 12], random() % 16);
      star.receive();
      Star::carry_out(star.spokes[random() % 12], random() % 4);
      if (step % 64 == 0) star.expect_bounded_credit();
    }
    EXPECT_GT(star.count(Count::credit_recalls), 5U);
    for (Star::Spoke& spoke : star.spokes) spoke.inward.full = false;
    for (int round = 0; round < 3; ++round) star.round_trip(0, 12, 0);
    EXPECT_GT(star.round_trip(0, 12, 1), 0);
  }
}

}  // namespace
}  // namespace tagwire::protocol
