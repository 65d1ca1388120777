#include "transports/verbs/device.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <map>

#include "lib/base/system.hpp"
#include "transports/verbs/survey.hpp"

namespace tagwire::verbs {
namespace {

using registration::Access;

constexpr std::uint32_t most_inline = 512;

unsigned flags_for(Access access) {
  switch (access) {
    case Access::local_write: return IBV_ACCESS_LOCAL_WRITE;
    case Access::remote_read: return IBV_ACCESS_REMOTE_READ;
    case Access::remote_write: return IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    case Access::remote_both: return flags_for(Access::remote_write) | IBV_ACCESS_REMOTE_READ;
    default: return 0;
  }
}

/// Their root complexes take ordered writes from a device far more slowly than relaxed ones.
bool has_amd_processor() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

std::optional<registration::Keys> keys_of(ibv_mr* region) {
  if (region == nullptr) return std::nullopt;
  return registration::Keys{region, region->lkey, region->rkey};
}

}  // namespace

// rdma-core's own is static, and so cannot be part of a member's type.
inline void free_thread_domain(ibv_td* domain) { ibv_dealloc_td(domain); }

class Device::Impl final : public registration::Registrar {
 public:
  Impl(const TransportContext& transport, const Port& its_port)
      : settings(transport.settings),
        counters(transport.counters),
        gpu_driver(transport.gpu),
        keeping{transport.own_memory, settings.registration_cache},
        port(its_port),
        context(open_context(port.device)),
        domain(ibv_alloc_pd(context.get())) {
    if (!domain) throw_system_error("allocate a protection domain on " + port.name);
    checked(fcntl(context->async_fd, F_SETFL, O_NONBLOCK), "read the events of " + port.name);
    if (!port.raw) make_unlocked_domain();
  }

  void make_unlocked_domain() {
    ibv_td_init_attr nothing{};
    thread_domain.reset(ibv_alloc_td(context.get(), &nothing));
    if (!thread_domain) return;
    ibv_parent_domain_init_attr parent{};
    parent.pd = domain.get();
    parent.td = thread_domain.get();
    unlocked_domain.reset(ibv_alloc_parent_domain(context.get(), &parent));
  }

  [[nodiscard]] ibv_mr* create_mr(Bytes memory, unsigned flags) const {
    return ibv_reg_mr(domain.get(), const_cast<std::byte*>(memory.data()), memory.size(), flags);
  }

  // A payload is read only after a completion, which stays ordered. But programs poll regions.
  std::optional<registration::Keys> register_memory(Bytes memory, Access access) override {
    const bool relaxed = access != Access::remote_both &&
                         settings.verbs_relaxed_ordering.value_or(has_amd_processor());
    return keys_of(
        create_mr(memory, flags_for(access) | (relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0)));
  }

  // Requests then name the memory by its address, as they do the host's.
  std::optional<registration::Keys> register_dma_buf(Bytes memory, int fd, std::uint64_t offset,
                                                     Access access) override {
    return keys_of(ibv_reg_dmabuf_mr(domain.get(), offset, memory.size(),
                                     reinterpret_cast<std::uintptr_t>(memory.data()), fd,
                                     static_cast<int>(flags_for(access))));
  }

  void deregister_memory(const registration::Keys& keys) override {
    ibv_dereg_mr(static_cast<ibv_mr*>(keys.handle));
  }

  /// Returns whether the port is up. Tells `async_errors` if its address has moved in the tables.
  bool look_again(std::vector<AsyncError>& async_errors) {
    const auto before = std::pair{port.gid_index, port.partition_index};
    if (!port.find_address(facts_now(context.get(), port.number))) return false;
    if (before == std::pair{port.gid_index, port.partition_index}) return true;
    for (auto& [peer, handle] : handles) former_handles.push_back(std::move(handle));
    handles.clear();
    async_errors.push_back({nullptr,
                            fmt::format("RDMA port {} has had its address set anew", port.name),
                            AsyncError::Kind::transient});
    return true;
  }

