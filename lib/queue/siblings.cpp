#include "lib/queue/siblings.hpp"

#include <algorithm>

#include "lib/queue/waiter.hpp"

namespace tagwire {
namespace {

using namespace std::chrono_literals;

/// Each time costs a queue's own thread a cache miss.
constexpr Duration sibling_interval = 10us;
/// A thread may keep taking the lock, to send say, and yet never poll.
constexpr Duration longest_neglect = 20ms;

}  // namespace

void Siblings::set(const std::vector<Waiter*>& all, int index) {
  others_ = all;
  others_.erase(others_.begin() + index);
  own_bit_ = std::uint64_t{1} << index;
}

bool Siblings::progress(Instant now) {
  bool happened = false;
  for (Waiter* sibling : others_) happened |= progress_sibling(*sibling, now);
  return happened;
}

bool Siblings::progress_sibling(Waiter& sibling, Instant now) {
  std::atomic<Instant>& next = sibling.siblings_.next_progress_;
  Instant due = next.load(std::memory_order_relaxed);
  if (now < due || !next.compare_exchange_strong(due, now + sibling_interval)) return false;
  if (sibling.lock.was_used_by_another() &&
      now < sibling.last_service_.load(std::memory_order_relaxed) + longest_neglect) {
    return false;
  }
  const bool happened = sibling.lock.if_vacant([&] {
    bool serviced = false;
    if (sibling.service_is_due()) {
      serviced = sibling.engine_.service();
      serviced |= sibling.reports_.pass_on_news();
    }
    return sibling.step() || serviced;
  });
  if (happened) next.store(now, std::memory_order_relaxed);
  return happened;
}

// progress() comes just before each sleep, so a sibling that we held last has no thread of its own.
bool Siblings::sleep(std::vector<pollfd>& watched, Duration longest) {
  bool happened = false;
  std::uint64_t watching = 0;
  for (Waiter* sibling : others_) {
    happened |= sibling->lock.last_held_by_caller() && sibling->lock.if_vacant([&] {
      longest = std::min(longest, sibling->arm());
      if (sibling->step()) return true;
      sibling->begin_sleep(watched, longest);
      watching |= sibling->siblings_.own_bit_;
      return false;
    });
  }
  const timespec limit = to_timespec(longest);
  if (!happened) ppoll(watched.data(), watched.size(), &limit, nullptr);
  for (Waiter* sibling : others_) {
    happened |= (watching & sibling->siblings_.own_bit_) != 0 && sibling->lock.if_vacant([&] {
      const bool serviced = sibling->engine_.service();
      return sibling->step() || serviced;
    });
  }
  return happened;
}

bool Siblings::at_rest() {
  return std::ranges::all_of(others_, [](Waiter* sibling) {
    const QueueLock::Scope lock{sibling->lock};
    Engine& engine = sibling->engine_;
    return !engine.catch_up() && engine.at_rest() && !engine.operations().callbacks_due();
  });
}

// A sibling reads the bits without a fence, and may miss one that is just being set. The end of the
// nap makes up for that.
void Siblings::listen() {
  for (Waiter* sibling : others_) sibling->siblings_.listeners_ |= own_bit_;
}

void Siblings::wake_listeners() {
  const std::uint64_t listeners = listeners_.exchange(0);
  for (const Waiter* sibling : others_) {
    if ((listeners & sibling->siblings_.own_bit_) != 0) sibling->lock.kick_from_outside();
  }
}

}  // namespace tagwire
