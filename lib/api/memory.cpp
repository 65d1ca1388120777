#include "tagwire/memory.hpp"

#include <bit>

#include "tagwire/tagwire.h"
#include "transports/shm/heap.hpp"

void* tagwire::allocate(std::size_t bytes, std::size_t alignment) noexcept {
  return std::has_single_bit(alignment) ? shm::Heap::own().allocate(bytes, alignment) : nullptr;
}

void tagwire::deallocate(void* memory) noexcept { shm::Heap::own().release(memory); }

void* tw_alloc(size_t bytes) { return tagwire::allocate(bytes); }
void tw_free(void* memory) { tagwire::deallocate(memory); }
