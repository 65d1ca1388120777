// The heap's memfd, and which stretches of it are mapped.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>

#include "lib/base/bytes.hpp"
#include "lib/transport/registration/own_memory.hpp"
#include "transports/shm/segment.hpp"

namespace tagwire::shm {

/// The file never shrinks, since peers map it; only its pages are given back. As malloc() may call
/// it, no call is a point where a thread can be cancelled.
class HeapFile {
 public:
  struct Stretch {
    MutableBytes memory;
    std::size_t offset;
  };

  enum class Source : std::uint8_t { kept, discarded };

  /// Tells the registration caches of all mappings, also an abandoned file's, and of lost pages.
  static registration::OwnMemory& mappings();

  /// Makes the file if there is none yet. Throws Error.
  FileAddress address();
  /// Whether the program has closed the descriptor, whose number may now be another file's. Then
  /// only discard(), unmap() and abandon() may be called.
  [[nodiscard]] bool was_closed() const;
  /// Forgets the file. Its mappings stay.
  void abandon();

  /// Maps `length` bytes of zeros. Nothing if a limit forbids that. Throws Error and
  /// std::bad_alloc.
  std::optional<Stretch> map(std::size_t length);
  /// Gives back mapped pages, which then read as zeros and may be written.
  static void discard(MutableBytes pages);
  /// Copies those pages of `part` that have been touched. `to` must hold zeros.
  void copy_out(const Stretch& stretch, MutableBytes part, std::byte* to, Source source) const;
  /// Its offsets are used again, so all that was written must have been discarded.
  void unmap(const Stretch& stretch);

 private:
  [[nodiscard]] std::size_t first_gap(std::size_t length) const;

  Fd memfd_;
  std::pair<dev_t, ino_t> identity_;
  std::uint64_t name_ = 0;
  std::size_t size_ = 0;
  std::map<std::size_t, std::size_t> mapped_;  ///< Lengths by offset.
};

}  // namespace tagwire::shm
