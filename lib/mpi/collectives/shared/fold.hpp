// Combining the operands of several ranks, with the bits that the algorithms on messages give.
#pragma once

#include <cstdint>
#include <span>

#include "lib/mpi/collectives/operations.hpp"

namespace tagwire::mpi {

/// Where the brackets go. Each is named after the algorithm in reductions.cpp that has them so. A
/// chain's operands begin with the root's.
enum class Grouping : std::uint8_t { tree, recursive_doubling, direct, chain };

/// Reduces two or more `operands`, which are laid out like `result`. That may be the one at `own`,
/// which is the calling rank's. `spare` has room for one more than a binary tree of them has
/// levels. `operation` has a kernel.
void fold(const Operation& operation, Grouping grouping, std::span<const std::byte*> operands,
          int own, const Elements& result, std::byte* spare);

}  // namespace tagwire::mpi
