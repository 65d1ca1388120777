// Waiting (spin, yield, sleep), the running of callbacks, and the lock of a thread-safe queue.
#pragma once

#include <poll.h>

#include <atomic>
#include <condition_variable>
#include <vector>

#include "lib/base/biased_lock.hpp"
#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"
#include "lib/queue/engine.hpp"

namespace tagwire {

/// What a wait is for, if it is for one thing.
struct Goal {
  const protocol::Operation* operation = nullptr;
  const match::Selector* probe = nullptr;
  bool across_queues = false;  ///< It may also end through what happens in a fellow.
};

/// Someone outside the queue who has a say in its waits. Only the slow part of a wait calls it.
class Overseer {
 public:
  struct Stay {
    std::uint64_t activity;  ///< Moves with each new wait, and whenever something happens.
    Duration idle;
    bool waiting;
    bool endless;
    Goal goal;
  };
  struct Verdict {
    bool happened;
    Duration next_call;  ///< At the latest, unless descriptor() becomes readable.
  };

  [[nodiscard]] virtual int descriptor() const = 0;
  virtual Verdict attend(const Stay& stay) = 0;
  /// For a queue that nobody is waiting on. Returns whether anything happened.
  virtual bool pass_on_news() = 0;

 protected:
  ~Overseer() = default;
};

class Waiter {
 public:
  /// A `crowded` waiter may share its core, and so spins only while its yields find nobody else.
  Waiter(Engine& engine, bool thread_safe, bool crowded);

  [[nodiscard]] bool thread_safe() const { return thread_safe_; }

  void set_overseer(Overseer* overseer) { overseer_ = overseer; }
  /// Before any wait. The thread-safe queues of one job make progress for each other, so that a
  /// program need not know which of them its wait depends on.
  static void make_fellows(const std::vector<Waiter*>& waiters);

  /// The right to use the engine. All methods below need it.
  class Turn {
   public:
    explicit Turn(Waiter& waiter) : locked_(waiter.thread_safe_ ? &waiter : nullptr) {
      if (locked_ != nullptr) [[unlikely]]
        locked_->enter();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      if (locked_ != nullptr) [[unlikely]]
        locked_->lock_.unlock();
    }

   private:
    Waiter* locked_;
  };

  /// For fast paths: what `work()`, which must not wait, returns; or false if a Turn would cost.
  template <class Work>
  [[gnu::always_inline]] bool in_free_turn(const Work& work) {
    if (!thread_safe_) [[likely]]
      return work();
    // No sleeper needs a kick: it got one with the Turn that won the favour, and cannot have gone
    // back to sleep without ending that.
    const BiasedLock::Shortcut shortcut{lock_};
    return shortcut && work();
  }

  /// Progress for a call that does not wait. Returns whether anything happened.
  bool poll();
  /// Whether nothing would happen in the other queues until a new message comes.
  bool fellows_at_rest();

  /// Makes progress until `ready()`, which is not asked again once true; false on timeout. Other
  /// threads get turns meanwhile.
  template <class Ready>
  bool wait(const Ready& ready, Timeout timeout, Goal goal = {}) {
    if (ready()) return true;
    Patience patience{timeout, goal};
    if (owes_fellows_a_visit()) [[unlikely]] {
      visit_fellows(precise_now());
      if (ready()) return true;
    }
    while (true) {
      for (int polls = polls_per_look_; polls > 0; --polls) {
        patience.progressed |= step();
        if (ready()) return true;
      }
      const Advice advice = look_up(patience);
      if (advice == Advice::give_up) return ready();
      if (advice != Advice::sleep) continue;
      if (goal.across_queues) listen_to_fellows();
      const Duration longest = arm();
      patience.progressed |= step();
      if (ready()) return true;
      if (!patience.progressed) sleep(patience, longest);
    }
  }

 private:
  /// The state of one wait. The clock is first read at the first look, which short waits never see.
  struct Patience {
    Timeout timeout;
    Goal goal;
    bool progressed = true;
    Instant deadline{};
    Instant idle_since{};
  };
  enum class Advice : std::uint8_t { poll, sleep, give_up };

  bool step() {
    bool happened = engine_.progress();
    if (engine_.operations().callbacks_due()) [[unlikely]]
      happened |= run_callbacks();
    if (happened && listeners_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      wake_listeners();
    return happened;
  }

  /// Between runs of polls: reads the clock, lets others run, and says what to do next.
  Advice look_up(Patience& patience);
  /// Whether the kernel's tick has moved on since the last time.
  bool service_is_due();
  bool service(const Patience* patience);
  Duration arm();
  void sleep(Patience& patience, Duration longest);
  /// Adds the transports' descriptors to `watched`, and shortens `longest` as they need.
  void begin_sleep(std::vector<pollfd>& watched, Duration& longest);
  void yield();
  bool run_callbacks();
  [[nodiscard]] int polls_when_alone() const;

  // waiter_fellows.cpp
  /// Even calls that never last until a look must do so now and then.
  bool owes_fellows_a_visit() { return !fellows_.empty() && ++calls_ == 0; }
  /// Both return whether anything happened.
  bool visit_fellows(Instant now);
  /// Makes progress unless another thread does. Needs no turn.
  bool stand_in(Instant now);
  /// A fellow's own thread may leave it at any time, so a sleeper only naps.
  static Duration longest_nap(Duration idle);
  /// Sleeps on `watched_`, and on the fellows that no other thread drives. Needs no turn. Returns
  /// whether anything happened in those.
  bool sleep_with_fellows(Duration longest);
  /// Runs `work` in a turn, and returns its result; or false if another thread is here.
  template <class Work>
  bool if_vacant(const Work& work);
  /// The next event in any fellow will wake this queue's sleeper.
  void listen_to_fellows();
  void wake_listeners();

  void enter() {
    lock_.lock();
    if (has_sleeper()) [[unlikely]]
      kick();
  }
  [[nodiscard]] bool has_sleeper() const {
    return (listeners_.load(std::memory_order_relaxed) & own_bit_) != 0;
  }
  /// Wakes the sleeping thread, whose reason to sleep may be gone.
  void kick();
  /// Runs `work` without the lock.
  template <class Work>
  void unlocked(const Work& work) {
    if (thread_safe_) lock_.unlock();
    work();
    if (thread_safe_) come_back();
  }
  void come_back();

  Engine& engine_;
  const bool thread_safe_;
  const bool crowded_;
  int polls_per_look_;
  std::atomic<Instant> last_service_{};
  Overseer* overseer_ = nullptr;
  Instant next_consultation_{};
  std::uint64_t activity_ = 0;

  // One thread at a time sleeps on the transports; any others wait for it to wake.
  BiasedLock lock_;
  std::condition_variable_any sleeper_woke_;
  /// A bit for each queue of the job whose sleeper is to be woken by an event here.
  std::atomic<std::uint64_t> listeners_ = 0;
  std::uint64_t own_bit_ = 1;
  bool kicked_ = false;
  Fd kick_;
  std::vector<pollfd> watched_;  ///< Kept between sleeps, so that waiting allocates nothing.

  std::vector<Waiter*> fellows_;
  std::uint8_t calls_ = 0;
  alignas(64) std::atomic<Instant> next_visit_{};  ///< From any fellow.
};

}  // namespace tagwire
