// What becomes of the heap in a fork.
//
// The kernel shares a memfd's pages with the child. So for malloc's blocks the parent first copies
// each arena into private memory, which the child then moves to the arena's address.
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "transports/shm/arena.hpp"

namespace tagwire::shm {

void Heap::before_fork() noexcept {
  mutex_.lock();
  if (!serves_malloc_) return;
  retire_arenas_if_file_was_closed();
  for (const auto& [start, arena] : arenas_) {
    if (!arena->is_private && arena.get() != spare_) copy_for_child(*arena);
  }
  // Both processes would run on these very pages until the child has its copy.
  if (const Arena* arena = arena_of(__builtin_frame_address(0));
      arena != nullptr && !arena->is_private) {
    warn(
        "fork() was called on a stack from malloc(), which --shared-heap cannot copy, so the "
        "child will crash; take that stack from mmap()");
    madvise(arena->stretch.memory.data(), arena->stretch.memory.size(), MADV_DONTFORK);
  }
}

void Heap::copy_for_child(Arena& arena) {
  const MutableBytes memory = arena.stretch.memory;
  void* copy = mmap(nullptr, memory.size(), PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (copy == MAP_FAILED) return;
  arena.fork_copy = static_cast<std::byte*>(copy);
  if (!arena.is_retired()) {
    return file_.copy_out(arena.stretch, memory, arena.fork_copy, HeapFile::Source::kept);
  }
  for (const Extent* block : arena.blocks) {
    if (block == nullptr) continue;
    std::memcpy(arena.fork_copy + (block->start - memory.data()), block->start, block->usable);
  }
}

void Heap::after_fork_in_parent() noexcept {
  for (const auto& [start, arena] : arenas_) {
    if (arena->fork_copy == nullptr) continue;
    munmap(std::exchange(arena->fork_copy, nullptr), arena->stretch.memory.size());
  }
  mutex_.unlock();
}

// The child may use and free the blocks that it finds, but the file is the parent's.
void Heap::after_fork_in_child() noexcept {
  std::construct_at(&arenas_mutex_);
  HeapFile::mappings().clear();
  for (const auto& [start, arena] : arenas_) {
    if (!serves_malloc_ || arena->is_private || arena.get() == spare_) continue;
    const MutableBytes memory = arena->stretch.memory;
    void* copy = std::exchange(arena->fork_copy, nullptr);
    if (copy == nullptr || mremap(copy, memory.size(), memory.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                                  memory.data()) == MAP_FAILED) {
      warn("a forked child ends, since there is no memory for its copy of the shared heap");
      _exit(EXIT_FAILURE);
    }
    arena->is_private = true;
  }
  file_is_known_ = false;
  retire_arenas();
  mutex_.unlock();
}

}  // namespace tagwire::shm
