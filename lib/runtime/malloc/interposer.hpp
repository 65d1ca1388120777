// What libtagwire-malloc, which is preloaded, and libtagwire know of each other.
#pragma once

#include <cstddef>

namespace tagwire {

/// The calls of shm::Heap.
struct HeapCalls {
  static constexpr std::size_t least_block = 64 << 10;
  static constexpr std::size_t least_alignment = 4 << 10;

  void* (*allocate)(std::size_t bytes, std::size_t alignment, bool zeroed) noexcept;
  void* (*reallocate)(void* memory, std::size_t bytes) noexcept;
  std::size_t (*usable_size)(void* memory) noexcept;
  bool (*release)(void* memory) noexcept;
  bool (*trim)() noexcept;
  void (*before_fork)() noexcept;
  void (*after_fork_in_parent)() noexcept;
  void (*after_fork_in_child)() noexcept;
};

}  // namespace tagwire

/// Sends large blocks to `calls` for the rest of the process. False if it has a heap already. The
/// function is null unless libtagwire-malloc is loaded, and its number changes with HeapCalls.
extern "C" [[gnu::weak, gnu::visibility("default")]] bool tagwire_malloc_attach_1(
    const tagwire::HeapCalls* calls) noexcept;
