// A process that we talk to through a socket: an agent, ssh or srun.
#pragma once

#include <string>

#include "tools/run/event_loop.hpp"
#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

struct Child {
  pid_t pid = 0;  ///< Also names its session and its group.
  Fd socket;
  Fd errors;  ///< Its standard error, unless it has ours.
};

/// The socket is the command's standard input and output. It is killed if we are. Throws Error.
Child start_command(Texts words);

/// Reaps the child. False if it is still running at the deadline.
bool await_exit(pid_t child, Time deadline);

/// Keeps the end of what a child prints as errors.
class LastWords {
 public:
  LastWords(EventLoop& loop, Fd errors);

  /// As one line. Waits a little for the stream to end.
  std::string collect();

 private:
  void read_more();

  Watch watch_;
  std::string words_;
};

}  // namespace tagwire::run
