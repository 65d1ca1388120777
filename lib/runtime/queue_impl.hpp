// What stands behind a Queue.
#pragma once

#include <sys/types.h>

#include <optional>

#include "lib/queue/engine.hpp"
#include "lib/queue/waiter.hpp"
#include "lib/runtime/hang_reporter.hpp"
#include "tagwire/queue.hpp"

namespace tagwire {

namespace detail {
/// See protocol::NodeMemory. Exported, so that the MPI library uses libtagwire's.
TAGWIRE_API std::byte* range_lock_table();
}  // namespace detail

class Queue::Impl {
 public:
  /// How long a destructor waits for unfinished sends.
  static constexpr Timeout linger = std::chrono::seconds{10};

  /// Reads the settings and opens the first transports. Outside a job there is no `line`. In one,
  /// the queue talks to the other ranks' queues of the same `index`.
  Impl(bool thread_safe, const JobInfo& job, LauncherLine* line, int index);

  /// Adds the network transports. False if that has been done before. Needs the lock. Throws Error.
  bool open_network(const JobInfo& job);

  /// False in a forked child, which shares the transports' state and must leave it alone.
  [[nodiscard]] bool owned_by_this_process() const;
  /// Cheaper, but blind to a child that was made without fork().
  [[nodiscard]] bool is_inherited() const { return cached_pid() != creator_; }

  /// Says goodbye and waits until all of ours is delivered; false on timeout. Needs the lock.
  bool wind_down(Timeout timeout);
  /// Fails what is left, destroys the transports, and prints the counters if that was asked for.
  void shut_down();

  Engine engine;
  Waiter waiter;
  std::optional<HangReporter> hang_reporter;

 private:
  pid_t creator_;
  bool has_network_ = false;
  bool stats_printed_ = false;
};

}  // namespace tagwire
