// One mapping of the heap, and the blocks in it.
#pragma once

#include <vector>

#include "lib/base/pool.hpp"
#include "transports/shm/heap.hpp"

namespace tagwire::shm {

struct Arena {
  Arena(std::size_t length, FreeExtents& its_free)
      : free(&its_free), blocks(length / Heap::least_block + 1) {}

  /// No two blocks start so close together that they share a slot.
  Extent*& slot_of(const void* start) {
    const std::size_t inside = static_cast<const std::byte*>(start) - stretch.memory.data();
    return blocks[inside / Heap::least_block];
  }

  /// It is not in the heap's present file. Its blocks stay valid, but have no keys, and their space
  /// is not used again.
  [[nodiscard]] bool is_retired() const { return free == nullptr; }

  HeapFile::Stretch stretch{};
  FreeExtents* free;
  std::vector<Extent*> blocks;
  std::size_t block_count = 0;
  Pool<Extent> extents;
  Extent* whole = nullptr;         ///< Its only extent, while it is the spare.
  std::byte* fork_copy = nullptr;  ///< Private memory with its contents, during a fork.
  bool is_private = false;         ///< Such a copy has taken its place.
};

}  // namespace tagwire::shm
