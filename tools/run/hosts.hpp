// Lists of hosts, and which rank goes where. Mistakes are thrown as std::invalid_argument.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tagwire/types.hpp"

namespace tagwire::run {

inline constexpr int most_ranks = 65536;

struct Host {
  std::string name;
  int slots;
};
/// No name comes twice: the slots of a repeated one add up.
using Hosts = std::vector<Host>;

/// Such as "a,b:4".
void add_host_list(Hosts& hosts, std::string_view list);
void add_host_file(Hosts& hosts, const std::string& path);
/// Empty outside a Slurm allocation.
Hosts allocated_hosts();

struct Mapping {
  /// "slot", "core", "node" or "ppr:N:node".
  static Mapping parse(std::string_view text);

  [[nodiscard]] int capacity(const Hosts& hosts) const;
  /// The index of each rank's host. Ranks past the slots are shared out evenly.
  [[nodiscard]] std::vector<std::size_t> place(Rank ranks, const Hosts& hosts) const;

  bool by_node = false;
  int per_node = 0;  ///< Replaces the hosts' slots, and may not be passed.
};

}  // namespace tagwire::run
