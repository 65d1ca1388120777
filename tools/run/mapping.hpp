// Which rank goes where: --map-by, --rank-by and --bind-to. Mistakes are thrown as
// std::invalid_argument.
#pragma once

#include <optional>

#include "lib/topology/placement.hpp"
#include "tools/run/hosts.hpp"

namespace tagwire::run {

Placement::Level parse_binding(std::string_view text);

/// What --map-by says.
struct Mapping {
  /// Such as "node", "socket:PE=4" or "ppr:2:socket".
  static Mapping parse(std::string_view text);

  bool by_node = false;
  int per_part = 0;  ///< Ranks for each part at `spread`. Replaces the hosts' slots.
  // Within a host: see Placement::Rules.
  Placement::Level spread = Placement::Level::node;
  std::uint32_t cpus = 1;
  bool hwthreads = false;
};

/// What --rank-by says.
struct Ranking {
  static Ranking parse(std::string_view text);

  bool by_node = false;
  Placement::Level within_host = Placement::Level::node;
};

/// How ranks are shared among hosts.
struct Distribution {
  /// The index of each rank's host.
  [[nodiscard]] std::vector<std::size_t> place(Rank ranks, const Hosts& hosts) const;

  bool by_node = false;  ///< Hosts take one rank each in turn, instead of filling up.
  /// Ranks past the slots go round all the slots again, as with MPICH. Otherwise they are shared
  /// out evenly.
  bool wraps = false;
  std::optional<Ranking> ranking;
};

/// Stops counting once past most_ranks.
int slots_of(const Hosts& hosts);

}  // namespace tagwire::run
