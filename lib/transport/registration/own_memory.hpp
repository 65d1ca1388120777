// The mappings whose pages only the library gives back. It says so itself, and the cache can keep
// them with no help from the kernel.
#pragma once

#include <algorithm>
#include <span>

#include "lib/transport/registration/losses.hpp"

namespace tagwire::registration {

/// One thread at a time changes it, before the pages go, and any may read. Nothing allocates or
/// locks, since malloc() may be the caller.
class OwnMemory {
 public:
  /// One that finds no room is treated as the program's.
  void add(Bytes mapping) {
    const std::size_t index = index_of(0);
    if (index == mappings_.size()) return;
    mappings_[index].start = range_of(mapping).start;
    mappings_[index].end = range_of(mapping).end;
    if (index == used_) ++used_;
  }

  void discard(Bytes pages) { losses_.record(range_of(pages)); }

  void remove(Bytes mapping) {
    if (const std::size_t index = index_of(range_of(mapping).end); index < used_) {
      mappings_[index].end = 0;
    }
    discard(mapping);
  }

  void clear() {
    used_ = 0;
    losses_.record(all_memory);
  }

  [[nodiscard]] bool holds(Range range) const {
    return std::ranges::any_of(std::span{mappings_}.first(used_), [&](const AtomicRange& mapping) {
      // The second look at the end tells whether the start was another mapping's.
      const std::uintptr_t end = mapping.end;
      return range.end <= end && mapping.start <= range.start && mapping.end == end;
    });
  }

  [[nodiscard]] const Losses& losses() const { return losses_; }

 private:
  /// `used_` if no mapping ends there. A vacant place ends at 0.
  [[nodiscard]] std::size_t index_of(std::uintptr_t end) const {
    std::size_t index = 0;
    while (index < used_ && mappings_[index].end != end) ++index;
    return index;
  }

  std::atomic<std::size_t> used_ = 0;
  std::array<AtomicRange, 1024> mappings_{};
  Losses losses_;
};

}  // namespace tagwire::registration
