// The wire that every host has: UDP over IPv4 or IPv6.
#pragma once

#include <memory>

#include "lib/transport/device.hpp"
#include "lib/transport/transport.hpp"
#include "lib/transport/wire.hpp"

namespace tagwire {

/// Gives a device for each interface in TAGWIRE_DEVICES, or else one nameless for all.
SurveyDevices survey_udp;

/// Throws Error with the reason if there is no such interface, or no free port.
std::unique_ptr<Wire> make_udp_wire(const TransportContext& context);

}  // namespace tagwire
