// The lock of a queue that several threads use, and the waking of the thread that sleeps on its
// transports.
#pragma once

#include <atomic>
#include <condition_variable>

#include "lib/base/biased_lock.hpp"
#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"

namespace tagwire {

/// Does nothing unless the queue is thread-safe, or is being served by its ProgressThread. One
/// thread at a time sleeps on the transports, and any others wait for it to wake.
class QueueLock {
 public:
  explicit QueueLock(bool thread_safe);

  [[nodiscard]] bool thread_safe() const { return thread_safe_; }

  /// Holds the lock, and wakes the sleeper.
  class Scope {
   public:
    explicit Scope(QueueLock& lock) : lock_(lock) {
      if (lock.locks_) [[unlikely]]
        lock.enter();
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (lock_.locks_) [[unlikely]]
        lock_.lock_.unlock();
    }

   private:
    QueueLock& lock_;
  };

  /// For fast paths: what `work()`, which must not wait, returns; or false if locking would cost.
  template <class Work>
  [[gnu::always_inline]] bool if_free(const Work& work) {
    if (!locks_) [[likely]]
      return work();
    // No sleeper needs a kick: it got one with the Scope that won the favour, and cannot have gone
    // back to sleep without ending that.
    const BiasedLock::Shortcut shortcut{lock_};
    return shortcut && work();
  }

  /// For a sibling's or the progress thread: what `work()` returns under the lock, or false if
  /// another thread has the queue.
  template <class Work>
  bool if_vacant(const Work& work) {
    if (has_sleeper() || !lock_.try_lock()) return false;
    const bool result = !has_sleeper() && work();
    lock_.unlock();
    lock_.was_used();  // Or the next sibling would take us for the queue's own thread.
    return result;
  }

  // These are hints, and need no lock.
  [[nodiscard]] bool is_shared() const { return thread_safe_ && !lock_.favours_caller(); }
  [[nodiscard]] bool last_held_by_caller() const { return lock_.last_held_by_caller(); }
  /// Since the last call.
  bool was_used_by_another() { return !lock_.last_held_by_caller() && lock_.was_used(); }
  [[nodiscard]] bool has_sleeper() const { return sleeper_.load(std::memory_order_relaxed); }
  /// Wakes the sleeper, or else cuts the next sleep short.
  void kick_from_outside() const;

  // The rest needs the lock.

  /// Makes a queue that is not thread-safe lock all the same, or ends that. The caller's Scope
  /// follows.
  void set_locking(bool locks) {
    if (thread_safe_ || locks == locks_) return;
    if (locks) lock_.lock();
    locks_ = locks;
    if (!locks) lock_.unlock();
  }

  /// Runs `work` without it.
  template <class Work>
  void unlocked(const Work& work) {
    if (locks_) lock_.unlock();
    const Return in_any_case{*this};
    work();
  }

  /// Wakes the sleeper, whose reason to sleep may be gone.
  void kick();
  /// Readable after a kick.
  [[nodiscard]] int descriptor() const { return kick_.get(); }

  /// Runs `sleep` without the lock, as the sleeper. It returns whether descriptor() was readable,
  /// and this whether there has been a kick.
  template <class Sleep>
  bool as_sleeper(const Sleep& sleep) {
    bool readable = false;
    sleeper_.store(locks_, std::memory_order_relaxed);
    unlocked([&] { readable = sleep(); });
    return end_sleep(readable);
  }
  void await_sleeper(Duration longest);

 private:
  /// A reduction function of an MPI program may throw through a callback.
  struct Return {
    ~Return() {
      if (lock.locks_) lock.come_back();
    }
    QueueLock& lock;
  };

  void enter() {
    lock_.lock();
    if (has_sleeper()) [[unlikely]]
      kick();
  }
  void come_back();
  bool end_sleep(bool readable);

  const bool thread_safe_;
  bool locks_ = thread_safe_;
  std::atomic<bool> sleeper_ = false;
  bool kicked_ = false;
  Fd kick_;
  BiasedLock lock_;
  std::condition_variable_any sleeper_woke_;
};

}  // namespace tagwire
