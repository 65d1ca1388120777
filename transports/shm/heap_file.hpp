// The heap's memfd, and which stretches of it are mapped.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "lib/base/bytes.hpp"
#include "transports/shm/segment.hpp"

namespace tagwire::shm {

/// The file never shrinks, since peers map it; only its pages are given back.
class HeapFile {
 public:
  struct Stretch {
    MutableBytes memory;
    std::size_t offset;
  };

  /// Makes the file if there is none yet. Throws Error.
  FileAddress address();

  /// Maps `length` bytes of zeros, on the caller's NUMA node. Nothing if a limit forbids that.
  /// Throws Error and std::bad_alloc.
  std::optional<Stretch> map(std::size_t length);
  /// Gives back the pages of `part`, which lies in `stretch`.
  void discard(const Stretch& stretch, Bytes part);
  /// Its offsets are used again, so all that was written must have been discarded.
  void unmap(const Stretch& stretch);

 private:
  [[nodiscard]] std::size_t first_gap(std::size_t length) const;

  Fd memfd_;
  std::uint64_t name_ = 0;
  std::size_t size_ = 0;
  std::map<std::size_t, std::size_t> mapped_;  ///< Lengths by offset.
};

}  // namespace tagwire::shm
