// The thread that looks after a network transport while its owner computes.
//
// It sleeps on a timer while the owner has traffic, so it costs a busy owner one wake-up per tick.
// Once a tick passes without traffic it sleeps on the device instead. An owner that sleeps on the
// device itself needs no progress thread, unless it is late in waking: then a signal handler is
// keeping it.
#pragma once

#include <poll.h>

#include <mutex>
#include <thread>

#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"

namespace tagwire {

struct Settings;

class AsyncProgress {
 public:
  /// Called on the progress thread, never under a Lock.
  class Client {
   public:
    /// Accepts, acknowledges and resends, without calling the Sink; then arms descriptor().
    /// Returns how long the next call can wait if that does not become readable.
    virtual Duration async_poll() = 0;
    /// Sends what has been held back.
    virtual void dispatch() {}
    [[nodiscard]] virtual int descriptor() const = 0;

   protected:
    ~Client() = default;
  };

  /// The owner's right to touch the transport. Locks nest.
  class Lock {
   public:
    explicit Lock(AsyncProgress& async_progress) : async_progress_(async_progress) {
      if (async_progress.depth_++ == 0) async_progress.mutex_.lock();
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      if (--async_progress_.depth_ == 0) async_progress_.mutex_.unlock();
    }

   private:
    AsyncProgress& async_progress_;
  };

  AsyncProgress() = default;
  AsyncProgress(const AsyncProgress&) = delete;
  AsyncProgress& operator=(const AsyncProgress&) = delete;
  ~AsyncProgress() { stop(); }

  /// Until this is called there is no thread. Throws Error.
  void start(Client& client, const Settings& settings);
  /// Not under a Lock.
  void stop();

  // These need a Lock.

  /// The owner has sent or received, so the client's deadlines may have moved.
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
  Client* client_ = nullptr;
  Fd timer_;
  std::thread thread_;
};

}  // namespace tagwire
