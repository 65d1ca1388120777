// The ranges of addresses whose pages have gone, numbered so that each cache follows at its pace.
#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>

#include "lib/base/bytes.hpp"

namespace tagwire::registration {

struct Range {
  std::uintptr_t start;
  std::uintptr_t end;

  auto operator<=>(const Range&) const = default;
};

inline constexpr Range all_memory{0, UINTPTR_MAX};

inline Range range_of(Bytes memory) {
  const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
  return {start, start + memory.size()};
}

struct AtomicRange {
  std::atomic<std::uintptr_t> start;
  std::atomic<std::uintptr_t> end;
};

/// One thread at a time records, and any may read. Nothing allocates or locks.
class Losses {
 public:
  static constexpr std::size_t kept = 4096;

  void record(Range range) {
    AtomicRange& slot = ring_[count_ % kept];
    slot.start = range.start;
    slot.end = range.end;
    ++count_;
  }

  [[nodiscard]] std::uint64_t count() const { return count_; }

  /// All of memory if that loss has been overwritten.
  [[nodiscard]] Range at(std::uint64_t number) const {
    const AtomicRange& slot = ring_[number % kept];
    const Range range{slot.start, slot.end};
    return count_ - number < kept ? range : all_memory;
  }

 private:
  std::atomic<std::uint64_t> count_ = 0;
  std::array<AtomicRange, kept> ring_{};
};

}  // namespace tagwire::registration
