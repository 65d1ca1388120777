// The library's own collectives as traces. Its code plans each rank's schedule, which is then read
// instead of run, so a job of any size needs no memory for its data.
#pragma once

#include "tests/mpi/simulator/trace.hpp"

namespace tagwire::scale {

/// What a rank holds on the heap.
struct Footprint {
  std::int64_t communicators = 0;  ///< The predefined ones.
  std::int64_t schedule = 0;       ///< Its steps and scratch.
};

/// It plans as for ranks that have a core each and no shared segment.
Footprint plan_library(const Case& given, int rank, Trace& trace);

inline Algorithm library(const Case& given) {
  return [given](int rank, Trace& trace) { plan_library(given, rank, trace); };
}

}  // namespace tagwire::scale
