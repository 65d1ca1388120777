#include "tagwire/memory.hpp"

#include "lib/runtime/queue_impl.hpp"
#include "tagwire/tagwire.h"
#include "transports/shm/heap.hpp"
#include "transports/shm/private_blocks.hpp"

void* tagwire::allocate(std::size_t bytes, std::size_t alignment) noexcept {
  if (alignment == 0 || (alignment & (alignment - 1)) != 0) return nullptr;
  if (bytes >= shm::Heap::least_block) {
    if (void* block = shm::Heap::own().allocate(bytes, alignment)) return block;
  }
  return shm::allocate_private_block(bytes, alignment);
}

void tagwire::deallocate(void* memory) noexcept {
  const bool aligned = reinterpret_cast<std::uintptr_t>(memory) % shm::Heap::least_alignment == 0;
  if (!aligned || !shm::Heap::own().release(memory)) shm::release_private_block(memory);
}

std::byte* tagwire::detail::range_lock_table() {
  constexpr std::size_t size = protocol::RangeLocks::table_size;
  static void* const table = shm::Heap::own().allocate(size, shm::Heap::least_alignment, true);
  return table != nullptr ? static_cast<std::byte*>(table) : protocol::RangeLocks::private_table();
}

void* tw_alloc(size_t bytes) { return tagwire::allocate(bytes); }
void tw_free(void* memory) { tagwire::deallocate(memory); }
