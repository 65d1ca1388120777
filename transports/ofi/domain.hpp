// One provider on one device: its queues, its sleeping, and its rules for memory.
#pragma once

#include <poll.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <optional>
#include <vector>

#include "lib/base/system.hpp"
#include "lib/transport/registration/cache.hpp"
#include "lib/transport/transport.hpp"
#include "transports/ofi/dma_buf.hpp"
#include "transports/ofi/handles.hpp"

namespace tagwire::ofi {

class Domain final : registration::Registrar {
 public:
  /// Throws Error.
  explicit Domain(const TransportContext& context);

  [[nodiscard]] fi_info& info() const { return *info_; }
  [[nodiscard]] bool connected() const { return info_->ep_attr->type == FI_EP_MSG; }
  [[nodiscard]] fid_fabric* fabric() const { return fabric_.get(); }
  [[nodiscard]] fid_domain* get() const { return domain_.get(); }
  [[nodiscard]] fid_cq* completions() const { return completions_.get(); }
  /// Only if connected().
  [[nodiscard]] fid_eq* events() const { return events_.get(); }

  /// Whether regions belong to an endpoint, and so must be closed before it.
  [[nodiscard]] bool binds_regions() const { return has(FI_MR_ENDPOINT); }
  /// If binds_regions(), regions are bound to this from now on.
  void bind_regions_to(fid_ep* endpoint) { region_owner_ = endpoint; }
  /// Whether even local buffers need a region.
  [[nodiscard]] bool wants_descriptors() const { return has(FI_MR_LOCAL); }
  /// The same for one of the program's, which may be on a GPU if reaches_gpu().
  [[nodiscard]] bool wants_descriptor_for(Bytes memory) const;
  [[nodiscard]] bool reaches_gpu() const { return gpu_ != nullptr; }
  /// For our own buffers. Null unless wants_descriptors(). Throws Error.
  Owned<fid_mr> pin(MutableBytes memory);
  registration::Cache& registrations() { return cache_; }

  [[nodiscard]] static void* descriptor_of(const registration::Region* region) {
    return region != nullptr ? reinterpret_cast<void*>(region->keys.local) : nullptr;
  }
  [[nodiscard]] RemoteBuffer remote(const registration::Region& region, Bytes part) const;

  /// How long one may sleep on descriptor() from now on.
  Duration prepare_sleep();
  [[nodiscard]] int descriptor() const { return epoll_.get(); }

 private:
  [[nodiscard]] bool has(int mr_mode) const { return (info_->domain_attr->mr_mode & mr_mode) != 0; }
  void watch(fid& queue);
  /// Follows the changing list of descriptors that the completion queue has.
  bool watch_listed();
  /// `dma_buf` is null for the host's memory.
  int register_memory(Bytes memory, std::uint64_t access, const DmaBufRange* dma_buf,
                      Owned<fid_mr>& region);
  int register_on_gpu(const DmaBufRange& range, std::uint64_t access, std::uint64_t key,
                      fid_mr** made) const;
  std::optional<registration::Keys> keys_for(Bytes memory, registration::Access access,
                                             const DmaBufRange* dma_buf);
  std::optional<registration::Keys> register_memory(Bytes memory,
                                                    registration::Access access) override;
  std::optional<registration::Keys> register_dma_buf(Bytes memory, int fd, std::uint64_t offset,
                                                     registration::Access access) override;
  void deregister_memory(const registration::Keys& keys) override;

  Owned<fi_info> info_;
  gpu::Driver* gpu_;  ///< Null unless the provider takes its memory.
  Owned<fid_fabric> fabric_;
  Owned<fid_eq> events_;
  Owned<fid_domain> domain_;
  Owned<fid_cq> completions_;
  Fd epoll_;
  bool can_wait_ = true;
  std::optional<std::vector<pollfd>> listed_;  ///< Unset if the queue has just one.
  std::optional<std::uint64_t> list_version_;
  fid_ep* region_owner_ = nullptr;
  registration::Cache cache_;
};

}  // namespace tagwire::ofi
