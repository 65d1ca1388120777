// The neighbours that a communicator gives its ranks.
#pragma once

#include <algorithm>

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

struct Topology {
  int kind;  ///< MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH.
  /// This rank's, in the order of the neighbourhood collectives.
  std::vector<int> sources{};
  std::vector<int> destinations{};

  // Of a Cartesian one.
  std::vector<int> dims{};
  std::vector<int> periods{};
  // Of a graph.
  std::vector<int> index{};
  std::vector<int> edges{};
  // Of a distributed graph.
  bool weighted = false;
  std::vector<int> source_weights{};
  std::vector<int> destination_weights{};
};

inline constexpr int any_topology = 0;

/// As Call::enter(), and checks the kind. Null after raising an error.
inline const Topology* enter_topology(Call& call, MPI_Comm comm, int kind) {
  if (!call.enter(comm)) return nullptr;
  const Topology* topology = call.communicator().topology.get();
  if (topology != nullptr && (kind == any_topology || kind == topology->kind)) return topology;
  call.fail(MPI_ERR_TOPOLOGY, "the communicator has no topology{}",
            topology != nullptr ? " of this kind" : "");
  return nullptr;
}

/// Copies as much as fits. False as for Call's checks.
inline bool give_list(Call& call, std::span<const int> list, int* out, int capacity,
                      const char* argument) {
  const int count = std::min(capacity, static_cast<int>(list.size()));
  if (!call.check_array(out, count, argument)) return false;
  std::copy_n(list.begin(), count, out);
  return true;
}

/// Ranks are never reordered, so the first `size` get places.
inline int place_among(const Call& call, std::int64_t size) {
  return call.communicator().rank() < size ? call.communicator().rank() : MPI_UNDEFINED;
}

}  // namespace tagwire::mpi
