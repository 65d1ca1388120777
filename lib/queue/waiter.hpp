// Drives an engine for the calls that poll or wait, and runs their callbacks.
#pragma once

#include <poll.h>

#include <atomic>
#include <vector>

#include "lib/queue/backoff.hpp"
#include "lib/queue/engine.hpp"
#include "lib/queue/progress_thread.hpp"
#include "lib/queue/queue_lock.hpp"
#include "lib/queue/siblings.hpp"
#include "lib/queue/wait_observer.hpp"

namespace tagwire {

/// The engine and all methods here need `lock`.
class Waiter {
 public:
  Waiter(Engine& engine, bool thread_safe, bool crowded)
      : lock(thread_safe), engine_(engine), backoff_(crowded) {}

  /// Before any wait. The thread-safe queues of one rank, of which this is `all[index]`, make
  /// progress for each other, so that a program need not know which of them its wait depends on.
  void join(const std::vector<Waiter*>& all, int index, WaitObserver& observer) {
    siblings_.set(all, index);
    reports_.set_observer(&observer, index);
  }
  void stop_reports() { reports_ = {}; }
  /// For when processes come to the node, or go.
  void set_crowded(bool crowded) {
    if (crowded == backoff_.crowded()) return;
    backoff_ = Backoff{crowded};
    engine_.set_crowded(crowded);
  }

  /// Progress for a call that does not wait. Returns whether anything happened.
  bool poll();
  /// The same for a caller that has work of its own, and so should keep the core.
  bool poll_without_yielding();
  /// Whether nothing would happen in the other queues until a new message comes.
  bool siblings_at_rest();

  /// Makes progress until `ready()`, which is not asked again once true; false on timeout. Other
  /// threads get the lock meanwhile.
  template <class Ready>
  bool wait(const Ready& ready, Timeout timeout, Goal goal = {}) {
    if (ready()) return true;
    WaitState state{timeout, goal};
    if (siblings_.progress_is_owed()) [[unlikely]] {
      progress_siblings(precise_now());
      if (ready()) return true;
    }
    while (true) {
      for (int polls = backoff_.polls_per_look(); polls > 0; --polls) {
        state.progressed |= step();
        if (ready()) return true;
      }
      const Advice advice = look_up(state);
      if (advice == Advice::give_up) return ready();
      if (advice != Advice::sleep) continue;
      if (goal.across_queues) siblings_.listen();
      const Duration longest = arm();
      state.progressed |= step();
      if (ready()) return true;
      if (!state.progressed) sleep(state, longest);
    }
  }

  QueueLock lock;
  ProgressThread progress_thread{*this};

 private:
  friend class ProgressThread;
  friend class Siblings;

  /// The clock is first read at the first look, which short waits never see.
  struct WaitState {
    Timeout timeout;
    Goal goal;
    bool progressed = true;
    Instant deadline{};
    Instant idle_since{};
  };
  enum class Advice : std::uint8_t { poll, sleep, give_up };

  bool step() {
    progress_thread.note_poll();
    bool happened = engine_.progress();
    if (engine_.operations().callbacks_due()) [[unlikely]]
      happened |= run_callbacks();
    if (happened && lock.thread_safe()) [[unlikely]] {
      if (lock.has_sleeper()) lock.kick();
      if (siblings_.has_listeners()) siblings_.wake_listeners();
    }
    return happened;
  }

  /// Between runs of polls: reads the clock, lets others run, and says what to do next.
  Advice look_up(WaitState& state);
  /// Whether the kernel's tick has moved on since the last time.
  bool service_is_due();
  /// `goal` is null outside a wait.
  bool service(const Goal* goal);
  bool progress_siblings(Instant now);
  bool run_callbacks();
  Duration arm();
  /// Adds the transports' descriptors to `watched`, and shortens `longest` as they need.
  void begin_sleep(std::vector<pollfd>& watched, Duration& longest);
  void sleep(WaitState& state, Duration longest);

  Engine& engine_;
  Backoff backoff_;
  std::atomic<Instant> last_service_{};
  WaitReports reports_;
  std::vector<pollfd> watched_;  ///< Kept between sleeps, so that waiting allocates nothing.
  Siblings siblings_;
};

}  // namespace tagwire
