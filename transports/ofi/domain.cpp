#include "transports/ofi/domain.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "lib/transport/gpu/driver.hpp"
#include "transports/ofi/providers.hpp"

namespace tagwire::ofi {
namespace {

using namespace std::chrono_literals;
using registration::Access;

/// Well above all that Resources lets be under way.
constexpr std::size_t completion_room = 4096;
constexpr Duration polling_interval = 500us;

std::uint64_t flags_for(Access access) {
  switch (access) {
    case Access::local_read: return FI_WRITE;
    case Access::local_write: return FI_READ | FI_WRITE;
    case Access::remote_read: return FI_REMOTE_READ;
    case Access::remote_write: return FI_REMOTE_WRITE;
    case Access::remote_both: return FI_REMOTE_READ | FI_REMOTE_WRITE;
  }
  return 0;
}

bool has_cuda(const TransportContext& context) {
  return context.gpu != nullptr && context.gpu->name() == "cuda";
}

}  // namespace

Domain::Domain(const TransportContext& context)
    : info_(find_offer(context.settings, context.device, has_cuda(context))),
      gpu_(has_cuda(context) && (info_->caps & FI_HMEM) != 0 &&
                   info_->fabric_attr->api_version >= dma_buf_version
               ? context.gpu
               : nullptr),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll instance")),
      cache_(*this, context.counters, gpu_,
             {context.own_memory, context.settings.registration_cache}) {
  fid_fabric* fabric = nullptr;
  check(fi_fabric(info_->fabric_attr, &fabric, nullptr), "open the fabric");
  fabric_.reset(fabric);
  if (connected()) {
    fi_eq_attr wanted{};
    wanted.wait_obj = FI_WAIT_FD;
    events_ = make(fi_eq_open, fabric, &wanted, "open an event queue");
    watch(events_->fid);
  }
  domain_ = make(fi_domain, fabric, info_.get(), "open the domain");

  fi_cq_attr wanted{};
  wanted.size = completion_room;
  wanted.format = FI_CQ_FORMAT_DATA;
  const auto opens_with = [&](fi_wait_obj kind) {
    wanted.wait_obj = kind;
    fid_cq* queue = nullptr;
    if (fi_cq_open(get(), &wanted, &queue, nullptr) == 0) completions_.reset(queue);
    return completions_ != nullptr;
  };
  // Given one descriptor to offer, tcp spins on epoll instead of poll, which costs a sixth more.
  if (connected() && std::string_view{info_->fabric_attr->prov_name} == "tcp" &&
      opens_with(FI_WAIT_POLLFD)) {
    listed_.emplace();
  } else if (wakes_sleepers(*info_) && opens_with(FI_WAIT_FD)) {
    watch(completions_->fid);
  } else {
    can_wait_ = false;
    wanted.wait_obj = FI_WAIT_NONE;
    completions_ = make(fi_cq_open, get(), &wanted, "open a completion queue");
  }
}

void Domain::watch(fid& queue) {
  int descriptor = -1;
  epoll_event readable{EPOLLIN, {}};
  can_wait_ = can_wait_ && fi_control(&queue, FI_GETWAIT, &descriptor) == 0 &&
              epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &readable) == 0;
}

Duration Domain::prepare_sleep() {
  if (!can_wait_) return polling_interval;
  std::array queues{&completions_->fid, connected() ? &events_->fid : nullptr};
  const int result = fi_trywait(fabric(), queues.data(), connected() ? 2 : 1);
  if (result == -FI_EAGAIN) return Duration::zero();
  return result == 0 && (!listed_ || watch_listed()) ? Duration::max() : polling_interval;
}

bool Domain::watch_listed() {
  std::vector<pollfd> now(listed_->size());
  fi_wait_pollfd list{0, now.size(), now.data()};
  int result = 0;
  while ((result = fi_control(&completions_->fid, FI_GETWAIT, &list)) == -FI_ETOOSMALL) {
    now.resize(list.nfds);
    list.fd = now.data();
  }
  if (result != 0) return false;
  now.resize(list.nfds);
  // The first is libfabric's own signal that the list has changed, which only its own waits reset.
  if (!now.empty()) now.front().fd = -1;
  const auto same = [](pollfd one, pollfd other) {
    return one.fd == other.fd && one.events == other.events;
  };
  if (list.change_index == list_version_ && std::ranges::equal(now, *listed_, same)) return true;
  for (const pollfd& it : *listed_) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, it.fd, nullptr);
  bool all = true;
  for (const pollfd& it : now) {
    epoll_event wanted{static_cast<std::uint32_t>(it.events), {}};
    all &= it.fd < 0 || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, it.fd, &wanted) == 0;
  }
  listed_ = std::move(now);
  list_version_ = all ? std::optional{list.change_index} : std::nullopt;
  return all;
}

