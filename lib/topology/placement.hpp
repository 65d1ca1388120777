// Which cores a node's ranks run on.
#pragma once

#include <vector>

#include "lib/topology/handles.hpp"

namespace tagwire {

/// Gives each rank a core of the caller's cpuset that no other job has claimed. If there are too
/// few, no rank is bound, since only the kernel can then even out the load.
///
/// A claim is an abstract socket name: atomic, seen by all users, and gone when its holder dies.
class Placement {
 public:
  /// Changes the environment for a moment, so no other thread may exist. Throws Error.
  Placement(std::size_t ranks, bool bind);

  /// Whether the ranks outnumber the cores that they have to themselves.
  [[nodiscard]] bool crowded() const { return crowded_; }

  /// The processors of `local_rank`, such as "2-3"; empty if ranks are not bound.
  [[nodiscard]] std::string cpuset_of(std::size_t local_rank) const;

  /// Binds the calling thread where `local_rank` belongs. On failure errno has the cause.
  [[nodiscard]] bool bind(std::size_t local_rank) const;

 private:
  static HwlocTopology discover_cores();

  HwlocTopology topology_;
  std::vector<Fd> claims_;
  std::vector<CpuSet> cores_;  ///< By local rank; empty if ranks are not bound.
  bool crowded_ = false;
};

}  // namespace tagwire
