// Asks rdma-core and sysfs for the facts about ports, and decides nothing.
#pragma once

#include <optional>

#include "transports/verbs/owned.hpp"
#include "transports/verbs/port.hpp"

namespace tagwire::verbs {

/// Every port of every device, the best first and the rejected last. Opens each device briefly.
/// With `only`, such as "mlx5_0:1", just that port.
std::vector<Port> survey(const Settings& settings, const std::string& only = {});

using Context = Owned<ibv_context, ibv_close_device>;
/// Throws Error.
Context open_context(const std::string& device);

/// Nothing if the entry is empty.
std::optional<GidEntry> gid_at(ibv_context* context, std::uint8_t port, std::uint32_t index);
/// Zero if the entry is empty.
std::uint16_t partition_at(ibv_context* context, std::uint8_t port, std::uint16_t index);

}  // namespace tagwire::verbs
