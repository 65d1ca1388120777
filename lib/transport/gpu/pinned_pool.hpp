// The host buffers through which one queue stages windows in one direction.
#pragma once

#include <deque>
#include <vector>

#include "lib/base/counters.hpp"
#include "lib/transport/gpu/driver.hpp"

namespace tagwire::gpu {

struct PinnedBuffer {
  MutableBytes memory;  ///< Mapped by us, so that it outlasts a reset of the device.
  std::unique_ptr<Copy> copy{};
};

/// Maps and pins each buffer at its first use.
class PinnedPool {
 public:
  PinnedPool(std::size_t buffers, std::size_t size, Counters& counters)
      : most_(buffers), size_(size), counters_(counters) {}
  PinnedPool(const PinnedPool&) = delete;
  PinnedPool& operator=(const PinnedPool&) = delete;
  ~PinnedPool();

  /// Null if all are in use, or else with `fault` set.
  [[nodiscard]] PinnedBuffer* take(const Allocation& user, Fault& fault);
  /// Waits for its copy.
  void give_back(PinnedBuffer& buffer);
  [[nodiscard]] std::size_t in_use() const { return all_.size() - free_.size(); }
  [[nodiscard]] bool exhausted() const { return in_use() == most_; }
  /// Unpins and unmaps all buffers, of which none may be in use.
  void clear();

 private:
  bool grow();

  std::size_t most_;
  std::size_t size_;
  Counters& counters_;
  std::deque<PinnedBuffer> all_;
  std::vector<PinnedBuffer*> free_;
};

}  // namespace tagwire::gpu
