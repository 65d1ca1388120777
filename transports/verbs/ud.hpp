// The wire of InfiniBand and RoCE: one unreliable-datagram queue pair for all peers.
#pragma once

#include <memory>

#include "lib/transport/transport.hpp"
#include "lib/transport/wire.hpp"

namespace tagwire {

/// Throws Error with the reason if no port can be used, or too little memory may be locked.
std::unique_ptr<Wire> make_ud_wire(const TransportContext& context);

}  // namespace tagwire
