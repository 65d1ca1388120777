// The part of a cache that has GPU memory, which is registered through dma-bufs.
#pragma once

#include <list>

#include "lib/transport/gpu/driver.hpp"
#include "lib/transport/registration/cache.hpp"

namespace tagwire::registration {

/// The kernel reports nothing when such memory is freed, so a region goes by its allocation's id.
class GpuRegions {
 public:
  GpuRegions(Registrar& registrar, Counters& counters, gpu::Driver& driver)
      : registrar_(registrar), counters_(counters), driver_(driver) {}
  GpuRegions(const GpuRegions&) = delete;
  GpuRegions& operator=(const GpuRegions&) = delete;
  ~GpuRegions();

  // As a Cache's.
  const Region* acquire(const gpu::Allocation& owner, Bytes memory, Access access);
  void release(const Region& region);
  void service();
  bool evict_idle();

 private:
  struct Held : Region {
    std::uint64_t allocation_id;
    Access access;
    Fd dma_buf;  ///< Some of libfabric's providers use it for as long as the region lasts.
    std::size_t users;
  };

  /// Deregisters the idle regions that `is_unwanted` picks, and returns how many.
  template <class Predicate>
  std::size_t drop_idle(const Predicate& is_unwanted);

  Registrar& registrar_;
  Counters& counters_;
  gpu::Driver& driver_;
  const pid_t owner_ = getpid();
  std::list<Held> regions_;  ///< The least recently used is at the front.
};

}  // namespace tagwire::registration
