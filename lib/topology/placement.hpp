// Which cores a node's ranks run on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/topology/handles.hpp"

namespace tagwire {

/// Gives each rank cores of the caller's cpuset that no other job has claimed. If there are too
/// few, no rank is bound, since only the kernel can then even out the load.
///
/// A claim is an abstract socket name: atomic, seen by all users, and gone when its holder dies.
class Placement {
 public:
  enum class Level : std::uint32_t { hwthread, core, numa, package, node };

  struct Rules {
    Level spread = Level::node;   ///< Ranks go to the parts of this level in turn.
    Level binding = Level::core;  ///< A rank may use all of each such part that it has a core in.
    std::uint32_t cores = 1;      ///< For each rank.
  };

  /// Changes the environment for a moment, so no other thread may exist. Throws Error.
  Placement(std::size_t ranks, const Rules& rules);

  /// Whether the ranks outnumber the cores that they have to themselves.
  [[nodiscard]] bool crowded() const { return crowded_; }
  [[nodiscard]] std::size_t claimed_cores() const { return claims_.size(); }

  /// The processors of `local_rank`, such as "2-3"; empty if ranks are not bound.
  [[nodiscard]] std::string cpuset_of(std::size_t local_rank) const;

  /// Binds the calling thread where `local_rank` belongs. On failure errno has the cause.
  [[nodiscard]] bool bind(std::size_t local_rank) const;

 private:
  /// A part of the node, and the last of its cores that has been tried.
  struct Part {
    CpuSet cpus;
    hwloc_obj_t core = nullptr;
    bool used_up = false;
  };

  static HwlocTopology discover_cores();
  /// They do not overlap, and hold only processors of our cpuset.
  [[nodiscard]] std::vector<Part> parts_at(Level level) const;
  /// From the part numbered `first`, or else a later one. Null if no core is free.
  hwloc_obj_t claim_core(std::vector<Part>& parts, std::size_t first);
  /// Adds to `seat` what a rank on `core` may use of it.
  void add_core(hwloc_bitmap_t seat, const hwloc_obj& core, bool one_thread) const;

  HwlocTopology topology_;
  CpuSet given_ = new_cpuset();
  std::vector<Fd> claims_;
  std::vector<CpuSet> seats_;  ///< By local rank; empty if ranks are not bound.
  bool crowded_ = false;
};

}  // namespace tagwire
