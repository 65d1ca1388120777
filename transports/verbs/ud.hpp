// The wire of InfiniBand and RoCE: one unreliable-datagram queue pair for all peers.
#pragma once

#include <memory>

#include "transports/transport.hpp"
#include "transports/wire.hpp"

namespace tagwire {

/// Throws Error with the reason if no port can be used, or too little memory may be locked.
std::unique_ptr<Wire> make_ud_wire(const TransportContext& context);

}  // namespace tagwire
