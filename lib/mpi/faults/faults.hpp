// What a communicator knows of failures.
#pragma once

#include <atomic>
#include <cstdint>

#include "lib/base/ranks.hpp"

namespace tagwire::mpi {

/// Its VCI's Recovery keeps this, under the Guard. Ranks are those of the joint communicator.
struct Faults {
  [[nodiscard]] bool is_revoked() const { return revoked.load(std::memory_order_relaxed); }

  std::atomic<bool> revoked = false;
  bool listed = false;  ///< It is the program's, and not a window's or a file's.
  std::uint32_t agreements = 0;
  std::uint32_t revocations = 0;  ///< This rank takes no further part in those with lower numbers.
  int acknowledged = 0;           ///< How many of the first that have failed.
  Ranks failed;                   ///< In the order in which that became known.
};

}  // namespace tagwire::mpi
