// How the queues of one process make progress for those that no thread is driving.
#include <sys/eventfd.h>

#include <algorithm>

#include "lib/queue/waiter.hpp"

namespace tagwire {
namespace {

using namespace std::chrono_literals;

/// A visit costs a queue's own thread a cache miss.
constexpr Duration visit_interval = 10us;
/// A thread may keep taking the lock, to send say, and yet never poll.
constexpr Duration longest_neglect = 20ms;

}  // namespace

void Waiter::make_fellows(const std::vector<Waiter*>& waiters) {
  std::uint64_t first_activity = 0;
  for (int index = 0; Waiter * waiter : waiters) {
    waiter->own_bit_ = std::uint64_t{1} << index++;
    waiter->fellows_ = waiters;
    std::erase(waiter->fellows_, waiter);
    // The overseer must tell a wait on one from a wait on another.
    waiter->activity_ = std::exchange(first_activity, first_activity + (std::uint64_t{1} << 56));
  }
}

Duration Waiter::longest_nap(Duration idle) { return std::clamp<Duration>(idle / 8, 1ms, 20ms); }

bool Waiter::visit_fellows(Instant now) {
  bool happened = false;
  if (fellows_.empty()) return happened;
  unlocked([&] {
    for (Waiter* fellow : fellows_) happened |= fellow->stand_in(now);
  });
  activity_ += happened ? 1 : 0;
  return happened;
}

template <class Work>
bool Waiter::if_vacant(const Work& work) {
  if (has_sleeper() || !lock_.try_lock()) return false;
  const bool result = !has_sleeper() && work();
  lock_.unlock();
  lock_.was_used();  // Or the next visitor would take us for its thread.
  return result;
}

bool Waiter::stand_in(Instant now) {
  Instant due = next_visit_.load(std::memory_order_relaxed);
  if (now < due || !next_visit_.compare_exchange_strong(due, now + visit_interval)) return false;
  const bool attended = !lock_.last_held_by_caller() && lock_.was_used() &&
                        now < last_service_.load(std::memory_order_relaxed) + longest_neglect;
  const bool happened = !attended && if_vacant([&] {
    bool serviced = false;
    if (service_is_due()) {
      serviced = engine_.service();
      serviced |= overseer_ != nullptr && overseer_->pass_on_news();
    }
    return step() || serviced;
  });
  if (happened) next_visit_.store(now, std::memory_order_relaxed);
  return happened;
}

// A visit comes just before each sleep, so a fellow that we held last has no thread of its own.
bool Waiter::sleep_with_fellows(Duration longest) {
  bool happened = false;
  std::uint64_t watching = 0;
  for (Waiter* fellow : fellows_) {
    happened |= fellow->lock_.last_held_by_caller() && fellow->if_vacant([&] {
      longest = std::min(longest, fellow->arm());
      if (fellow->step()) return true;
      fellow->begin_sleep(watched_, longest);
      watching |= fellow->own_bit_;
      return false;
    });
  }
  const timespec limit = to_timespec(longest);
  if (!happened) ppoll(watched_.data(), watched_.size(), &limit, nullptr);
  for (Waiter* fellow : fellows_) {
    happened |= (watching & fellow->own_bit_) != 0 && fellow->if_vacant([&] {
      const bool serviced = fellow->engine_.service();
      return fellow->step() || serviced;
    });
  }
  return happened;
}

// A fellow reads the bits without a fence, and may miss one that is just being set. The nap ends
// that.
void Waiter::listen_to_fellows() {
  for (Waiter* fellow : fellows_) fellow->listeners_ |= own_bit_;
}

void Waiter::wake_listeners() {
  if (has_sleeper()) kick();
  const std::uint64_t listeners = listeners_.fetch_and(own_bit_);
  for (const Waiter* fellow : fellows_) {
    if ((listeners & fellow->own_bit_) != 0) eventfd_write(fellow->kick_.get(), 1);
  }
}

bool Waiter::fellows_at_rest() {
  const bool at_rest = std::ranges::all_of(fellows_, [](Waiter* fellow) {
    const Turn turn{*fellow};
    Engine& engine = fellow->engine_;
    return !engine.catch_up() && engine.at_rest() && !engine.has_strangers() &&
           !engine.operations().callbacks_due();
  });
  activity_ += at_rest ? 0 : 1;
  return at_rest;
}

}  // namespace tagwire