// Without FI_MR_HMEM a provider would take GPU memory unregistered, but by means of its own.
bool Domain::wants_descriptor_for(Bytes memory) const {
  return wants_descriptors() || (reaches_gpu() && gpu_->locate(memory.data()));
}

int Domain::register_on_gpu(const DmaBufRange& range, std::uint64_t access, std::uint64_t key,
                            fid_mr** made) const {
  const auto owner = gpu_->locate(reinterpret_cast<const void*>(range.base + range.offset));
  if (!owner) return -FI_EINVAL;
  RegionAttributes attributes{};
  fi_mr_attr& wanted = attributes.known;
  wanted.mr_iov = reinterpret_cast<const iovec*>(&range);
  wanted.iov_count = 1;
  wanted.access = access;
  wanted.requested_key = key;
  wanted.iface = FI_HMEM_CUDA;
  wanted.device.cuda = owner->device;
  return fi_mr_regattr(get(), &wanted, dma_buf_flag, made);
}

int Domain::register_memory(Bytes memory, std::uint64_t access, const DmaBufRange* dma_buf,
                            Owned<fid_mr>& region) {
  const std::size_t key_bits = 8 * std::clamp<std::size_t>(info_->domain_attr->mr_key_size, 1, 8);
  fid_mr* made = nullptr;
  int result = -FI_ENOKEY;
  // A key that we choose is random, so that a late or stray write finds nothing under it.
  for (int tries = 0; result == -FI_ENOKEY && tries < 16; ++tries) {
    const std::uint64_t key = has(FI_MR_PROV_KEY) ? 0 : random_word() >> (65 - key_bits);
    result = dma_buf != nullptr ? register_on_gpu(*dma_buf, access, key, &made)
                                : fi_mr_reg(get(), memory.data(), memory.size(), access, 0, key, 0,
                                            &made, nullptr);
  }
  if (result != 0) return result;
  region.reset(made);
  if (!binds_regions()) return 0;
  result = region_owner_ != nullptr ? fi_mr_bind(made, &region_owner_->fid, 0) : -FI_EOPBADSTATE;
  return result != 0 ? result : fi_mr_enable(made);
}

Owned<fid_mr> Domain::pin(MutableBytes memory) {
  Owned<fid_mr> region;
  if (wants_descriptors()) {
    check(register_memory(memory, FI_SEND | FI_RECV | FI_READ | FI_WRITE, nullptr, region),
          "register its buffers (see ulimit -l)");
  }
  return region;
}

std::optional<registration::Keys> Domain::register_memory(Bytes memory, Access access) {
  return keys_for(memory, access, nullptr);
}

std::optional<registration::Keys> Domain::register_dma_buf(Bytes memory, int fd,
                                                           std::uint64_t offset, Access access) {
  const DmaBufRange range{fd, offset, memory.size(),
                          reinterpret_cast<std::uintptr_t>(memory.data()) - offset};
  return keys_for(memory, access, &range);
}

std::optional<registration::Keys> Domain::keys_for(Bytes memory, Access access,
                                                   const DmaBufRange* dma_buf) {
  Owned<fid_mr> region;
  errno = -register_memory(memory, flags_for(access), dma_buf, region);
  if (errno != 0) return std::nullopt;
  fid_mr* kept = region.release();
  return {{kept, reinterpret_cast<std::uintptr_t>(fi_mr_desc(kept)), fi_mr_key(kept)}};
}

void Domain::deregister_memory(const registration::Keys& keys) {
  Closer{}(static_cast<fid_mr*>(keys.handle));
}

RemoteBuffer Domain::remote(const registration::Region& region, Bytes part) const {
  const std::byte* origin = has(FI_MR_VIRT_ADDR) ? nullptr : region.memory.data();
  return {reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(origin),
          region.keys.remote};
}

}  // namespace tagwire::ofi
