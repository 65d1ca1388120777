// Cores or hardware threads as Open MPI's users list them, by hwloc's logical numbers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/topology/handles.hpp"

namespace tagwire {

/// "0,2-3" counts through the node and "1:0-2" within socket 1. "*" is all, and ";" joins lists.
class CpuList {
 public:
  /// Throws std::invalid_argument.
  explicit CpuList(std::string_view text);

  /// The processors among `allowed` of the listed objects at `depth`. Throws Error if a listed
  /// object does not exist or has none of them.
  [[nodiscard]] CpuSet resolve(hwloc_topology_t topology, int depth,
                               hwloc_const_bitmap_t allowed) const;

 private:
  struct Range {
    unsigned first;
    unsigned last;
  };
  using Ranges = std::vector<Range>;  ///< None means all.

  struct Term {
    bool within_sockets;
    Ranges sockets;
    Ranges cpus;
  };

  [[nodiscard]] Ranges parse_ranges(std::string_view text) const;
  [[nodiscard]] std::vector<hwloc_obj_t> select(const Ranges& ranges, hwloc_topology_t topology,
                                                const hwloc_obj& parent, int depth) const;

  std::string text_;
  std::vector<Term> terms_;
};

}  // namespace tagwire
