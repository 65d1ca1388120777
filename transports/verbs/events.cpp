#include "transports/verbs/events.hpp"

#include <fmt/core.h>

namespace tagwire::verbs {

std::optional<AsyncError> async_error_of(const ibv_async_event& event, const Port& port,
                                         const std::function<PortAddress()>& current) {
  const auto async_error = [&](const ibv_qp* qp, std::string_view what) {
    return AsyncError{qp, fmt::format("RDMA port {} {}", port.name, what)};
  };
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
      return async_error(event.element.qp, "reports that the queue pair has failed");
    case IBV_EVENT_QP_REQ_ERR:
      return async_error(event.element.qp, "reports an invalid request from the peer");
    case IBV_EVENT_QP_ACCESS_ERR:
      return async_error(event.element.qp, "has refused the peer access to memory");
    case IBV_EVENT_CQ_ERR:
      return async_error(nullptr, "reports that a completion queue has failed");
    case IBV_EVENT_SRQ_ERR:
      return async_error(nullptr, "reports that the shared receive queue has failed");
    case IBV_EVENT_DEVICE_FATAL:
      return async_error(nullptr, "is on a device that has failed or been removed");
    case IBV_EVENT_PORT_ERR:
      if (event.element.port_num != port.number) break;
      return async_error(nullptr, "has gone down");
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
      if (port.raw || event.element.port_num != port.number || current() == port.address) break;
      return async_error(nullptr, fmt::format("has lost its address {} or its partition {:#x}",
                                              port.address.text(), port.address.partition));
    default: break;
  }
  return std::nullopt;
}

}  // namespace tagwire::verbs
