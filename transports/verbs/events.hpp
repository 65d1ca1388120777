// What a device's asynchronous events mean for the connections on one of its ports.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "transports/verbs/port.hpp"

namespace tagwire::verbs {

/// An asynchronous event that breaks connections.
struct AsyncError {
  const ibv_qp* qp;    ///< Null if it hits all of the port's.
  std::string reason;  ///< Names the port.
};

/// `current` reads the port's address anew, since a change to a table may have spared our entry.
std::optional<AsyncError> async_error_of(const ibv_async_event& event, const Port& port,
                                         const std::function<PortAddress()>& current);

}  // namespace tagwire::verbs
