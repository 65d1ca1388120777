#include "transports/verbs/events.hpp"

#include <fmt/core.h>

namespace tagwire::verbs {

std::optional<AsyncError> async_error_of(const ibv_async_event& event, const Port& port) {
  using Kind = AsyncError::Kind;
  const auto async_error = [&](Kind kind, std::string_view what) {
    return AsyncError{kind == Kind::device ? nullptr : event.element.qp,
                      fmt::format("RDMA port {} {}", port.name, what), kind};
  };
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
      return async_error(Kind::transient, "reports that the queue pair has failed");
    case IBV_EVENT_QP_REQ_ERR:
      return async_error(Kind::refusal, "reports an invalid request from the peer");
    case IBV_EVENT_QP_ACCESS_ERR:
      return async_error(Kind::refusal, "has refused the peer access to memory");
    case IBV_EVENT_CQ_ERR:
      return async_error(Kind::device, "reports that a completion queue has failed");
    case IBV_EVENT_SRQ_ERR:
      return async_error(Kind::device, "reports that the shared receive queue has failed");
    case IBV_EVENT_DEVICE_FATAL:
      return async_error(Kind::device, "is on a device that has failed or been removed");
    default: return std::nullopt;
  }
}

bool may_change(const ibv_async_event& event, const Port& port) {
  switch (event.event_type) {
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER: return event.element.port_num == port.number;
    default: return false;
  }
}

}  // namespace tagwire::verbs
