// A file's shared pointer: one word in a region of the first rank's.
#pragma once

#include <mutex>

#include "lib/mpi/block.hpp"
#include "tagwire/region.hpp"

namespace tagwire::mpi {

class SharedPointer {
 public:
  /// On the first rank. These two throw Error.
  [[nodiscard]] RegionKey create(Queue& queue, bool alone);
  void open(Queue& queue, const RegionKey& key) { remote_ = RemoteRegion{queue, key}; }
  [[nodiscard]] bool mapped() const { return remote_ && remote_.mapped() != nullptr; }

  /// Says that some rank has not mapped the word.
  void note_distant_ranks() { distant_ranks_ = true; }
  /// Before a use that the other ranks take no part in. If there are distant ones, the owner then
  /// serves them from its progress thread. Throws Error.
  void expect_independent_use();

  [[nodiscard]] Status update(AtomicOp op, std::uint64_t operand, std::uint64_t& previous);

  /// Never frees the word, which others may still write.
  void abandon() { [[maybe_unused]] const std::byte* lost = block_.release(); }

 private:
  Block block_;
  Region region_;
  RemoteRegion remote_;
  bool distant_ranks_ = false;
  std::once_flag serving_;
};

}  // namespace tagwire::mpi
