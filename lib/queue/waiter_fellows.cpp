// How the queues of one process make progress for those that no thread is driving.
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
  for (Waiter* waiter : waiters) {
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

bool Waiter::stand_in(Instant now) {
  Instant due = next_visit_.load(std::memory_order_relaxed);
  if (now < due || !next_visit_.compare_exchange_strong(due, now + visit_interval)) return false;
  const bool attended = !lock_.last_held_by_caller() && lock_.was_used() &&
                        now < last_service_.load(std::memory_order_relaxed) + longest_neglect;
  if (attended || has_sleeper() || !lock_.try_lock()) return false;
  bool happened = false;
  if (service_is_due()) {
    happened = engine_.service();
    happened |= overseer_ != nullptr && overseer_->pass_on_news();
  }
  happened |= step();
  lock_.unlock();
  lock_.was_used();  // Or the next visitor would take us for its thread.
  if (happened) next_visit_.store(now, std::memory_order_relaxed);
  return happened;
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
