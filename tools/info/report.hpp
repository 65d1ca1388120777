// The parts of tagwire-info's report. Each is found as JSON, and the text is made from that.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "lib/base/settings.hpp"
#include "lib/topology/locator.hpp"

namespace tagwire::info {

using Json = nlohmann::ordered_json;

/// The tree of packages, NUMA nodes, PCI bridges and network devices. Throws Error.
Json describe_topology();

/// Each transport with its devices, the choice for `seat`, and the protocol for each size. Opens
/// the chosen ones to see that they work. Throws Error.
Json describe_transports(const Settings& settings, const Seat& seat);

std::string as_text(const Json& report);

}  // namespace tagwire::info
