// Asks rdma-core and sysfs for the facts about ports, and decides nothing.
#pragma once

#include "transports/verbs/owned.hpp"
#include "transports/verbs/port.hpp"

namespace tagwire::verbs {

/// Every port of every device, the best first and the rejected last. Opens each device briefly.
/// With `only`, such as "mlx5_0:1", just that port.
std::vector<Port> survey(const Settings& settings, const std::string& only = {});

using Context = Owned<ibv_context, ibv_close_device>;
/// Throws Error.
Context open_context(const std::string& device);

/// From the first line of a port's `traffic_class` file, which NVIDIA's drivers have.
std::optional<std::uint8_t> global_traffic_class(std::string_view line);

/// Only what changes while a port is open: its attributes, GIDs and partitions.
PortFacts facts_now(ibv_context* context, std::uint8_t port);

}  // namespace tagwire::verbs
