// The thread that drives a queue while its program computes, for as long as peers depend on that.
//
// While the program polls, the thread only wakes once a tick. After a tick with no poll it sleeps
// on the transports instead, and the program's next poll sends it back. It runs no callback. A
// queue that has never needed it has no thread, and takes no lock on its account.
#pragma once

#include <poll.h>

#include <atomic>
#include <thread>
#include <vector>

#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"
#include "tagwire/buffer.hpp"

namespace tagwire {

class Waiter;

/// All of it needs the queue's lock.
class ProgressThread {
 public:
  explicit ProgressThread(Waiter& waiter) : waiter_(waiter) {}
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread() { stop(); }

  /// For a region. Throws Error.
  void start();
  /// For a send that its receiver cannot finish alone. If there can be no thread, that waits for
  /// the program's next call.
  void start_for_send();
  /// For good.
  void stop();

  /// A program that is not thread-safe expects its Packers to run only in its own calls, so from
  /// the first on, sends no longer get the thread.
  void note_layout(Layout layout) { has_packers_ |= layout == Layout::packed; }

  void note_poll() {
    if (program_.load(std::memory_order_relaxed) != Program::polling) [[unlikely]]
      note_return();
  }
  /// Every few milliseconds. Ends the locking some time after the need.
  void review();

 private:
  enum class Program : std::uint8_t { polling, quiet, replaced };

  [[nodiscard]] bool serves_sends() const;
  void note_return();
  void run();
  /// Returns how long to sleep on `watched_`.
  Duration replace_program(Duration idle);
  /// Until it is woken or any of `watched_` is readable, which it empties.
  void sleep(Duration longest);

  Waiter& waiter_;
  std::atomic<Program> program_ = Program::polling;
  bool has_packers_ = false;
  std::atomic<bool> wanted_ = false;  ///< Changes only under the lock.
  std::atomic<bool> stopped_ = false;
  int reviews_left_ = 0;
  Fd wake_;
  std::thread thread_;
  // The thread's own.
  std::vector<pollfd> watched_;
  Instant last_turn_{};
  bool service_owed_ = true;
};

}  // namespace tagwire
