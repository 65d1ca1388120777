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
#include <thread>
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

  /// Whole pages, for at least `least_block` bytes. Null if a limit forbids it.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment,
                               bool zeroed = false) noexcept;
  /// Takes a block of the heap. Null, with the block unchanged, where allocate() would be.
  [[nodiscard]] void* reallocate(void* memory, std::size_t bytes) noexcept;
  /// 0 if `memory` is not in the heap.
  [[nodiscard]] std::size_t usable_size(void* memory) noexcept;
  /// False if `memory` is not in the heap.
  [[nodiscard]] bool release(void* memory) noexcept;
  /// Gives back all freed pages, and says whether there were any.
  bool trim() noexcept;

  /// Always 0 once a file that file() has named is abandoned: peers would apply keys to that one.
  [[nodiscard]] std::uint64_t key_of(Bytes buffer);
  /// Throws Error.
  [[nodiscard]] FileAddress file();

  /// Makes blocks behave like malloc's: a page goes to the NUMA node that first touches it, and a
  /// forked child gets a copy. The caller then has to run the next three as fork handlers.
  void serve_malloc() { serves_malloc_ = true; }
  void before_fork() noexcept;
  void after_fork_in_parent() noexcept;
  void after_fork_in_child() noexcept;

 private:
  /// The bookkeeping calls malloc() and free(), which may lead back here, and is then turned away.
  class Mutex {
   public:
    void lock() {
      mutex_.lock();
      holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    void unlock() {
      holder_.store({}, std::memory_order_relaxed);
      mutex_.unlock();
    }
    [[nodiscard]] bool is_held_by_caller() const {
      return holder_.load(std::memory_order_relaxed) == std::this_thread::get_id();
    }

   private:
    std::mutex mutex_;
    std::atomic<std::thread::id> holder_;
  };

  Heap();
  ~Heap();

  void copy_for_child(Arena& arena);
  /// Starts afresh, with a new file.
  void retire_arenas();
  void retire_arenas_if_file_was_closed();

  [[nodiscard]] Arena* arena_of(const void* address) const;
  /// Null outside the heap. Ends the process if no block starts there.
  Extent* block_at(void* memory);
  FreeExtents& free_extents_of_this_node();
  Extent* add_arena(std::size_t least, FreeExtents& free);
  void remove_arena(Arena& arena);

  Extent* take_block(std::size_t length, std::size_t alignment) noexcept;
  Extent* cut_block(std::size_t length, std::size_t alignment, FreeExtents& free);
  [[nodiscard]] bool resize_in_place(Extent& block, std::size_t length);
  void free_last_freed();
  void free_block(Extent& block);
  /// Lists a block as free, joined with its free neighbours.
  void coalesce(Extent& block);
  void absorb(Extent& extent, Extent& neighbour);
  void list(Extent& extent);
  void unlist(Extent& extent);
  void purge(Extent& extent);

  const std::size_t page_size_;
  const bool under_memcheck_;
  bool serves_malloc_ = false;

  Mutex mutex_;
  HeapFile file_;
  bool file_is_known_ = false;                      ///< Whether file() has been called.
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
  bool gives_keys_ = true;  ///< Guarded like `arenas_`.
};

}  // namespace tagwire::shm

/// Of Heap::own(). Exported, so that the MPI library uses libtagwire's heap.
namespace tagwire::detail {

[[nodiscard]] TAGWIRE_API std::uint64_t heap_key_of(Bytes buffer);
[[nodiscard]] TAGWIRE_API shm::FileAddress heap_file();
[[nodiscard]] TAGWIRE_API registration::OwnMemory& heap_mappings();

}  // namespace tagwire::detail
