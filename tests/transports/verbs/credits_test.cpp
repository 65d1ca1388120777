// Both ends of rc's flow control, under random schedules.
#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <random>

#include "transports/verbs/rc_credits.hpp"

namespace tagwire::verbs::rc {
namespace {

/// A message takes a receive as soon as it is sent, which is the worst case.
struct CreditEnd {
  enum class Kind : std::uint8_t { message, notice, credit };
  struct Arrival {
    Kind kind;
    std::uint32_t limit;
  };

  CreditEnd(std::uint32_t window, std::uint64_t first, int count)
      : credits(window, first), posted(static_cast<int>(window) + 1), to_send(count) {}

  void take(Kind kind, std::uint32_t limit) {
    overrun |= --posted < 0;
    arrivals.push_back({kind, limit});
  }
  void send(CreditEnd& peer, Kind kind) {
    if (to_send == 0 || !credits.may_send()) return;
    --to_send;
    credits.on_sent();
    peer.take(kind, kind == Kind::message ? credits.tell() : 0);
  }
  void send_credit(CreditEnd& peer) {
    if (credits.owes_message()) peer.take(Kind::credit, credits.tell_alone());
  }
  void poll() {
    if (arrivals.empty()) return;
    const Arrival arrival = arrivals.front();
    arrivals.pop_front();
    ++spent;
    if (arrival.kind != Kind::credit) credits.on_received();
    if (arrival.kind == Kind::credit || credits.batch_is_full()) {
      posted += std::exchange(spent, 0);
      credits.on_reposted();
    }
    if (arrival.kind != Kind::notice) credits.raise_limit(arrival.limit);
  }
  [[nodiscard]] bool can_act() const {
    return !arrivals.empty() || credits.owes_message() || (to_send > 0 && credits.may_send());
  }

  Credits credits;
  int posted;
  int to_send;
  int spent = 0;
  bool overrun = false;
  std::deque<Arrival> arrivals;
};

TEST(RcCredits, NoMessageLacksAReceiveAndAllAreSent) {
  constexpr std::array<std::uint32_t, 4> windows{2, 3, 8, 64};
  constexpr std::uint64_t first = (std::uint64_t{1} << 32) - 100;
  for (unsigned seed = 0; seed < 160; ++seed) {
    std::mt19937 random{seed};
    const std::array sizes{windows[seed % 4], windows[seed / 4 % 4]};
    std::array ends{CreditEnd{sizes[0], first, 300},
                    CreditEnd{sizes[1], first, seed / 16 % 2 == 0 ? 300 : 0}};
    for (const int i : {0, 1}) ends[i].credits.raise_limit(ends[1 - i].credits.tell());
    while (ends[0].can_act() || ends[1].can_act()) {
      const auto who = random() % 2;
      const auto action = random() % 4;
      for (auto run = random() % (random() % 8 == 0 ? 80 : 3); run > 0; --run) {
        if (action < 2) ends[who].send(ends[1 - who], static_cast<CreditEnd::Kind>(action));
        if (action == 2) ends[who].poll();
        if (action == 3) ends[who].send_credit(ends[1 - who]);
      }
    }
    ASSERT_FALSE(ends[0].overrun || ends[1].overrun) << seed;
    ASSERT_EQ(ends[0].to_send + ends[1].to_send, 0) << seed;
  }
}

}  // namespace
}  // namespace tagwire::verbs::rc
