// Memory that peers on the node can map, which makes large messages faster.
#pragma once

#include <cstddef>

#include "tagwire/types.hpp"

namespace tagwire {

/// Null if there is no memory, or `alignment` is no power of two. Needs no queue, and any thread
/// may call it. A forked child shares a block of 64 KiB or more with its parent, rather than
/// copying it.
[[nodiscard]] TAGWIRE_API void* allocate(std::size_t bytes, std::size_t alignment = 64) noexcept;
/// Takes what allocate() returned, null included.
TAGWIRE_API void deallocate(void* memory) noexcept;

}  // namespace tagwire
