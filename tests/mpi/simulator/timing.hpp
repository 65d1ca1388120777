// What traces cost on the model.
#pragma once

#include "tests/mpi/simulator/model.hpp"
#include "tests/mpi/simulator/trace.hpp"

namespace tagwire::scale {

/// From all ranks starting together until the last has finished, or `never` unless that is below
/// `limit`. Throws std::logic_error if the ranks' messages do not pair up or a rank waits for ever.
Time simulate(const Machine& machine, const Algorithm& algorithm, Time limit = never);

/// Of one rank.
struct Load {
  explicit Load(const Trace& trace = {});
  /// Keeps the larger of each figure.
  void raise_to(const Load& other);

  // Sent or received, whichever is more.
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
  std::int64_t rounds = 0;  ///< Fences that have a transfer to wait for.
};

}  // namespace tagwire::scale
