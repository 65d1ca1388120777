#include "transports/shm/heap.hpp"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "lib/base/pool.hpp"
#include "lib/transport/memcheck.hpp"
#include "transports/shm/heap_view.hpp"

namespace tagwire::shm {
namespace {

// An arena adds a quarter to the heap, within these bounds, unless one block needs more.
constexpr std::size_t least_arena = 64 << 20;
constexpr std::size_t largest_usual_arena = 1 << 30;

// As in glibc's malloc, at most 64 MiB of freed memory is kept, and no block of more than half
// that.
constexpr std::size_t largest_last_freed = 8 << 20;
constexpr std::size_t most_cached_bytes = (64 << 20) - largest_last_freed;
constexpr std::size_t largest_cached_block = 32 << 20;

}  // namespace

struct Arena {
  Arena(std::size_t length, FreeExtents& its_free)
      : free(&its_free), blocks(length / Heap::least_block + 1) {}

  /// No two blocks start so close together that they share a slot.
  Extent*& slot_of(const std::byte* start) {
    return blocks[static_cast<std::size_t>(start - stretch.memory.data()) / Heap::least_block];
  }

  HeapFile::Stretch stretch{};
  FreeExtents* free;  ///< Null if the arena came through a fork.
  std::vector<Extent*> blocks;
  std::size_t block_count = 0;
  Pool<Extent> extents;
  Extent* whole = nullptr;  ///< Its only extent, while it is the spare.
};

Heap& Heap::own() {
  static Heap& heap = *new Heap;  // Exit handlers may still free memory.
  return heap;
}

Heap::Heap() : page_size_(getpagesize()), under_memcheck_(memcheck::running()) {
  pthread_atfork([] { own().mutex_.lock(); }, [] { own().mutex_.unlock(); },
                 [] { own().leave_file_to_parent(); });
}

Heap::~Heap() = default;

// A child may use and free the blocks that it finds, but the space around them is the parent's.
void Heap::leave_file_to_parent() {
  std::construct_at(&mutex_);
  std::construct_at(&arenas_mutex_);
  std::construct_at(&cached_);
  for (const auto& [start, arena] : arenas_) arena->free = nullptr;
  if (spare_ != nullptr) remove_arena(*spare_);
  if (last_freed_ != nullptr) free_block(*std::exchange(last_freed_, nullptr));
  free_.clear();
  file_ = {};
  cached_bytes_ = mapped_bytes_ = 0;
}

FileAddress Heap::file() {
  const std::lock_guard lock{mutex_};
  return file_.address();
}

void* Heap::allocate(std::size_t bytes, std::size_t alignment) noexcept {
  if (bytes < least_block || bytes > most_heap_bytes || alignment > page_size_) return nullptr;
  const std::size_t length = (bytes + page_size_ - 1) & ~(page_size_ - 1);
  const std::lock_guard lock{mutex_};
  try {
    FreeExtents& free = free_extents_of_this_node();
    const bool as_last = last_freed_ != nullptr && last_freed_->length == length &&
                         last_freed_->arena->free == &free;
    Extent* block = as_last ? std::exchange(last_freed_, nullptr) : cut_block(length, free);
    if (block == nullptr) return nullptr;
    block->arena->slot_of(block->start) = block;
    if (under_memcheck_) memcheck::on_allocated({block->start, bytes});
    return block->start;
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool Heap::release(void* memory) noexcept {
  const std::lock_guard lock{mutex_};
  Arena* arena = arena_of(memory);
  if (arena == nullptr) return false;
  if (under_memcheck_) memcheck::on_freed(memory);
  Extent* block = std::exchange(arena->slot_of(static_cast<std::byte*>(memory)), nullptr);
  if (block == nullptr || block->start != memory) {
    warn("a block was freed twice, or by an address that is not its start");
    std::abort();
  }
  if (arena->free != nullptr && block->length <= largest_last_freed) std::swap(block, last_freed_);
  if (block != nullptr) free_block(*block);
  return true;
}

[[gnu::noinline]] Extent* Heap::cut_block(std::size_t length, FreeExtents& free) {
  if (last_freed_ != nullptr) free_block(*std::exchange(last_freed_, nullptr));
  Extent* block = free.find(length);
  if (block == nullptr && (block = add_arena(length, free)) == nullptr) return nullptr;
  split(*block, length);
  ++block->arena->block_count;
  if (spare_ == block->arena) spare_ = nullptr;
  return block;
}

[[gnu::noinline]] void Heap::free_block(Extent& block) {
  Arena& arena = *block.arena;
  const bool emptied = --arena.block_count == 0;
  if (arena.free == nullptr) return emptied ? remove_arena(arena) : void();
  const bool cached = block.length <= largest_cached_block;
  coalesce(block);
  if (emptied) {
    if (spare_ != nullptr) purge(*spare_->whole);
    arena.whole = &block;
    spare_ = &arena;
  }
  if (!cached || block.dirty_bytes() > most_cached_bytes) purge(block);
  while (cached_bytes_ > most_cached_bytes) purge(*cached_.front());
}

std::uint64_t Heap::key_of(Bytes buffer) {
  if (!used_.load(std::memory_order_relaxed)) return 0;
  const std::shared_lock lock{arenas_mutex_};
  const Arena* arena = arena_of(buffer.data());
  if (arena == nullptr || arena->free == nullptr) return 0;
  const auto [memory, offset] = arena->stretch;
  const std::size_t inside = buffer.data() - memory.data();
  return inside + buffer.size() <= memory.size() ? offset + inside + 1 : 0;
}

Arena* Heap::arena_of(const void* address) const {
  const auto below = arenas_.lower_bound(address);
  if (below == arenas_.end()) return nullptr;
  const MutableBytes memory = below->second->stretch.memory;
  return std::less<const void*>{}(address, memory.data() + memory.size()) ? below->second.get()
                                                                          : nullptr;
}

FreeExtents& Heap::free_extents_of_this_node() {
  unsigned node = 0;
  getcpu(nullptr, &node);
  while (node >= free_.size()) free_.push_back(std::make_unique<FreeExtents>());
  return *free_[node];
}

Extent* Heap::add_arena(std::size_t least, FreeExtents& free) {
  // It is too short or on another node, and its address space may be needed.
  if (spare_ != nullptr) purge(*spare_->whole);
  const std::size_t usual = std::clamp(mapped_bytes_ / 4, least_arena, largest_usual_arena);
  std::size_t length = std::max(least, usual & ~(page_size_ - 1));
  std::optional<HeapFile::Stretch> stretch;
  while (!(stretch = file_.map(length))) {
    if (length == least) return nullptr;
    length = std::max(least, length / 2 & ~(page_size_ - 1));
  }
  try {
    auto arena = std::make_unique<Arena>(length, free);
    arena->stretch = *stretch;
    arena->whole = &arena->extents.make(*arena, stretch->memory.data(), length);
    const std::lock_guard lock{arenas_mutex_};
    spare_ = arenas_.emplace(stretch->memory.data(), std::move(arena)).first->second.get();
  } catch (const std::bad_alloc&) {
    file_.unmap(*stretch);
    throw;
  }
  if (under_memcheck_) memcheck::forbid(stretch->memory);
  mapped_bytes_ += length;
  used_.store(true, std::memory_order_relaxed);
  list(*spare_->whole);
  return spare_->whole;
}

void Heap::remove_arena(Arena& arena) {
  const HeapFile::Stretch stretch = arena.stretch;
  const bool inherited = arena.free == nullptr;
  if (spare_ == &arena) spare_ = nullptr;
  {
    // Before the addresses are free for other memory, which must not get a key.
    const std::lock_guard lock{arenas_mutex_};
    arenas_.erase(stretch.memory.data());
  }
  if (inherited) {
    munmap(stretch.memory.data(), stretch.memory.size());
  } else {
    file_.unmap(stretch);
    mapped_bytes_ -= stretch.memory.size();
  }
}

void Heap::split(Extent& extent, std::size_t length) {
  if (extent.length == length) return unlist(extent);
  Arena& arena = *extent.arena;
  Extent& rest = arena.extents.make(arena, extent.start + length, extent.length - length);
  unlist(extent);
  if (extent.dirty_end > rest.start) {
    rest.dirty_start = std::max(extent.dirty_start, rest.start);
    rest.dirty_end = extent.dirty_end;
  }
  rest.below = &extent;
  rest.above = std::exchange(extent.above, &rest);
  if (rest.above != nullptr) rest.above->below = &rest;
  extent.length = length;
  list(rest);
}

void Heap::coalesce(Extent& block) {
  block.dirty_start = block.start;
  block.dirty_end = block.start + block.length;
  if (Extent* below = block.below; below != nullptr && below->is_free()) {
    block.start = below->start;
    if (below->dirty_bytes() > 0) block.dirty_start = below->dirty_start;
    block.below = below->below;
    if (block.below != nullptr) block.below->above = &block;
    absorb(block, *below);
  }
  if (Extent* above = block.above; above != nullptr && above->is_free()) {
    if (above->dirty_bytes() > 0) block.dirty_end = above->dirty_end;
    block.above = above->above;
    if (block.above != nullptr) block.above->below = &block;
    absorb(block, *above);
  }
  list(block);
}

void Heap::absorb(Extent& extent, Extent& neighbour) {
  unlist(neighbour);
  extent.length += neighbour.length;
  extent.arena->extents.recycle(neighbour);
}

[[gnu::always_inline]] inline void Heap::list(Extent& extent) {
  extent.arena->free->insert(extent);
  if (extent.dirty_bytes() == 0) return;
  cached_.push_back(extent);
  cached_bytes_ += extent.dirty_bytes();
}

[[gnu::always_inline]] inline void Heap::unlist(Extent& extent) {
  extent.arena->free->remove(extent);
  cached_.remove(extent);
  cached_bytes_ -= extent.dirty_bytes();
}

void Heap::purge(Extent& extent) {
  Arena& arena = *extent.arena;
  unlist(extent);
  if (extent.dirty_bytes() > 0) {
    file_.discard(arena.stretch, {extent.dirty_start, extent.dirty_end});
  }
  extent.dirty_start = extent.dirty_end = nullptr;
  arena.block_count == 0 ? remove_arena(arena) : list(extent);
}

}  // namespace tagwire::shm

std::uint64_t tagwire::detail::heap_key_of(Bytes buffer) { return shm::Heap::own().key_of(buffer); }
tagwire::shm::FileAddress tagwire::detail::heap_file() { return shm::Heap::own().file(); }
