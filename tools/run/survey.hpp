// Asking hosts how many ranks they take, for mappings that depend on their hardware.
#pragma once

#include "tools/run/hosts.hpp"
#include "tools/run/options.hpp"

namespace tagwire::run {

/// Placement::capacity() on each of `hosts`, where an empty name is this one. Other hosts are
/// asked at once, in a login of their own. There must be no other thread. Throws Error.
std::vector<int> survey_capacities(const Options& options, const std::vector<std::string>& hosts);

/// Stops counting once past most_ranks. Throws Error.
int capacity_of_this_host(const Placement::Rules& rules, const std::string& cpu_set);

}  // namespace tagwire::run
