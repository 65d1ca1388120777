// The process that the user started: it holds the jobs, their streams and the verdict.
#pragma once

#include "tools/run/agent.hpp"
#include "tools/run/options.hpp"

namespace tagwire::run {

struct Outcome {
  int status = 0;
  int interrupt = 0;  ///< The first signal that asked the runner to end, if any.
  bool ended_ranks = false;
};

/// `local` is this host's agent, if it may get ranks. Signals must be blocked.
Outcome run_front_end(const Options& options, Child local);

}  // namespace tagwire::run
