// The wire that every host has: UDP over IPv4 or IPv6.
#pragma once

#include <memory>

#include "transports/transport.hpp"
#include "transports/wire.hpp"

namespace tagwire {

/// Throws Error with the reason if there is no such interface, or no free port.
std::unique_ptr<Wire> make_udp_wire(const TransportContext& context);

}  // namespace tagwire
