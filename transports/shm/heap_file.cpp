#include "transports/shm/heap_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "transports/shm/heap_view.hpp"

namespace tagwire::shm {
namespace {

/// A memfd is not counted against the kernel's limit on promised memory, so ask about other memory.
bool kernel_would_grant(std::size_t length) {
  void* trial = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, length) == 0;
}

}  // namespace

FileAddress HeapFile::address() {
  if (!memfd_) {
    name_ = random_word();
    memfd_ = create_memfd(name_);
  }
  return {name_, memfd_.get()};
}

std::size_t HeapFile::first_gap(std::size_t length) const {
  std::size_t gap = 0;
  for (const auto& [offset, taken] : mapped_) {
    if (offset - gap >= length) break;
    gap = offset + taken;
  }
  return gap;
}

std::optional<HeapFile::Stretch> HeapFile::map(std::size_t length) {
  address();
  const std::size_t offset = first_gap(length);
  const std::size_t end = offset + length;
  if (end > most_heap_bytes || !kernel_would_grant(length)) return std::nullopt;
  if (end > size_) {
    if (!grow_file(memfd_, end)) return std::nullopt;
    size_ = end;
  }
  mapped_.emplace(offset, length);
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, memfd_.get(), offset);
  if (start == MAP_FAILED) {
    mapped_.erase(offset);
    return std::nullopt;
  }
  // A peer may be the first to write.
  prefer_this_numa_node(start, length);
  return Stretch{{static_cast<std::byte*>(start), length}, offset};
}

void HeapFile::discard(const Stretch& stretch, Bytes part) {
  fallocate(memfd_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            stretch.offset + (part.data() - stretch.memory.data()), part.size());
}

void HeapFile::unmap(const Stretch& stretch) {
  munmap(stretch.memory.data(), stretch.memory.size());
  mapped_.erase(stretch.offset);
}

}  // namespace tagwire::shm
