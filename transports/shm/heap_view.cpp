#include "transports/shm/heap_view.hpp"

#include <sys/mman.h>

#include <bit>

namespace tagwire::shm {

void HeapView::open(const Fd& memfd) {
  if (*this || !memfd) return;
  const auto page = static_cast<std::size_t>(getpagesize());
  void* start = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED, memfd.get(), 0);
  if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), page};
}

void HeapView::close() {
  if (*this) munmap(bytes_.data(), bytes_.size());
  bytes_ = {};
}

std::byte* HeapView::reach(std::uint64_t key, std::size_t length) {
  if (!*this || key > most_heap_bytes || length > most_heap_bytes) return nullptr;
  if (const std::size_t end = key - 1 + length; end > bytes_.size()) {
    void* start = mremap(bytes_.data(), bytes_.size(), std::bit_ceil(end), MREMAP_MAYMOVE);
    if (start == MAP_FAILED) return nullptr;
    bytes_ = {static_cast<std::byte*>(start), std::bit_ceil(end)};
  }
  return bytes_.data() + (key - 1);
}

}  // namespace tagwire::shm
