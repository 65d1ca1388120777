// The process that starts, watches and ends the ranks of one node.
#pragma once

#include "tools/run/child.hpp"

namespace tagwire::run {

/// Forks an agent, which serves the front end until the ranks are done or it is gone, and leaves no
/// descendant behind. Signals must be blocked, and there must be no other thread. Throws Error.
Child start_agent();

}  // namespace tagwire::run
