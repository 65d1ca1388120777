// Sharing a job's ranks among its hosts.
#pragma once

#include "tools/run/mapping.hpp"
#include "tools/run/options.hpp"

namespace tagwire::run {

/// How many ranks one program of the command line has, and where.
struct Demand {
  Rank ranks = 0;  ///< Zero if not given.
  Hosts hosts;     ///< If none, those of the program before.
};

/// The options that place the ranks of all programs.
struct Layout {
  Distribution distribution;
  int per_node = 0;        ///< Replaces the hosts' slots, unless zero.
  std::string slot_limit;  ///< The option, if any, under which ranks may not pass the slots.
  std::string rank_file;
};

/// Fills in the hosts of `options` and the ranks of its first job; its other members are final.
/// Mistakes are thrown as std::invalid_argument, and a failure to ask a host about its hardware as
/// Error.
void share_out(std::vector<Demand> demands, const Layout& layout, Options& options);

}  // namespace tagwire::run
