#include "lib/transport/registration/gpu_regions.hpp"

#include <algorithm>

namespace tagwire::registration {
namespace {

/// Each holds a descriptor, and a part of the GPU's window on the bus.
constexpr std::size_t most_gpu_regions = 64;

}  // namespace

GpuRegions::~GpuRegions() {
  // A forked child shares the device's descriptor, and would deregister its parent's keys.
  if (getpid() != owner_) return;
  for (const Held& held : regions_) registrar_.deregister_memory(held.keys);
}

template <class Predicate>
std::size_t GpuRegions::drop_idle(const Predicate& is_unwanted) {
  return regions_.remove_if([&](const Held& held) {
    if (held.users > 0 || !is_unwanted(held)) return false;
    if (getpid() == owner_) registrar_.deregister_memory(held.keys);
    return true;
  });
}

const Region* GpuRegions::acquire(const gpu::Allocation& owner, Bytes memory, Access access) {
  const auto found = std::ranges::find_if(regions_, [&](const Held& held) {
    return held.allocation_id == owner.id && held.access == access &&
           held.memory.data() == memory.data() && held.memory.size() == memory.size();
  });
  if (found != regions_.end()) {
    counters_.add(Count::registration_hits);
    regions_.splice(regions_.end(), regions_, found);
    ++found->users;
    return &*found;
  }
  service();
  std::size_t left = regions_.size();
  counters_.add(Count::registration_evictions,
                drop_idle([&](const Held&) { return left-- >= most_gpu_regions; }));
  std::optional<gpu::DmaBuf> exported;
  if (regions_.size() < most_gpu_regions) exported = driver_.dma_buf(owner, memory);
  const auto try_it = [&] {
    return registrar_.register_dma_buf(memory, exported->fd.get(), exported->offset, access);
  };
  std::optional<Keys> keys = exported ? try_it() : std::nullopt;
  if (exported && !keys && evict_idle()) keys = try_it();
  counters_.add(keys ? Count::gpu_registrations : Count::registration_refusals);
  if (!keys) return nullptr;
  return &regions_.emplace_back(
      Held{{memory, *keys, true}, owner.id, access, std::move(exported->fd), 1});
}

void GpuRegions::release(const Region& region) {
  auto& released = static_cast<Held&>(const_cast<Region&>(region));
  if (--released.users == 0 && released.access == Access::remote_both)
    drop_idle([](const Held& held) { return held.access == Access::remote_both; });
}

// A dma-buf keeps a freed block from being used again.
void GpuRegions::service() {
  counters_.add(Count::registration_invalidations, drop_idle([&](const Held& held) {
                  const auto now = driver_.locate(held.memory.data());
                  return !now || now->id != held.allocation_id;
                }));
}

bool GpuRegions::evict_idle() {
  const std::size_t evicted = drop_idle([](const Held&) { return true; });
  counters_.add(Count::registration_evictions, evicted);
  return evicted > 0;
}

}  // namespace tagwire::registration
