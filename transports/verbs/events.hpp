// What a device's asynchronous events mean for the connections on one of its ports.
#pragma once

#include <optional>
#include <string>

#include "transports/verbs/port.hpp"

namespace tagwire::verbs {

/// An asynchronous event that breaks queue pairs.
struct AsyncError {
  enum class Kind : std::uint8_t {
    transient,  ///< A queue pair that starts afresh, with new address handles, may work.
    refusal,    ///< The peer asked for what it may not have.
    device,     ///< Nothing on this device will work again.
  };

  const ibv_qp* qp;    ///< Null if it hits all of the port's.
  std::string reason;  ///< Names the port.
  Kind kind = Kind::device;
};

std::optional<AsyncError> async_error_of(const ibv_async_event& event, const Port& port);

/// Whether the port may have gone down or come up, or lost its address or found it again.
bool may_change(const ibv_async_event& event, const Port& port);

}  // namespace tagwire::verbs
