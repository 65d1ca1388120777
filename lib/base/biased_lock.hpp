// A lock that costs no atomic instruction while one thread has it to itself.
//
// A thread that takes it many times in a row becomes its favourite, and from then on only marks its
// own seat. Any other thread must first end that: it takes the mutex, withdraws the favour, and has
// the kernel run a fence on every thread of the process, which stands in for the one that the
// favourite leaves out.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

namespace tagwire {

class BiasedLock {
  enum class State : std::uint8_t { idle, inside, left };

  /// A thread keeps its seat, since it may be about to mark it long after it has lost the favour.
  struct alignas(64) Seat {
    void leave() { state.store(State::left, std::memory_order_release); }

    const void* thread = nullptr;
    std::atomic<State> state = State::idle;
  };

 public:
  /// Holds the lock if the caller is its favourite, for work that does not unlock it. Since this
  /// calls nothing, a fast path that uses it need save no registers.
  class Shortcut {
   public:
    explicit Shortcut(BiasedLock& lock) : seat_(lock.take_own_seat()) {}
    Shortcut(const Shortcut&) = delete;
    Shortcut& operator=(const Shortcut&) = delete;
    ~Shortcut() {
      if (seat_ != nullptr) seat_->leave();
    }
    explicit operator bool() const { return seat_ != nullptr; }

   private:
    Seat* seat_;
  };

  /// Holds the lock, if one is given, for work that does not unlock it.
  class Hold {
   public:
    explicit Hold(BiasedLock* lock) : lock_(lock) {
      if (lock == nullptr) return;
      seat_ = lock->take_own_seat();
      if (seat_ == nullptr) [[unlikely]]
        lock->lock_slowly();
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      if (lock_ != nullptr) seat_ != nullptr ? seat_->leave() : lock_->unlock();
    }

   private:
    BiasedLock* lock_;
    Seat* seat_ = nullptr;
  };

  void lock() {
    if (!lock_if_favoured()) [[unlikely]]
      lock_slowly();
  }
  [[nodiscard]] bool try_lock() { return lock_if_favoured() || try_lock_slowly(); }
  void unlock() {
    Seat* seat = holder_;
    seat->leave();
    if (seat == &common_) [[unlikely]]
      mutex_.unlock();
  }

  // These are hints, and need no lock.
  [[nodiscard]] bool favours_caller() const {
    return favourite_.load(std::memory_order_acquire)->thread == __builtin_thread_pointer();
  }
  [[nodiscard]] bool last_held_by_caller() const {
    return last_thread_.load(std::memory_order_relaxed) == __builtin_thread_pointer();
  }
  [[nodiscard]] bool contended() const { return contenders_.load(std::memory_order_relaxed) > 0; }
  /// Whether it has been held since the last call.
  bool was_used();

 private:
  /// Null unless the caller is the favourite.
  Seat* take_own_seat() {
    Seat* seat = favourite_.load(std::memory_order_acquire);
    if (seat->thread != __builtin_thread_pointer()) [[unlikely]]
      return nullptr;
    seat->state.store(State::inside, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (favourite_.load(std::memory_order_relaxed) == seat) [[likely]]
      return seat;
    seat->leave();
    return nullptr;
  }
  bool lock_if_favoured() {
    Seat* seat = take_own_seat();
    if (seat != nullptr) holder_ = seat;
    return seat != nullptr;
  }

  void lock_slowly();
  bool try_lock_slowly();
  /// Needs the mutex. False while the last favourite is still inside.
  bool take_common_seat();

  Seat common_;  ///< Of whoever holds the mutex.
  std::atomic<Seat*> favourite_ = &common_;
  Seat* holder_ = nullptr;
  std::atomic<int> contenders_ = 0;

  std::mutex mutex_;
  std::map<const void*, Seat> seats_;
  Seat* deposed_ = nullptr;
  std::atomic<const void*> last_thread_ = nullptr;
  int streak_ = 0;
};

}  // namespace tagwire
