// Waiting (spin, yield, sleep), the running of callbacks, and the lock of a thread-safe queue.
#pragma once

#include <poll.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"
#include "lib/queue/engine.hpp"

namespace tagwire {

/// What a wait is for, if it is for one thing.
struct Goal {
  const protocol::Operation* operation = nullptr;
  const match::Selector* probe = nullptr;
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

 protected:
  ~Overseer() = default;
};

class Waiter {
 public:
  /// A `crowded` waiter may share its core, and so spins only while its yields find nobody else.
  Waiter(Engine& engine, bool thread_safe, bool crowded);

  [[nodiscard]] bool thread_safe() const { return thread_safe_; }

  void set_overseer(Overseer* overseer) { overseer_ = overseer; }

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
        locked_->mutex_.unlock();
    }

   private:
    Waiter* locked_;
  };

  /// Progress for a call that does not wait. Returns whether anything happened.
  bool poll();

  /// Makes progress until `ready()`, which is not asked again once true; false on timeout. Other
  /// threads get turns meanwhile.
  template <class Ready>
  bool wait(const Ready& ready, Timeout timeout, Goal goal = {}) {
    if (ready()) return true;
    Patience patience{timeout, goal};
    while (true) {
      for (int polls = polls_per_look_; polls > 0; --polls) {
        patience.progressed |= step();
        if (ready()) return true;
      }
      const Advice advice = look_up(patience);
      if (advice == Advice::give_up) return ready();
      if (advice != Advice::sleep) continue;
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
    if (happened && sleeper_) [[unlikely]]
      kick();
    return happened;
  }

  /// Between runs of polls: reads the clock, lets others run, and says what to do next.
  Advice look_up(Patience& patience);
  bool service_if_due(const Patience* patience);
  Duration arm();
  void sleep(Patience& patience, Duration longest);
  void yield();
  bool run_callbacks();

  void enter();
  /// Wakes the sleeping thread, whose reason to sleep may be gone.
  void kick();
  /// Runs `work` without the lock.
  template <class Work>
  void unlocked(const Work& work);

  Engine& engine_;
  const bool thread_safe_;
  const bool crowded_;
  const int polls_when_alone_;
  int polls_per_look_;
  Instant last_service_{};
  Overseer* overseer_ = nullptr;
  Instant next_consultation_{};
  std::uint64_t activity_ = 0;

  // One thread at a time sleeps on the transports; any others wait for it to wake.
  std::mutex mutex_;
  std::condition_variable_any sleeper_woke_;
  std::atomic<int> contenders_ = 0;
  bool sleeper_ = false;
  bool kicked_ = false;
  Fd kick_;
  std::vector<pollfd> watched_;  ///< Kept between sleeps, so that waiting allocates nothing.
};

}  // namespace tagwire
