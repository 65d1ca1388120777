#include "lib/queue/waiter.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace tagwire {
namespace {

using namespace std::chrono_literals;

/// After this long a wait offers its core, in case it does share one.
constexpr Duration spin_alone = 100us;
/// Waking costs tens of microseconds, which is about 1% of a wait of this length.
constexpr Duration stay_awake = 3ms;
constexpr Duration stay_awake_crowded = 500us;
/// A yield that is over this soon has not let anyone else run.
constexpr Duration lone_yield = 1us;
/// For a queue that is too busy to sleep.
constexpr Duration consultation_interval = 50ms;

}  // namespace

Waiter::Waiter(Engine& engine, bool thread_safe, bool crowded)
    : engine_(engine),
      thread_safe_(thread_safe),
      crowded_(crowded),
      polls_per_look_(crowded ? 1 : 16) {
  if (thread_safe) kick_.reset(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
}

// Threads that share a queue get their turns at the looks.
int Waiter::polls_when_alone() const { return !thread_safe_ || lock_.favours_caller() ? 256 : 16; }

void Waiter::kick() {
  if (!std::exchange(kicked_, true)) eventfd_write(kick_.get(), 1);
}

// Those who wait come back without queueing, so that calls with work to do go first.
void Waiter::come_back() {
  if (lock_.contended()) sched_yield();
  while (!lock_.try_lock()) sched_yield();
}

void Waiter::yield() { unlocked(sched_yield); }

bool Waiter::run_callbacks() {
  // A callback that keeps making itself due again must not keep its caller here.
  auto& operations = engine_.operations();
  for (int budget = 1024; budget > 0 && operations.callbacks_due(); --budget) {
    protocol::Continuation next = operations.next_due();
    unlocked([&] { std::exchange(next.callback, nullptr)(next.status); });
  }
  return true;
}

bool Waiter::service_is_due() {
  const Instant now = coarse_now();
  if (now == last_service_.load(std::memory_order_relaxed)) return false;
  last_service_.store(now, std::memory_order_relaxed);
  if (has_sleeper()) kick();
  return true;
}

bool Waiter::service(const Patience* patience) {
  const Instant now = last_service_.load(std::memory_order_relaxed);
  bool happened = engine_.service();
  if (overseer_ != nullptr && now >= next_consultation_) {
    next_consultation_ = now + consultation_interval;
    const Goal goal = patience != nullptr ? patience->goal : Goal{};
    happened |= overseer_->attend({++activity_, {}, patience != nullptr, false, goal}).happened;
  }
  return happened;
}

bool Waiter::poll() {
  const bool due = service_is_due();
  bool happened = due && service(nullptr);
  if (due || owes_fellows_a_visit()) happened |= visit_fellows(precise_now());
  if (step() || happened) return true;
  if (crowded_) yield();
  return false;
}

Waiter::Advice Waiter::look_up(Patience& patience) {
  patience.progressed |= service_is_due() && service(&patience);
  const Instant now = precise_now();
  patience.progressed |= visit_fellows(now);
  if (patience.deadline == Instant{}) patience.deadline = deadline_after(now, patience.timeout);
  if (now >= patience.deadline) return Advice::give_up;
  const bool progressed = std::exchange(patience.progressed, false);
  if (progressed) {
    patience.idle_since = now;
    ++activity_;
  }
  const Duration idle = now - patience.idle_since;
  if (idle >= (crowded_ ? stay_awake_crowded : stay_awake)) return Advice::sleep;
  if (crowded_ || idle >= spin_alone) {
    yield();
  } else {
    unlocked([] {});
  }
  polls_per_look_ = !crowded_ || precise_now() - now < lone_yield ? polls_when_alone() : 1;
  return Advice::poll;
}

Duration Waiter::arm() {
  Duration longest = 1h;
  if (has_sleeper()) return longest;
  for (Transport* transport : engine_.router().active()) {
    longest = std::min(longest, transport->arm());
  }
  return longest;
}

void Waiter::begin_sleep(std::vector<pollfd>& watched, Duration& longest) {
  for (Transport* transport : engine_.router().active()) {
    longest = std::clamp(transport->begin_sleep(), Duration::zero(), longest);
    watched.push_back({transport->descriptor(), POLLIN, 0});
  }
}

void Waiter::sleep(Patience& patience, Duration longest) {
  longest = std::min(longest, patience.deadline - precise_now());
  if (longest <= Duration::zero()) return;
  if (!fellows_.empty()) {
    longest = std::min(longest, longest_nap(precise_now() - patience.idle_since));
  }
  if (has_sleeper()) {
    // Only enter() may win the favour, and BiasedLock::lock() could.
    struct {
      Waiter* waiter;
      void lock() const { waiter->come_back(); }
      void unlock() const { waiter->lock_.unlock(); }
    } turn{this};
    sleeper_woke_.wait_for(turn, longest);
    return;
  }
  watched_ = {{kick_.get(), POLLIN, 0}};
  if (overseer_ != nullptr) {
    const auto [happened, next_call] =
        overseer_->attend({activity_, precise_now() - patience.idle_since, true,
                           patience.timeout == forever, patience.goal});
    if ((patience.progressed = happened)) return;
    longest = std::min(longest, next_call);
    watched_.push_back({overseer_->descriptor(), POLLIN, 0});
  }
  begin_sleep(watched_, longest);
  engine_.counters().add(Count::sleeps);
  if (thread_safe_) listeners_ |= own_bit_;
  unlocked([&] { patience.progressed |= sleep_with_fellows(longest); });
  if (thread_safe_) listeners_ &= ~own_bit_;
  if (std::exchange(kicked_, false) || watched_.front().revents != 0) {
    eventfd_t count = 0;
    eventfd_read(kick_.get(), &count);
    patience.progressed = true;
  }
  if (thread_safe_) sleeper_woke_.notify_all();
  patience.progressed |= engine_.service();
  // The next look must not answer the overseer as if this wait were a busy one.
  next_consultation_ = coarse_now() + consultation_interval;
}

}  // namespace tagwire
