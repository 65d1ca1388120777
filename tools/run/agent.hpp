// The process that starts, watches and ends the ranks of one node.
#pragma once

#include "lib/base/system.hpp"

namespace tagwire::run {

/// Serves the front end at the other end of `front` until the ranks are done or it is gone, and
/// leaves no descendant behind. Signals must be blocked. Returns an exit status.
int run_agent(Fd front) noexcept;

}  // namespace tagwire::run
