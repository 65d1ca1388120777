// The process that the user started: it holds the job's state, its streams and its verdict.
#pragma once

#include "lib/base/system.hpp"
#include "tools/run/options.hpp"

namespace tagwire::run {

struct Outcome {
  int status = 0;
  int interrupt = 0;  ///< The first signal that asked the runner to end, if any.
};

/// Runs a job through the agent at the other end of `agent`. Signals must be blocked.
Outcome run_front_end(const Options& options, Fd agent);

}  // namespace tagwire::run
