// Devices that fail or lack a shared receive queue (TW_NO_SRQ), and kernels that do not copy
// registered pages in a fork (TW_OLD_KERNEL). Also checks the flags of registrations.
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "checker.hpp"

namespace checker {
namespace {

struct Devices {
  std::mutex mutex;
  decltype(verbs_context::query_device_ex) query = nullptr;
  std::set<std::string> failed;
  std::map<ibv_context*, bool> owed_the_event;
  std::set<ibv_context*> down;
  std::set<ibv_context*> owed_news_of_the_port;
  std::set<ibv_qp*> pairs;
};
Devices& devices = *new Devices;

std::atomic<bool> fork_is_guarded;
std::atomic<bool> has_registered;
std::atomic<int> relaxed_regions;

[[gnu::destructor]] void report_regions() {
  if (relaxed_regions > 0) fmt::print(stderr, "checker: {} relaxed regions\n", +relaxed_regions);
}

int query_device(ibv_context* context, const ibv_query_device_ex_input* input,
                 ibv_device_attr_ex* attributes, std::size_t size) {
  const int error = devices.query(context, input, attributes, size);
  ibv_device_attr& limits = attributes->orig_attr;
  if (is_set("TW_NO_SRQ")) limits.max_srq = limits.max_srq_wr = limits.max_srq_sge = 0;
  return error;
}

void check_registration(const void* start, unsigned access) {
  constexpr unsigned both = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  has_registered = true;
  if ((access & IBV_ACCESS_RELAXED_ORDERING) != 0) {
    ++relaxed_regions;
    if ((access & both) == both) fault("a region that programs may poll has relaxed ordering");
  }
  if (!is_set("TW_OLD_KERNEL")) return;
  if (!fork_is_guarded) fault("a registration before ibv_fork_init()");
  // With relaxed ordering on, only the library's own buffers have just this right.
  if (access == IBV_ACCESS_LOCAL_WRITE &&
      reinterpret_cast<std::uintptr_t>(start) % getpagesize() != 0) {
    fault("a registered buffer shares a page, which a forked child would lose");
  }
}

}  // namespace

bool has_failed(ibv_device* device) {
  const std::lock_guard lock{devices.mutex};
  if (!devices.failed.contains(ibv_get_device_name(device))) return false;
  errno = EIO;
  return true;
}

bool is_down(ibv_context* context) {
  const std::lock_guard lock{devices.mutex};
  return devices.down.contains(context);
}

void equip(ibv_context* context) {
  const std::lock_guard lock{devices.mutex};
  devices.query = std::exchange(verbs_get_ctx(context)->query_device_ex, query_device);
  devices.owed_the_event[context] = false;
}

void enrol(ibv_qp* qp) {
  const std::lock_guard lock{devices.mutex};
  devices.pairs.insert(qp);
}

void dismiss(ibv_qp* qp) {
  const std::lock_guard lock{devices.mutex};
  devices.pairs.erase(qp);
}

}  // namespace checker

using checker::devices;

extern "C" {

/// For good, and only in this process. The event does not make the descriptor readable.
void checker_fail_device(const char* name) {
  const std::lock_guard lock{devices.mutex};
  const auto is_hit = [&](ibv_context* it) {
    return std::string_view{name} == ibv_get_device_name(it->device);
  };
  devices.failed.insert(name);
  for (auto& [context, owed] : devices.owed_the_event) owed |= is_hit(context);
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  for (ibv_qp* qp : devices.pairs) {
    if (is_hit(qp->context)) REAL(ibv_modify_qp)(qp, &attributes, IBV_QP_STATE);
  }
}

/// Only says so, and only to the contexts that are open now.
void checker_set_port(const char* name, bool up) {
  const std::lock_guard lock{devices.mutex};
  for (const auto& [context, owed] : devices.owed_the_event) {
    if (std::string_view{name} != ibv_get_device_name(context->device)) continue;
    up ? void(devices.down.erase(context)) : void(devices.down.insert(context));
    devices.owed_news_of_the_port.insert(context);
  }
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  static auto* const next = REAL(ibv_get_async_event);
  if (const std::lock_guard lock{devices.mutex};
      std::exchange(devices.owed_the_event.at(context), false)) {
    *event = {{}, IBV_EVENT_DEVICE_FATAL};
    return 0;
  }
  if (const std::lock_guard lock{devices.mutex}; devices.owed_news_of_the_port.erase(context) > 0) {
    event->element.port_num = 1;
    event->event_type = devices.down.contains(context) ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE;
    return 0;
  }
  return next(context, event);
}

int ibv_close_device(ibv_context* context) {
  {
    const std::lock_guard lock{devices.mutex};
    devices.owed_the_event.erase(context);
    devices.down.erase(context);
    devices.owed_news_of_the_port.erase(context);
  }
  return REAL(ibv_close_device)(context);
}

ibv_fork_status ibv_is_fork_initialized() {
  if (!checker::is_set("TW_OLD_KERNEL")) return REAL(ibv_is_fork_initialized)();
  return checker::fork_is_guarded ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init() {
  if (checker::has_registered) return EINVAL;
  checker::fork_is_guarded = true;
  return REAL(ibv_fork_init)();
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  static auto* const next = REAL(ibv_reg_mr_iova2);
  checker::check_registration(addr, access);
  return next(pd, addr, length, iova, access);
}

}  // extern "C"
