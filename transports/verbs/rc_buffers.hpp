// Memory of rc's own that the device may read and write.
#pragma once

#include <cstring>

#include "lib/base/pages.hpp"
#include "transports/verbs/device.hpp"

namespace tagwire::verbs::rc {

constexpr std::size_t max_payload = 8 << 10;
/// Holds a message with its header, in whole cache lines.
constexpr std::size_t buffer_size = max_payload + 64;

class Buffers {
 public:
  /// Throws Error.
  Buffers(Device& device, std::size_t count, std::size_t size)
      : size_(size),
        memory_(allocate_pages(count * size)),
        region_(device.pin({memory_.get(), whole_pages(count * size)})) {
    std::memset(memory_.get(), 0, count * size);  // Memory checkers do not see the device write.
  }

  [[nodiscard]] std::byte* at(std::size_t index) const { return memory_.get() + index * size_; }
  [[nodiscard]] ibv_sge piece(const std::byte* start, std::size_t length) const {
    return {reinterpret_cast<std::uintptr_t>(start), static_cast<std::uint32_t>(length),
            region_->lkey};
  }

 private:
  std::size_t size_;
  Pages memory_;
  Owned<ibv_mr, ibv_dereg_mr> region_;
};

}  // namespace tagwire::verbs::rc
