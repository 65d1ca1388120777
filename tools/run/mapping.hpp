// Which rank goes where: --map-by and --bind-to. Mistakes are thrown as std::invalid_argument.
#pragma once

#include "lib/topology/placement.hpp"
#include "tools/run/hosts.hpp"

namespace tagwire::run {

Placement::Level parse_binding(std::string_view text);

struct Mapping {
  /// Such as "node", "socket:PE=4" or "ppr:2:node".
  static Mapping parse(std::string_view text);

  [[nodiscard]] int capacity(const Hosts& hosts) const;
  /// The index of each rank's host. Ranks past the slots are shared out evenly.
  [[nodiscard]] std::vector<std::size_t> place(Rank ranks, const Hosts& hosts) const;

  bool by_node = false;
  int per_node = 0;  ///< Replaces the hosts' slots, and may not be passed.
  // Within a host: see Placement::Rules.
  Placement::Level spread = Placement::Level::node;
  std::uint32_t cores = 1;
};

}  // namespace tagwire::run
