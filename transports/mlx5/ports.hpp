// Which RDMA ports can carry raw Ethernet for us. They need no GID and no RoCE.
#pragma once

#include "transports/udp/ip.hpp"
#include "transports/verbs/port.hpp"

namespace tagwire::mlx5 {

struct RawPort {
  verbs::Port port;  ///< Its rejection is ours.
  udp::Interface interface;
};

/// Throws Error with the reason if the port of that name, or with none any port, cannot be used.
RawPort usable_port(const Settings& settings, const std::string& name);

}  // namespace tagwire::mlx5
