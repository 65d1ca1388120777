// GPU memory at either end of an operation on a region. Every copy here is waited for.
#pragma once

#include "lib/protocol/remote/target.hpp"
#include "lib/transport/gpu/payload.hpp"

namespace tagwire::protocol {

// For a region that has GPU memory, and bytes that it contains.
[[nodiscard]] gpu::Fault read_region(const detail::LocalRegion& region, std::uint64_t offset,
                                     MutableBytes out);
[[nodiscard]] gpu::Fault write_region(const detail::LocalRegion& region, std::uint64_t offset,
                                      Bytes in);
/// Does an atomic operation, under the same locks as on the host's memory.
[[nodiscard]] gpu::Fault update_region(const detail::LocalRegion& region, const RangeLocks& locks,
                                       const RegionAccess& access);

/// Host memory that stands in for those of an origin's buffers that are on a GPU. Needs a driver.
class Mirror {
 public:
  explicit Mirror(const RegionAccess& access);

  [[nodiscard]] bool is_needed() const { return data_.on_gpu() || result_.on_gpu(); }
  [[nodiscard]] bool is_loaded() const { return memory_ != nullptr; }
  /// Of a put or a get: the allocation that has its buffer.
  [[nodiscard]] const gpu::Allocation& allocation() const {
    return (data_.on_gpu() ? data_ : result_).allocation();
  }
  /// Does a put or a get on memory that this process has mapped, which needs no load().
  [[nodiscard]] gpu::Fault copy_directly(std::byte* mapped) const;

  /// Fetches the operands, and points the buffers of `access` here.
  [[nodiscard]] Status load(RegionAccess& access);
  /// Writes the result back.
  [[nodiscard]] Status store() const;

 private:
  std::size_t length_;
  const Accumulation* accumulation_;
  gpu::Payload data_;
  gpu::Payload result_;
  std::unique_ptr<std::byte[]> memory_;  ///< The result, then the operands.
};

}  // namespace tagwire::protocol
