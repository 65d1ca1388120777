// The wire on raw queues of a ConnectX adapter. Its datagrams and addresses are those of udp.
#pragma once

#include "lib/transport/transport.hpp"
#include "lib/transport/wire.hpp"

namespace tagwire {

/// Throws Error with the reason.
std::unique_ptr<Wire> make_mlx5_wire(const TransportContext& context);

}  // namespace tagwire
