// The process that starts, watches and ends the ranks of one node.
#pragma once

#include "lib/base/system.hpp"

namespace tagwire::run {

struct AgentProcess {
  pid_t pid = 0;
  Fd socket;
};

/// Forks an agent, which serves the front end until the ranks are done or it is gone, and leaves no
/// descendant behind. Signals must be blocked, and there must be no other thread. Throws Error.
AgentProcess start_agent();

}  // namespace tagwire::run
