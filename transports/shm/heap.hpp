// Users' memory that peers on the node can map, so that copying it takes no system call.
//
// Large blocks are cut from arenas, which are mapped stretches of one memfd for the process. All
// bookkeeping is in private memory, so neither a peer nor a forked child can disturb it. A key is
// an offset in the file plus one; 0 is for any other memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "tagwire/types.hpp"
#include "transports/shm/extents.hpp"
#include "transports/shm/heap_file.hpp"

namespace tagwire::shm {

/// Any thread may call it.
class Heap {
 public:
  /// Smaller blocks only ever hold eager messages.
  static constexpr std::size_t least_block = 64 << 10;
  /// Every block is aligned at least this well.
  static constexpr std::size_t least_alignment = 4 << 10;

  static Heap& own();

  /// Whole pages, for at least `least_block` bytes. Null if a limit forbids it, or if `alignment`
  /// is above a page's.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) noexcept;
  /// False if `memory` is not in the heap.
  [[nodiscard]] bool release(void* memory) noexcept;

  [[nodiscard]] std::uint64_t key_of(Bytes buffer);
  /// Throws Error.
  [[nodiscard]] FileAddress file();

 private:
  Heap();
  ~Heap();
  void leave_file_to_parent();

  [[nodiscard]] Arena* arena_of(const void* address) const;
  FreeExtents& free_extents_of_this_node();
  Extent* add_arena(std::size_t least, FreeExtents& free);
  void remove_arena(Arena& arena);

  Extent* cut_block(std::size_t length, FreeExtents& free);
  void free_block(Extent& block);
  /// Makes a block of the first `length` bytes.
  void split(Extent& extent, std::size_t length);
  /// Lists a block as free, joined with its free neighbours.
  void coalesce(Extent& block);
  void absorb(Extent& extent, Extent& neighbour);
  void list(Extent& extent);
  void unlist(Extent& extent);
  void purge(Extent& extent);

  const std::size_t page_size_;
  const bool under_memcheck_;

  std::mutex mutex_;
  HeapFile file_;
  std::vector<std::unique_ptr<FreeExtents>> free_;  ///< By NUMA node.
  List<Extent, Cached> cached_;                     ///< Free and dirty, the oldest first.
  std::size_t cached_bytes_ = 0;
  /// Still a block to its arena, since the next request is often for the same length.
  Extent* last_freed_ = nullptr;
  std::size_t mapped_bytes_ = 0;
  Arena* spare_ = nullptr;  ///< The one arena that may have no block.

  /// Changing `arenas_` takes both mutexes, so that key_of() seldom waits for an allocation.
  std::shared_mutex arenas_mutex_;
  std::map<const void*, std::unique_ptr<Arena>, std::greater<>> arenas_;  ///< By address.
  std::atomic<bool> used_ = false;
};

}  // namespace tagwire::shm

/// Of Heap::own(). Exported, so that the MPI library uses libtagwire's heap.
namespace tagwire::detail {

[[nodiscard]] TAGWIRE_API std::uint64_t heap_key_of(Bytes buffer);
[[nodiscard]] TAGWIRE_API shm::FileAddress heap_file();

}  // namespace tagwire::detail
