// A queue's messages to itself.
#pragma once

#include <memory>

#include "lib/transport/transport.hpp"

namespace tagwire {

std::unique_ptr<Transport> make_self_transport(const TransportContext& context);

}  // namespace tagwire
