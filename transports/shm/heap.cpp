#include "transports/shm/heap.hpp"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "lib/transport/memcheck.hpp"
#include "transports/shm/arena.hpp"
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

// The size and alignment of glibc's heaps for threads, so that none shares a region with an arena.
constexpr std::size_t region_size = 64 << 20;
/// For each region of the address space, modulo 1 TiB, whether an arena has ever been there.
std::array<std::atomic<bool>, 1 << 14> heap_regions;

std::uintptr_t address_of(const void* memory) { return reinterpret_cast<std::uintptr_t>(memory); }

/// Takes no lock, and is false for nearly all other memory.
bool may_be_in_heap(const void* memory) {
  const std::size_t region = address_of(memory) / region_size;
  return heap_regions[region % heap_regions.size()].load(std::memory_order_relaxed);
}

std::size_t round_up(std::size_t bytes, std::size_t power_of_two) {
  return (bytes + power_of_two - 1) & ~(power_of_two - 1);
}

bool is_block_size(std::size_t bytes) {
  return bytes >= Heap::least_block && bytes <= most_heap_bytes;
}

void clear_dirty_part(const Extent& block) {
  if (block.dirty_bytes() > 0) std::memset(block.dirty_start, 0, block.dirty_bytes());
}

/// Cuts an unlisted extent down to `length`, and returns the rest. Null, with nothing changed, if
/// there is no rest or no memory to describe it.
Extent* split_extent(Extent& extent, std::size_t length) noexcept try {
  if (extent.length == length) return nullptr;
  Extent& rest =
      extent.arena->extents.make(*extent.arena, extent.start + length, extent.length - length);
  if (extent.dirty_end > rest.start) {
    rest.dirty_start = std::max(extent.dirty_start, rest.start);
    rest.dirty_end = std::exchange(extent.dirty_end, rest.dirty_start);
    if (extent.dirty_bytes() == 0) extent.dirty_start = extent.dirty_end = nullptr;
  }
  rest.below = &extent;
  rest.above = std::exchange(extent.above, &rest);
  if (rest.above != nullptr) rest.above->below = &rest;
  extent.length = length;
  return &rest;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace

Heap& Heap::own() {
  static Heap& heap = *new Heap;  // Exit handlers may still free memory.
  return heap;
}

Heap::Heap() : page_size_(getpagesize()), under_memcheck_(memcheck::running()) {
  pthread_atfork([] { own().serves_malloc_ ? void() : own().before_fork(); },
                 [] { own().serves_malloc_ ? void() : own().after_fork_in_parent(); },
                 [] { own().serves_malloc_ ? void() : own().after_fork_in_child(); });
}

Heap::~Heap() = default;

void Heap::retire_arenas() {
  {
    const std::lock_guard lock{arenas_mutex_};
    for (const auto& [start, arena] : arenas_) arena->free = nullptr;
    gives_keys_ = !file_is_known_;
  }
  for (const auto& free : free_) std::construct_at(free.get());
  std::construct_at(&cached_);
  if (spare_ != nullptr) remove_arena(*spare_);
  free_last_freed();
  file_.abandon();
  cached_bytes_ = mapped_bytes_ = 0;
}

void Heap::retire_arenas_if_file_was_closed() {
  if (file_.was_closed()) retire_arenas();
}

FileAddress Heap::file() {
  const std::lock_guard lock{mutex_};
  retire_arenas_if_file_was_closed();
  const FileAddress address = file_.address();
  file_is_known_ = true;
  return address;
}

void* Heap::allocate(std::size_t bytes, std::size_t alignment, bool zeroed) noexcept {
  if (!is_block_size(bytes) || alignment > most_heap_bytes || mutex_.is_held_by_caller()) {
    return nullptr;
  }
  std::unique_lock lock{mutex_};
  const Extent* block = take_block(round_up(bytes, page_size_), std::max(alignment, page_size_));
  lock.unlock();
  if (block == nullptr) return nullptr;
  if (under_memcheck_) memcheck::on_allocated({block->start, bytes});
  if (zeroed) clear_dirty_part(*block);
  // Memcheck takes a new block for undefined until it has seen it written.
  if (zeroed && under_memcheck_) std::memset(block->start, 0, bytes);
  return block->start;
}

void* Heap::reallocate(void* memory, std::size_t bytes) noexcept {
  if (!is_block_size(bytes)) return nullptr;
  const std::size_t length = round_up(bytes, page_size_);
  std::unique_lock lock{mutex_};
  Extent& old = *block_at(memory);
  if (resize_in_place(old, length)) return memory;

  // With room for half as much again, growing in small steps takes linear time.
  const std::size_t roomy = std::max(length, round_up(old.usable + old.usable / 2, page_size_));
  Extent* block = take_block(roomy, page_size_);
  if (block == nullptr && (block = take_block(length, page_size_)) == nullptr) return nullptr;
  block->usable = length;
  if (old.usable > largest_cached_block && !old.arena->is_retired() && !file_.was_closed()) {
    clear_dirty_part(*block);
    file_.copy_out(old.arena->stretch, {old.start, old.usable}, block->start,
                   HeapFile::Source::discarded);
    lock.unlock();
  } else {
    lock.unlock();
    std::memcpy(block->start, old.start, old.usable);
  }
  static_cast<void>(release(memory));
  return block->start;
}

bool Heap::resize_in_place(Extent& block, std::size_t length) {
  if (length > block.length) {
    Extent* above = block.arena->is_retired() ? nullptr : block.above;
    if (above == nullptr || !above->is_free() || block.length + above->length < length)
      return false;
    unlist(*above);
    if (Extent* rest = split_extent(*above, length - block.length)) list(*rest);
    block.length += above->length;
    block.above = above->above;
    if (block.above != nullptr) block.above->below = &block;
    block.arena->extents.recycle(*above);
  } else if (Extent* rest = length < block.usable ? split_extent(block, length) : nullptr) {
    ++block.arena->block_count;
    free_block(*rest);
  }
  block.usable = length;
  return true;
}

std::size_t Heap::usable_size(void* memory) noexcept {
  if (!may_be_in_heap(memory) || mutex_.is_held_by_caller()) return 0;
  const std::lock_guard lock{mutex_};
  const Extent* block = block_at(memory);
  return block != nullptr ? block->usable : 0;
}

bool Heap::release(void* memory) noexcept {
  if (!may_be_in_heap(memory) || mutex_.is_held_by_caller()) return false;
  const std::lock_guard lock{mutex_};
  if (under_memcheck_ && arena_of(memory) != nullptr) memcheck::on_freed(memory);
  Extent* block = block_at(memory);
  if (block == nullptr) return false;
  Arena& arena = *block->arena;
  arena.slot_of(memory) = nullptr;
  if (!arena.is_retired() && block->length <= largest_last_freed) std::swap(block, last_freed_);
  if (block != nullptr) free_block(*block);
  return true;
}

bool Heap::trim() noexcept {
  const std::lock_guard lock{mutex_};
  const bool any = last_freed_ != nullptr || !cached_.empty();
  free_last_freed();
  while (Extent* extent = cached_.front()) purge(*extent);
  if (spare_ != nullptr) purge(*spare_->whole);
  return any;
}

Extent* Heap::block_at(void* memory) {
  Arena* arena = arena_of(memory);
  if (arena == nullptr) return nullptr;
  Extent* block = arena->slot_of(memory);
  if (block != nullptr && block->start == memory) return block;
  mutex_.unlock();  // A handler of SIGABRT may fork or free.
  warn("a block was freed twice, or by an address that is not its start");
  std::abort();
}

Extent* Heap::take_block(std::size_t length, std::size_t alignment) noexcept try {
  FreeExtents& free = free_extents_of_this_node();
  Extent* block = last_freed_;
  if (block != nullptr && block->length == length && block->arena->free == &free &&
      (address_of(block->start) & (alignment - 1)) == 0) {
    last_freed_ = nullptr;
    block->dirty_start = block->start;
    block->dirty_end = block->start + length;
  } else if ((block = cut_block(length, alignment, free)) == nullptr) {
    return nullptr;
  }
  block->usable = length;
  return block->arena->slot_of(block->start) = block;
} catch (const std::exception&) {
  return nullptr;
}

[[gnu::noinline]] Extent* Heap::cut_block(std::size_t length, std::size_t alignment,
                                          FreeExtents& free) {
  free_last_freed();
  const std::size_t least = length + alignment - page_size_;
  Extent* block = free.find(least);
  if (block == nullptr && (block = add_arena(least, free)) == nullptr) return nullptr;
  unlist(*block);
  if (const std::size_t lead = -address_of(block->start) & (alignment - 1); lead > 0) {
    Extent* aligned = split_extent(*block, lead);
    list(*std::exchange(block, aligned));
    if (block == nullptr) return nullptr;
  }
  if (Extent* rest = split_extent(*block, length)) list(*rest);
  ++block->arena->block_count;
  if (spare_ == block->arena) spare_ = nullptr;
  return block;
}

void Heap::free_last_freed() {
  if (last_freed_ != nullptr) free_block(*std::exchange(last_freed_, nullptr));
}

[[gnu::noinline]] void Heap::free_block(Extent& block) {
  Arena& arena = *block.arena;
  const bool emptied = --arena.block_count == 0;
  if (arena.is_retired()) {
    if (emptied) return remove_arena(arena);
    if (arena.is_private) madvise(block.start, block.length, MADV_DONTNEED);
    return;
  }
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
  if (!may_be_in_heap(buffer.data())) return 0;
  const std::shared_lock lock{arenas_mutex_};
  const Arena* arena = arena_of(buffer.data());
  if (!gives_keys_ || arena == nullptr || arena->is_retired()) return 0;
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
  retire_arenas_if_file_was_closed();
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
  // A peer may be the first to write.
  if (!serves_malloc_) prefer_this_numa_node(stretch->memory.data(), length);
  mapped_bytes_ += length;
  const std::uintptr_t start = address_of(stretch->memory.data());
  for (std::size_t region = start / region_size; region * region_size < start + length; ++region) {
    heap_regions[region % heap_regions.size()].store(true, std::memory_order_relaxed);
  }
  list(*spare_->whole);
  return spare_->whole;
}

void Heap::remove_arena(Arena& arena) {
  const HeapFile::Stretch stretch = arena.stretch;
  const bool retired = arena.is_retired();
  if (spare_ == &arena) spare_ = nullptr;
  {
    // Before the addresses are free for other memory, which must not get a key.
    const std::lock_guard lock{arenas_mutex_};
    arenas_.erase(stretch.memory.data());
  }
  if (retired) {
    HeapFile::mappings().remove(stretch.memory);
    munmap(stretch.memory.data(), stretch.memory.size());
  } else {
    file_.unmap(stretch);
    mapped_bytes_ -= stretch.memory.size();
  }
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
  if (const MutableBytes dirty{extent.dirty_start, extent.dirty_end}; !dirty.empty()) {
    HeapFile::discard(dirty);
    if (under_memcheck_) memcheck::forbid(dirty);  // To memcheck, mprotect() made them usable.
  }
  extent.dirty_start = extent.dirty_end = nullptr;
  arena.block_count == 0 ? remove_arena(arena) : list(extent);
}

}  // namespace tagwire::shm

std::uint64_t tagwire::detail::heap_key_of(Bytes buffer) { return shm::Heap::own().key_of(buffer); }
tagwire::shm::FileAddress tagwire::detail::heap_file() { return shm::Heap::own().file(); }
tagwire::registration::OwnMemory& tagwire::detail::heap_mappings() {
  return shm::HeapFile::mappings();
}
