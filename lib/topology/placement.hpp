// Which cores a node's ranks run on.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/topology/handles.hpp"

namespace tagwire {

/// Gives each rank CPUs of the caller's cpuset that no other job has claimed. If there are too
/// few, no rank is bound, since only the kernel can then even out the load. A CPU is a core, or a
/// hardware thread if the rules say so.
///
/// A claim is an abstract socket name: atomic, seen by all users, and gone when its holder dies.
class Placement {
 public:
  enum class Level : std::uint32_t { hwthread, core, l2cache, l3cache, numa, package, node };

  struct Rules {
    Level spread = Level::node;   ///< Ranks go to the parts of this level in turn.
    std::uint32_t per_part = 0;   ///< If not zero, a part gets this many before the next gets any.
    Level ranking = Level::node;  ///< Ranks are then numbered by taking these parts in turn.
    Level binding = Level::core;  ///< A rank may use all of each such part that it has a CPU in.
    Level cpu = Level::core;      ///< Or hwthread.
    std::uint32_t cpus = 1;       ///< For each rank.
  };

  /// CPUs that the user has named, each in the form of a CpuList.
  struct Lists {
    std::string job;                 ///< Narrows the cpuset, unless it is empty.
    std::vector<std::string> ranks;  ///< By local rank, or none. They hold even if claimed.
  };

  using Cores = std::shared_ptr<hwloc_topology>;

  /// Slow on a large node. Changes the environment for a moment, so no other thread may exist.
  /// Throws Error.
  static Cores discover_cores(const Rules& rules);

  /// Discovers the cores, unless it is given those for the same rules. Throws Error.
  Placement(std::size_t ranks, const Rules& rules, const Lists& lists = {}, Cores cores = {});

  /// Whether the ranks outnumber the CPUs that they have to themselves.
  [[nodiscard]] bool crowded() const { return crowded_; }
  [[nodiscard]] std::size_t claimed_cpus() const { return claimed_cpus_; }
  /// How many ranks the rules put on this node if no number is given, whatever other jobs hold.
  [[nodiscard]] std::size_t capacity() const;

  /// The processors of `local_rank`, such as "2-3"; empty if ranks are not bound.
  [[nodiscard]] std::string cpuset_of(std::size_t local_rank) const;

  /// Binds the calling thread where `local_rank` belongs. On failure errno has the cause.
  [[nodiscard]] bool bind(std::size_t local_rank) const;

 private:
  /// A part of the node, and the last of its CPUs that has been tried.
  struct Part {
    CpuSet cpus;
    hwloc_obj_t tried = nullptr;
    bool used_up = false;
  };

  /// They do not overlap, and hold only processors of our cpuset.
  [[nodiscard]] std::vector<Part> parts_at(Level level) const;
  [[nodiscard]] int cpu_depth() const;

  void seat_by_rules(std::size_t ranks);
  void seat_as_listed(const std::vector<std::string>& lists);
  void renumber_seats();
  void widen_seats();

  /// From the part numbered `first`, or else a later one. Null if no CPU is free.
  hwloc_obj_t claim_cpu(std::vector<Part>& parts, std::size_t first);
  /// Whether the core of `cpu` is this job's.
  bool claim_core_of(const hwloc_obj& cpu);

  Rules rules_;
  Cores topology_;
  CpuSet given_ = new_cpuset();
  std::map<int, Fd> claims_;  ///< By a core's first processor; closed if another job has it.
  std::size_t claimed_cpus_ = 0;
  std::vector<CpuSet> seats_;  ///< By local rank; empty if ranks are not bound.
  bool crowded_ = false;
};

}  // namespace tagwire
