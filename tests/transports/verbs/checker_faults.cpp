// Devices that fail, lack a shared receive queue (TW_NO_SRQ) or cannot reset a queue pair
// (TW_NO_RESET), and kernels that do not copy registered pages in a fork (TW_OLD_KERNEL). Also
// checks the flags of registrations.
#include <poll.h>
#include <unistd.h>

#include <array>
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
  std::set<ibv_qp*> owed_news_of_failure;
  std::set<ibv_comp_channel*> channels;
  int joins_to_refuse = 0;
};
Devices& devices = *new Devices;

std::atomic<bool> fork_is_guarded;
std::atomic<bool> has_registered;
std::atomic<int> relaxed_regions;
std::atomic<int> hangups;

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
  if (!is_set("TW_OLD_KERNEL") || is_set("TW_REGISTERED_FIRST")) return;
  if (!fork_is_guarded) fault("a registration before ibv_fork_init()");
  // With relaxed ordering on, only the library's own buffers have just this right.
  if (access == IBV_ACCESS_LOCAL_WRITE &&
      reinterpret_cast<std::uintptr_t>(start) % getpagesize() != 0) {
    fault("a registered buffer shares a page, which a forked child would lose");
  }
}

bool is_named(ibv_context* context, std::string_view name) {
  return name == ibv_get_device_name(context->device);
}

void force_error(ibv_qp* qp) {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  REAL(ibv_modify_qp)(qp, &attributes, IBV_QP_STATE);
}

/// Makes it ready for ever, with nothing to read.
void hang_up(int descriptor) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0 || dup2(ends[0], descriptor) < 0) fault("cannot hang up a channel");
  for (const int end : ends) close(end);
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

int refusal(ibv_qp* qp, ibv_qp_state state) {
  if (state == IBV_QPS_RESET) return is_set("TW_NO_RESET") ? EINVAL : 0;
  if (state != IBV_QPS_ERR && has_failed(qp->context->device)) return EIO;
  const std::lock_guard lock{devices.mutex};
  if (state != IBV_QPS_RTR || qp->qp_type != IBV_QPT_RC || devices.joins_to_refuse == 0) return 0;
  --devices.joins_to_refuse;
  return ENETUNREACH;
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
  devices.owed_news_of_failure.erase(qp);
}

}  // namespace checker

using checker::devices;

extern "C" {

/// For good, and only in this process. Its completion channels hang up, as after a removal.
/// Here and below, an event does not make the descriptor for events readable.
void checker_fail_device(const char* name) {
  const std::lock_guard lock{devices.mutex};
  devices.failed.insert(name);
  for (auto& [context, owed] : devices.owed_the_event) owed |= checker::is_named(context, name);
  for (ibv_qp* qp : devices.pairs) {
    if (checker::is_named(qp->context, name)) checker::force_error(qp);
  }
  for (ibv_comp_channel* channel : devices.channels) {
    if (checker::is_named(channel->context, name)) checker::hang_up(channel->fd);
  }
}

/// How often a descriptor that has hung up has ended a ppoll().
int checker_hangups() { return checker::hangups; }

int ppoll(pollfd* fds, nfds_t nfds, const timespec* timeout, const sigset_t* ss) {
  static auto* const next = reinterpret_cast<decltype(&ppoll)>(dlsym(RTLD_NEXT, "ppoll"));
  const int ready = next(fds, nfds, timeout, ss);
  for (nfds_t i = 0; ready > 0 && i < nfds; ++i) {
    if ((fds[i].revents & POLLHUP) != 0) ++checker::hangups;
  }
  return ready;
}

/// The device's queue pairs of this type enter the error state, and it reports IBV_EVENT_QP_FATAL.
void checker_fail_pairs(const char* name, ibv_qp_type type) {
  const std::lock_guard lock{devices.mutex};
  for (ibv_qp* qp : devices.pairs) {
    if (qp->qp_type != type || !checker::is_named(qp->context, name)) continue;
    checker::force_error(qp);
    devices.owed_news_of_failure.insert(qp);
  }
}

/// The next connections find no route to their peer. Returns how many were still to be refused.
int checker_refuse_joins(int count) {
  const std::lock_guard lock{devices.mutex};
  return std::exchange(devices.joins_to_refuse, count);
}

/// Only says so, and only to the contexts that are open now.
void checker_set_port(const char* name, bool up) {
  const std::lock_guard lock{devices.mutex};
  for (const auto& [context, owed] : devices.owed_the_event) {
    if (!checker::is_named(context, name)) continue;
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
  {
    const std::lock_guard lock{devices.mutex};
    for (ibv_qp* qp : devices.owed_news_of_failure) {
      if (qp->context != context) continue;
      *event = {{.qp = qp}, IBV_EVENT_QP_FATAL};
      devices.owed_news_of_failure.erase(qp);
      --qp->events_completed;  // Destroying it waits until this equals the kernel's count.
      return 0;
    }
  }
  return next(context, event);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  ibv_comp_channel* channel = REAL(ibv_create_comp_channel)(context);
  const std::lock_guard lock{devices.mutex};
  if (channel != nullptr) devices.channels.insert(channel);
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const std::lock_guard lock{devices.mutex};
  devices.channels.erase(channel);
  return REAL(ibv_destroy_comp_channel)(channel);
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
  if (checker::has_registered || checker::is_set("TW_REGISTERED_FIRST")) return EINVAL;
  checker::fork_is_guarded = true;
  return REAL(ibv_fork_init)();
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  static auto* const next = REAL(ibv_reg_mr_iova2);
  checker::check_registration(addr, access);
  return next(pd, addr, length, iova, access);
}

}  // extern "C"