  const Settings& settings;
  Counters& counters;
  gpu::Driver* gpu_driver;
  registration::Keeping keeping;
  Port port;
  Context context;
  Owned<ibv_pd, ibv_dealloc_pd> domain;
  Owned<ibv_td, free_thread_domain> thread_domain;
  Owned<ibv_pd, ibv_dealloc_pd> unlocked_domain;
  std::map<PortAddress, Owned<ibv_ah, ibv_destroy_ah>> handles;
  std::vector<Owned<ibv_ah, ibv_destroy_ah>> former_handles;  ///< Requests may still name them.
  std::optional<registration::Cache> cache;                   ///< Made on first use.
};

Device::Device(const TransportContext& context)
    : Device(context, best_of(survey(context.settings, context.device))) {}

Device::Device(const TransportContext& context, const Port& port)
    : impl_(std::make_unique<Impl>(context, best_of({&port, 1}))) {}

Device::~Device() { impl_->cache.reset(); }

const Port& Device::surveyed() const { return impl_->port; }
const std::string& Device::name() const { return surveyed().name; }
ibv_context* Device::context() const { return impl_->context.get(); }
ibv_pd* Device::domain() const { return impl_->domain.get(); }
ibv_pd* Device::unlocked_domain() const { return impl_->unlocked_domain.get(); }
std::uint8_t Device::port() const { return surveyed().number; }
std::uint16_t Device::partition_index() const { return surveyed().partition_index; }
const ibv_device_attr& Device::attributes() const { return surveyed().device_attributes; }
const ibv_port_attr& Device::port_attributes() const { return surveyed().attributes; }
const PortAddress& Device::address() const { return surveyed().address; }

ibv_ah_attr Device::path_to(const PortAddress& peer) const {
  return surveyed().path_to(peer, impl_->settings);
}

ibv_ah* Device::handle_for(const PortAddress& peer) {
  if (const auto known = impl_->handles.find(peer); known != impl_->handles.end()) {
    return known->second.get();
  }
  ibv_ah_attr path = path_to(peer);
  Owned<ibv_ah, ibv_destroy_ah> handle{ibv_create_ah(domain(), &path)};
  if (!handle) {
    const std::string cause = error_text(errno);
    throw Error(Errc::unreachable,
                fmt::format("{} does not reach {}: {}", name(), peer.text(), cause));
  }
  return impl_->handles.emplace(peer, std::move(handle)).first->second.get();
}

Channel Device::create_channel() const {
  Channel channel{ibv_create_comp_channel(context())};
  if (!channel) throw_system_error("create a completion channel on " + name());
  checked(fcntl(channel->fd, F_SETFL, O_NONBLOCK), "read the completions of " + name());
  return channel;
}

Owned<ibv_cq, ibv_destroy_cq> Device::create_cq(std::uint32_t size,
                                                ibv_comp_channel* channel) const {
  ibv_cq* made = ibv_create_cq(context(), static_cast<int>(size), nullptr, channel, 0);
  if (made == nullptr) throw_pinning_error("create a completion queue");
  return Owned<ibv_cq, ibv_destroy_cq>{made};
}

Owned<ibv_qp, ibv_destroy_qp> Device::create_qp(ibv_qp_init_attr& attributes) const {
  const ibv_qp_init_attr asked = attributes;
  ibv_pd* const home = unlocked_domain() != nullptr ? unlocked_domain() : domain();
  // No query tells how much inline room there is.
  std::uint32_t room = asked.cap.max_inline_data != 0 ? asked.cap.max_inline_data : most_inline;
  for (;; room = room > 32 ? room / 2 : 0) {
    attributes = asked;
    attributes.cap.max_inline_data = room;
    Owned<ibv_qp, ibv_destroy_qp> qp{ibv_create_qp(home, &attributes)};
    if (qp) return qp;
    if (room == 0) throw_pinning_error("create a queue pair");
  }
}

void Device::restart_datagrams(ibv_qp* qp, std::uint32_t key) const {
  ibv_qp_attr to{};
  to.pkey_index = partition_index();
  to.port_num = port();
  to.qkey = key;
  // irdma takes this move for one to the error state, from which there is no way back.
  if (qp->state != IBV_QPS_RESET) move_to(qp, IBV_QPS_RESET, to, 0);
  move_to(qp, IBV_QPS_INIT, to, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  move_to(qp, IBV_QPS_RTR, to, 0);
  move_to(qp, IBV_QPS_RTS, to, IBV_QP_SQ_PSN);
}

Owned<ibv_mr, ibv_dereg_mr> Device::pin(MutableBytes memory) {
  ibv_mr* region = impl_->create_mr(memory, IBV_ACCESS_LOCAL_WRITE);
  if (region == nullptr && impl_->cache) {
    impl_->cache->evict_idle();
    region = impl_->create_mr(memory, IBV_ACCESS_LOCAL_WRITE);
  }
  if (region == nullptr) throw_pinning_error("register buffers");
  return Owned<ibv_mr, ibv_dereg_mr>{region};
}

void Device::throw_pinning_error(const char* action) const {
  const int error = errno;
  const char* hint = error == ENOMEM || error == EPERM ? " (is `ulimit -l` too low?)" : "";
  throw Error(Errc::system,
              fmt::format("cannot {} on {}: {}{}", action, name(), error_text(error), hint));
}

registration::Cache& Device::registrations() {
  return impl_->cache
             ? *impl_->cache
             : impl_->cache.emplace(*impl_, impl_->counters, impl_->gpu_driver, impl_->keeping);
}

// Only a driver that takes dma-bufs gets as far as looking at the descriptor.
bool Device::reaches_gpu() const {
  return impl_->gpu_driver != nullptr &&
         ibv_reg_dmabuf_mr(domain(), 0, getpagesize(), 0, -1, IBV_ACCESS_LOCAL_WRITE) == nullptr &&
         errno == EBADF;
}

std::vector<AsyncError> Device::take_async_errors() {
  if (impl_->cache) impl_->cache->service();
  std::vector<AsyncError> async_errors;
  bool changed = false;
  ibv_async_event event{};
  while (ibv_get_async_event(context(), &event) == 0) {
    ibv_ack_async_event(&event);
    changed |= may_change(event, surveyed());
    auto async_error = async_error_of(event, surveyed());
    if (async_error) async_errors.push_back(std::move(*async_error));
  }
  if (changed) up_ = impl_->look_again(async_errors);
  return async_errors;
}

bool take_cq_events(ibv_comp_channel* channel) {
  bool any = false;
  ibv_cq* source = nullptr;
  void* unused = nullptr;
  for (; ibv_get_cq_event(channel, &source, &unused) == 0; any = true) ibv_ack_cq_events(source, 1);
  return any;
}

void move_to(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr& attributes, int fields) {
  attributes.qp_state = state;
  errno = ibv_modify_qp(qp, &attributes, IBV_QP_STATE | fields);
  if (errno != 0) throw_system_error("set up a queue pair");
}

}  // namespace tagwire::verbs
