// The thread that looks after a network transport while its owner computes.
//
// It sleeps on a timer while the owner has traffic, so it costs a busy owner one wake-up per tick.
// Once a tick passes without traffic it sleeps on the device instead. An owner that sleeps on the
// device itself needs no stand-in, unless it is late in waking: then a signal handler is keeping
// it.
#pragma once

#include <poll.h>

#include <mutex>
#include <thread>

#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"

namespace tagwire {

struct Settings;

class Attendant {
 public:
  /// Called on the attendant's thread, never during a Turn.
  class Duty {
   public:
    /// Accepts, acknowledges and resends, without calling the Sink; then arms descriptor().
    /// Returns how long the next call can wait if that does not become readable.
    virtual Duration tend() = 0;
    /// Sends what has been held back.
    virtual void dispatch() {}
    [[nodiscard]] virtual int descriptor() const = 0;

   protected:
    ~Duty() = default;
  };

  /// The owner's right to touch the transport. Turns nest.
  class Turn {
   public:
    explicit Turn(Attendant& attendant) : attendant_(attendant) {
      if (attendant.depth_++ == 0) attendant.mutex_.lock();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      if (--attendant_.depth_ == 0) attendant_.mutex_.unlock();
    }

   private:
    Attendant& attendant_;
  };

  Attendant() = default;
  Attendant(const Attendant&) = delete;
  Attendant& operator=(const Attendant&) = delete;
  ~Attendant() { stop(); }

  /// Until this is called there is no thread. Throws Error.
  void start(Duty& duty, const Settings& settings);
  /// Not during a Turn.
  void stop();

  // These need a Turn.

  /// The owner has sent or received, so the duty's deadlines may have moved.
  void note_traffic() {
    traffic_ = true;
    if (parked_) [[unlikely]]
      wake_after(tick);
  }
  /// Something is held back, which must go out soon even if the owner makes no further call.
  void note_held() {
    if (!dispatch_due_) schedule_dispatch();
  }
  /// Returns how much of `wanted` the owner may sleep on the device.
  [[nodiscard]] Duration begin_owner_sleep(Duration wanted);
  void end_owner_sleep();

 private:
  static constexpr Duration tick = std::chrono::milliseconds{2};

  void run();
  void schedule_dispatch();
  void wake_after(Duration delay);

  std::mutex mutex_;
  int depth_ = 0;
  bool traffic_ = false;
  bool parked_ = false;  ///< The timer is not set to a tick or less.
  bool dispatch_due_ = false;
  bool stopping_ = false;
  Instant owner_overdue_{};  ///< Until then the owner counts as asleep.
  Duration longest_sleep_{};
  Duty* duty_ = nullptr;
  Fd timer_;
  std::thread thread_;
};

}  // namespace tagwire
