// Copies between this process and another, by the kernel's cross-memory calls.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "lib/base/bytes.hpp"

namespace tagwire::shm {

enum class Direction : std::uint8_t { pull, push };

/// Each call returns false, with errno set, if it was refused or cut short.
struct KernelCopy {
  /// By whichever of the two below is faster for these addresses.
  [[nodiscard]] bool run() const;
  [[nodiscard]] bool run_straight() const;
  /// Through a buffer of ours, so that the kernel's copy is not skewed; see lib/base/copy.hpp.
  [[nodiscard]] bool run_with_bounce() const;

  pid_t pid;
  Direction direction;
  MutableBytes local;
  std::uint64_t remote;
};

}  // namespace tagwire::shm
