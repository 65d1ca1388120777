// Memory for the regions of windows and files.
#pragma once

#include <memory>
#include <new>

#include "tagwire/memory.hpp"

namespace tagwire::mpi {

/// Only blocks of this size can be mapped by neighbours. Their untouched pages cost nothing.
inline constexpr std::size_t least_mappable = 64 << 10;

struct Deallocate {
  void operator()(std::byte* block) const { deallocate(block); }
};
using Block = std::unique_ptr<std::byte, Deallocate>;

/// Throws std::bad_alloc.
inline Block allocate_block(std::size_t size, std::size_t alignment = 64) {
  Block block{static_cast<std::byte*>(allocate(size, alignment))};
  if (!block) throw std::bad_alloc{};
  return block;
}

}  // namespace tagwire::mpi
