// The process that the user started: it holds the job's state, its streams and its verdict.
#pragma once

#include "tools/run/agent.hpp"
#include "tools/run/options.hpp"

namespace tagwire::run {

struct Outcome {
  int status = 0;
  int interrupt = 0;  ///< The first signal that asked the runner to end, if any.
};

/// `local` is this host's agent, if it has ranks. Signals must be blocked.
Outcome run_front_end(const Options& options, Child local);

}  // namespace tagwire::run
