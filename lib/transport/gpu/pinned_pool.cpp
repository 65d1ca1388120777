#include "lib/transport/gpu/pinned_pool.hpp"

#include <sys/mman.h>

#include "lib/base/pages.hpp"

namespace tagwire::gpu {

PinnedPool::~PinnedPool() { clear(); }

void PinnedPool::clear() {
  for (PinnedBuffer& buffer : all_) {
    buffer.copy.reset();
    driver->unpin(buffer.memory);
    munmap(buffer.memory.data(), buffer.memory.size());
  }
  all_.clear();
  free_.clear();
}

PinnedBuffer* PinnedPool::take(const Allocation& user, Fault& fault) {
  if (exhausted()) return nullptr;
  if (free_.empty() && !grow()) {
    fault = while_pinning;
    return nullptr;
  }
  PinnedBuffer* buffer = free_.back();
  if (const Fault refusal = driver->pin(buffer->memory, user)) {
    fault = refusal | while_pinning;
    return nullptr;
  }
  free_.pop_back();
  return buffer;
}

bool PinnedPool::grow() {
  const std::size_t size = whole_pages(size_);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  free_.push_back(&all_.emplace_back(PinnedBuffer{{static_cast<std::byte*>(memory), size}}));
  counters_.add(Count::gpu_buffers_pinned);
  return true;
}

void PinnedPool::give_back(PinnedBuffer& buffer) {
  buffer.copy.reset();
  free_.push_back(&buffer);
}

}  // namespace tagwire::gpu
