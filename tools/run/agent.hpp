// The process that starts, watches and ends the ranks of one node.
#pragma once

#include "tools/run/child.hpp"

namespace tagwire::run {

/// Forks an agent, which serves the front end until the ranks are done or it is gone, and leaves no
/// descendant behind. Signals must be blocked, and there must be no other thread. Throws Error.
/// `client` is the connection of the first job's only rank, if that is already running.
Child start_agent(int client = -1);

}  // namespace tagwire::run
