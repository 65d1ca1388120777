// Users' blocks that are not in the heap: malloc's memory, aligned to a cache line or more.
//
// Aligned allocation takes ten times as long as malloc(), so each thread keeps some freed blocks.
#pragma once

#include <cstddef>

namespace tagwire::shm {

/// Null if there is no memory. `alignment` is a power of two.
[[nodiscard]] void* allocate_private_block(std::size_t bytes, std::size_t alignment) noexcept;
/// Takes whatever free() does.
void release_private_block(void* block) noexcept;

}  // namespace tagwire::shm
