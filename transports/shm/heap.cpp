#include "transports/shm/heap.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>

#include "tagwire/types.hpp"

namespace tagwire::shm {
namespace {

/// Smaller blocks only ever hold eager messages.
constexpr std::size_t least_block = 64 << 10;
constexpr std::size_t most_bytes = std::size_t{1} << 46;

/// Growing past this would raise SIGXFSZ.
std::size_t file_size_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  return std::min<std::size_t>(limit.rlim_cur, most_bytes);
}

/// A memfd is not counted against the kernel's limit on promised memory, so ask about other memory.
bool kernel_would_grant(std::size_t length) {
  void* trial = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, length) == 0;
}

}  // namespace

Heap& Heap::own() {
  static Heap& heap = *new Heap;  // Exit handlers may still free memory.
  return heap;
}

Heap::Heap() {
  pthread_atfork([] { own().mutex_.lock(); }, [] { own().mutex_.unlock(); },
                 [] {
                   // The file stays the parent's. The child may only unmap what it has of it.
                   Heap& heap = own();
                   std::construct_at(&heap.mutex_);
                   for (auto& [address, block] : heap.blocks_) block.key = 0;
                   heap.memfd_.reset();
                 });
}

void Heap::open() {
  if (memfd_) return;
  name_ = random_word();
  memfd_ = create_memfd(name_);
  size_ = 0;
  gaps_.clear();
}

FileAddress Heap::file() {
  const std::unique_lock lock{mutex_};
  open();
  return {name_, memfd_.get()};
}

void* Heap::allocate(std::size_t bytes, std::size_t alignment) {
  const auto page = static_cast<std::size_t>(getpagesize());
  if (bytes >= least_block && alignment <= page && kernel_would_grant(bytes)) {
    if (void* block = map_block((bytes + page - 1) / page * page)) return block;
  }
  void* memory = nullptr;
  return posix_memalign(&memory, std::max(alignment, line_size), bytes) == 0 ? memory : nullptr;
}

void* Heap::map_block(std::size_t length) {
  const std::unique_lock lock{mutex_};
  try {
    open();
  } catch (const Error&) {
    return nullptr;
  }
  const auto fits = [&](const auto& gap) { return gap.second >= length; };
  auto gap = std::ranges::find_if(gaps_, fits);
  if (gap == gaps_.end()) {
    const std::size_t grown = size_ + length;
    if (grown > file_size_limit() || ftruncate(memfd_.get(), grown) != 0) return nullptr;
    add_gap(std::exchange(size_, grown), length);
    gap = std::prev(gaps_.end());
  }
  const auto [offset, room] = *gap;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, memfd_.get(), offset);
  if (start == MAP_FAILED) return nullptr;
  // A peer may be the first to write.
  prefer_this_numa_node(start, length);
  gaps_.erase(gap);
  if (room > length) gaps_.emplace(offset + length, room - length);
  blocks_[reinterpret_cast<std::uintptr_t>(start)] = {length, offset + 1};
  used_.store(true, std::memory_order_relaxed);
  return start;
}

void Heap::add_gap(std::size_t offset, std::size_t length) {
  if (const auto above = gaps_.extract(offset + length)) length += above.mapped();
  const auto next = gaps_.lower_bound(offset);
  if (next != gaps_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
    std::prev(next)->second += length;
  } else {
    gaps_.emplace(offset, length);
  }
}

void Heap::release(void* memory) {
  const std::unique_lock lock{mutex_};
  const auto found = blocks_.extract(reinterpret_cast<std::uintptr_t>(memory));
  if (!found) return std::free(memory);
  const auto [length, key] = found.mapped();
  munmap(memory, length);
  if (key == 0) return;
  fallocate(memfd_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, key - 1, length);
  add_gap(key - 1, length);
}

std::uint64_t Heap::key_of(Bytes buffer) {
  if (!used_.load(std::memory_order_relaxed)) return 0;
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.data());
  const std::shared_lock lock{mutex_};
  const auto below = blocks_.lower_bound(address);
  if (below == blocks_.end()) return 0;
  const auto [length, key] = below->second;
  const std::size_t inside = address - below->first;
  return key != 0 && inside + buffer.size() <= length ? key + inside : 0;
}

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
  if (!*this || key > most_bytes || length > most_bytes) return nullptr;
  if (const std::size_t end = key - 1 + length; end > bytes_.size()) {
    void* start = mremap(bytes_.data(), bytes_.size(), std::bit_ceil(end), MREMAP_MAYMOVE);
    if (start == MAP_FAILED) return nullptr;
    bytes_ = {static_cast<std::byte*>(start), std::bit_ceil(end)};
  }
  return bytes_.data() + (key - 1);
}

}  // namespace tagwire::shm
