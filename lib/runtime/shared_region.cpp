#include "lib/runtime/shared_region.hpp"

#include <sys/mman.h>

#include "transports/shm/heap.hpp"
#include "transports/shm/segment.hpp"

namespace tagwire::detail {
namespace {

Fd open_memory(const MemoryHandle& handle) {
  return handle.pid != 0 ? shm::open_memfd(handle.pid, {handle.name, handle.descriptor}) : Fd{};
}

}  // namespace

SharedRegion::~SharedRegion() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

MemoryHandle SharedRegion::create(std::size_t size) try {
  const std::uint64_t name = random_word();
  memfd_ = shm::create_memfd(name);
  if (!shm::grow_file(memfd_, size) || !map(memfd_, size)) return {};
  return {name, getpid(), memfd_.get()};
} catch (const Error&) {
  return {};
}

bool SharedRegion::open(const MemoryHandle& handle, std::size_t size) {
  const Fd memfd = open_memory(handle);
  return memfd && map(memfd, size);
}

bool SharedRegion::map(const Fd& memfd, std::size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd.get(), 0);
  if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), size};
  return start != MAP_FAILED;
}

void SharedRegion::keep_near(std::size_t offset, std::size_t length) const {
  shm::prefer_this_numa_node(data() + offset, length);
}

MemoryHandle PeerHeap::own_handle() {
  const shm::FileAddress file = heap_file();
  return {file.name, getpid(), static_cast<std::int32_t>(file.descriptor)};
}

std::uint64_t PeerHeap::own_key(Bytes buffer) { return heap_key_of(buffer); }

std::byte* PeerHeap::reach(const MemoryHandle& heap, std::uint64_t key, std::size_t length) {
  if (!std::exchange(opened_, true)) view_.open(open_memory(heap));
  return view_.reach(key, length);
}

}  // namespace tagwire::detail
