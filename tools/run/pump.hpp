// The runner's own standard streams, as sockets that never block.
//
// The streams are shared with other programs, so they cannot be made non-blocking. Instead a
// thread for each does the blocking calls. It may stay blocked until the process exits.
#pragma once

#include <atomic>
#include <memory>

#include "lib/base/system.hpp"

namespace tagwire::run {

/// Blocks until the input ends, which gives 0, or a write fails, which gives its errno.
int copy_stream(int from, int to);

/// Returns a socket from which standard input can be read.
Fd pump_input();

struct OutputPump {
  /// Passes on what is written to it. The other side closes after a failure, or when the socket
  /// has been shut down and everything is out.
  Fd socket;
  /// The errno of the failure, if any.
  std::shared_ptr<const std::atomic<int>> error;
};

OutputPump pump_output(int fd);

}  // namespace tagwire::run
