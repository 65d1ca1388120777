#include "lib/queue/waiter.hpp"

#include <sched.h>

#include <algorithm>

namespace tagwire {

bool Waiter::run_callbacks() try {
  // A callback that keeps making itself due again must not keep its caller here.
  auto& operations = engine_.operations();
  for (int budget = 1024; budget > 0 && operations.callbacks_due(); --budget) {
    protocol::Continuation next = operations.next_due();
    lock.unlocked([&] { std::exchange(next.callback, nullptr)(next.status); });
  }
  return true;
} catch (const std::bad_alloc&) {
  abort_for_lack_of_memory();
}

bool Waiter::service_is_due() {
  const Instant now = coarse_now();
  if (now == last_service_.load(std::memory_order_relaxed)) return false;
  last_service_.store(now, std::memory_order_relaxed);
  if (lock.has_sleeper()) lock.kick();
  return true;
}

bool Waiter::service(const Goal* goal) {
  const bool happened = engine_.service();
  progress_thread.review();
  return reports_.while_busy(last_service_.load(std::memory_order_relaxed), goal) || happened;
}

bool Waiter::progress_siblings(Instant now) {
  bool happened = false;
  if (!siblings_.empty()) lock.unlocked([&] { happened = siblings_.progress(now); });
  if (happened) reports_.note_activity();
  return happened;
}

bool Waiter::siblings_at_rest() {
  const bool at_rest = siblings_.at_rest();
  if (!at_rest) reports_.note_activity();
  return at_rest;
}

bool Waiter::poll_without_yielding() {
  const bool due = service_is_due();
  bool happened = due && service(nullptr);
  if (due || siblings_.progress_is_owed()) happened |= progress_siblings(precise_now());
  return step() || happened;
}

bool Waiter::poll() {
  if (poll_without_yielding()) return true;
  if (backoff_.crowded()) lock.unlocked(sched_yield);
  return false;
}

Waiter::Advice Waiter::look_up(WaitState& state) {
  state.progressed |= service_is_due() && service(&state.goal);
  const Instant now = precise_now();
  state.progressed |= progress_siblings(now);
  if (state.deadline == Instant{}) state.deadline = deadline_after(now, state.timeout);
  if (now >= state.deadline) return Advice::give_up;
  if (engine_.takes_slow_path() && state.goal.operation != nullptr &&
      engine_.holder_of(*state.goal.operation)) {
    return Advice::give_up;
  }
  if (std::exchange(state.progressed, false)) {
    state.idle_since = now;
    reports_.note_activity();
  }
  const Backoff::Step next = backoff_.after(now - state.idle_since);
  if (next == Backoff::Step::sleep) return Advice::sleep;
  lock.unlocked([&] {
    if (next == Backoff::Step::yield) sched_yield();
  });
  backoff_.adapt(now, lock.is_shared());
  return Advice::poll;
}

Duration Waiter::arm() {
  Duration longest = std::chrono::hours{1};
  if (lock.has_sleeper()) return longest;
  for (Transport* transport : engine_.router().active()) {
    longest = std::min(longest, transport->arm());
  }
  return std::min(longest, engine_.watches().arm(engine_.rank()));
}

void Waiter::begin_sleep(std::vector<pollfd>& watched, Duration& longest) {
  for (Transport* transport : engine_.router().active()) {
    longest = std::clamp(transport->begin_sleep(), Duration::zero(), longest);
    watched.push_back({transport->descriptor(), POLLIN, 0});
  }
}

void Waiter::sleep(WaitState& state, Duration longest) {
  const Instant now = precise_now();
  const Duration idle = now - state.idle_since;
  longest = std::min(longest, state.deadline - now);
  if (longest <= Duration::zero()) return;
  if (!siblings_.empty()) longest = std::min(longest, Backoff::longest_nap(idle));
  if (lock.has_sleeper()) return lock.await_sleeper(longest);

  const auto [happened, next_call] =
      reports_.before_sleep(idle, state.timeout == forever, state.goal);
  if ((state.progressed = happened)) return;
  longest = std::min(longest, next_call);
  watched_ = {{lock.descriptor(), POLLIN, 0}, {reports_.descriptor(), POLLIN, 0}};
  begin_sleep(watched_, longest);
  engine_.counters().add(Count::sleeps);
  const bool kicked = lock.as_sleeper([&] {
    state.progressed = siblings_.sleep(watched_, longest);
    return watched_.front().revents != 0;
  });
  state.progressed |= engine_.service() || kicked;
  reports_.after_sleep();
}

}  // namespace tagwire
