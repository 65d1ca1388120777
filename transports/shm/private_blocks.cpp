#include "transports/shm/private_blocks.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "lib/transport/memcheck.hpp"
#include "transports/shm/heap.hpp"

namespace tagwire::shm {
namespace {

/// A checker of memory has to see each block come and go.
bool caching_is_allowed() {
#ifdef __SANITIZE_ADDRESS__
  return false;
#else
  return !memcheck::running();
#endif
}

/// Freed blocks, by their length in cache lines.
class ThreadCache {
 public:
  static constexpr std::size_t most_lines = Heap::least_block / line_size;

  ThreadCache() = default;
  ThreadCache(const ThreadCache&) = delete;
  ThreadCache& operator=(const ThreadCache&) = delete;
  ~ThreadCache() { clear(); }

  void* take(std::size_t lines) {
    FreeBlock* block = first_[lines];
    if (block == nullptr) return nullptr;
    first_[lines] = block->next;
    bytes_ -= lines * line_size;
    return block;
  }

  void put(void* block, std::size_t lines) {
    // Starting afresh also drops the lengths that are no longer asked for.
    if (bytes_ + lines * line_size > most_bytes) clear();
    first_[lines] = new (block) FreeBlock{first_[lines]};
    bytes_ += lines * line_size;
  }

 private:
  static constexpr std::size_t most_bytes = 1 << 20;

  struct FreeBlock {
    FreeBlock* next;
  };

  [[gnu::noinline]] void clear() {
    for (std::size_t lines = 0; bytes_ > 0; ++lines) {
      while (void* block = take(lines)) std::free(block);
    }
  }

  std::size_t bytes_ = 0;
  std::array<FreeBlock*, most_lines + 1> first_{};
};

/// Null until the thread first allocates, and again while it exits.
thread_local ThreadCache* thread_cache = nullptr;

struct ThreadCacheOwner {
  ThreadCacheOwner() {
    if (caching_is_allowed()) thread_cache = new (std::nothrow) ThreadCache;
  }
  ThreadCacheOwner(const ThreadCacheOwner&) = delete;
  ThreadCacheOwner& operator=(const ThreadCacheOwner&) = delete;
  ~ThreadCacheOwner() { delete std::exchange(thread_cache, nullptr); }
};

std::size_t lines_for(std::size_t bytes) {
  return std::max<std::size_t>((bytes + line_size - 1) / line_size, 1);
}

[[gnu::noinline]] void* allocate_afresh(std::size_t bytes, std::size_t alignment) {
  thread_local const ThreadCacheOwner owner;
  if (thread_cache != nullptr && bytes < Heap::least_block) bytes = lines_for(bytes) * line_size;
  void* block = nullptr;
  return posix_memalign(&block, std::max(alignment, line_size), bytes) == 0 ? block : nullptr;
}

}  // namespace

void* allocate_private_block(std::size_t bytes, std::size_t alignment) noexcept {
  ThreadCache* cache = thread_cache;
  if (cache != nullptr && bytes < Heap::least_block && alignment <= line_size) {
    if (void* block = cache->take(lines_for(bytes))) return block;
  }
  return allocate_afresh(bytes, alignment);
}

void release_private_block(void* block) noexcept {
  ThreadCache* cache = thread_cache;
  if (cache != nullptr && reinterpret_cast<std::uintptr_t>(block) % line_size == 0) {
    const std::size_t lines = malloc_usable_size(block) / line_size;
    if (lines > 0 && lines <= ThreadCache::most_lines) return cache->put(block, lines);
  }
  std::free(block);
}

}  // namespace tagwire::shm
