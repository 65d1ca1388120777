#include "transports/shm/heap_view.hpp"

#include <sys/mman.h>

#include <bit>
#include <cerrno>

namespace tagwire::shm {

struct HeapView::Pinned {
  explicit Pinned(MutableBytes its_bytes) : bytes(its_bytes) {}
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned() { munmap(bytes.data(), bytes.size()); }

  MutableBytes bytes;
};

void HeapView::open(const Fd& memfd) {
  if (*this || !memfd) return;
  const auto page = static_cast<std::size_t>(getpagesize());
  void* start = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED, memfd.get(), 0);
  if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), page};
}

void HeapView::close() {
  if (*this) munmap(bytes_.data(), bytes_.size());
  bytes_ = {};
  pinned_.reset();
  known_size_ = 0;
}

std::byte* HeapView::reach(std::uint64_t key, std::size_t length) {
  if (!*this || key > most_heap_bytes || length > most_heap_bytes) return nullptr;
  const std::size_t end = key - 1 + length;
  if (end > bytes_.size()) {
    void* start = mremap(bytes_.data(), bytes_.size(), std::bit_ceil(end), MREMAP_MAYMOVE);
    if (start == MAP_FAILED) return nullptr;
    bytes_ = {static_cast<std::byte*>(start), std::bit_ceil(end)};
  }
  return file_reaches(end) ? bytes_.data() + (key - 1) : nullptr;
}

std::shared_ptr<std::byte> HeapView::pin(std::uint64_t key, std::size_t length) {
  if (reach(key, length) == nullptr) return nullptr;
  if (!pinned_ || pinned_->bytes.size() < key - 1 + length) {
    // An old size of zero asks for a further mapping of the same pages.
    void* start = mremap(bytes_.data(), 0, bytes_.size(), MREMAP_MAYMOVE);
    if (start == MAP_FAILED) return nullptr;
    pinned_ = std::make_shared<Pinned>(MutableBytes{static_cast<std::byte*>(start), bytes_.size()});
  }
  return {pinned_, pinned_->bytes.data() + (key - 1)};
}

bool HeapView::file_reaches(std::size_t end) {
  if (end <= known_size_) return true;
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t last = (end - 1) / page * page;
  // Before Linux 5.14 this fails with EINVAL, and the peer has to be trusted.
  if (madvise(&bytes_[last], page, MADV_POPULATE_READ) != 0 && errno == EFAULT) return false;
  known_size_ = last + page;
  return true;
}

}  // namespace tagwire::shm
