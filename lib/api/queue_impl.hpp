// What stands behind a Queue.
#pragma once

#include <sys/types.h>

#include <optional>

#include "lib/api/liaison.hpp"
#include "lib/queue/engine.hpp"
#include "lib/queue/waiter.hpp"
#include "tagwire/queue.hpp"

namespace tagwire {

class Queue::Impl {
 public:
  static constexpr std::string_view address_name = "address";

  /// Reads the settings and opens the transports. Outside a job there is no `launcher`.
  Impl(const Options& options, const JobInfo& job, Bootstrap* launcher);

  /// False in a forked child, which shares the transports' state and must leave it alone.
  [[nodiscard]] bool owned_by_this_process() const;

  /// Says goodbye and waits until all of ours is delivered; false on timeout. Needs a turn.
  bool wind_down(Timeout timeout);
  /// Fails what is left, destroys the transports, and prints the counters if that was asked for.
  void shut_down();

  Engine engine;
  Waiter waiter;
  std::optional<Liaison> liaison;

 private:
  pid_t creator_;
  bool stats_printed_ = false;
};

}  // namespace tagwire
