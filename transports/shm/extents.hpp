// The pieces into which the heap's arenas are cut, and an index of the free ones by length.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "lib/base/list.hpp"

namespace tagwire::shm {

struct Arena;
struct Cached;

/// Whole pages: a block, or all that is free between two blocks. The plain hook is for FreeExtents.
struct Extent : Hook<>, Hook<Cached> {
  Extent(Arena& its_arena, std::byte* its_start, std::size_t its_length)
      : arena(&its_arena), start(its_start), length(its_length) {}

  [[nodiscard]] bool is_free() const { return Hook<>::linked(); }
  [[nodiscard]] std::size_t dirty_bytes() const { return dirty_end - dirty_start; }

  Arena* arena;
  std::byte* start;
  std::size_t length;
  std::size_t usable = 0;   ///< Of a block. The rest of its length is room to grow.
  Extent* below = nullptr;  ///< Its neighbours in the arena.
  Extent* above = nullptr;
  // Outside of this range a free extent or a new block takes no memory, and reads as zeros.
  std::byte* dirty_start = nullptr;
  std::byte* dirty_end = nullptr;
};

/// Segregated fits, with eight size classes to each power of two. Every call takes constant time.
class FreeExtents {
 public:
  void insert(Extent& extent) {
    const std::size_t size_class = class_of(extent.length);
    classes_[size_class].push_front(extent);
    occupied_[size_class / 64] |= std::uint64_t{1} << size_class % 64;
  }

  /// Before its length changes.
  void remove(Extent& extent) {
    const std::size_t size_class = class_of(extent.length);
    List<Extent>::remove(extent);
    if (classes_[size_class].empty()) {
      occupied_[size_class / 64] &= ~(std::uint64_t{1} << size_class % 64);
    }
  }

  /// One of the shortest that have `length` bytes, the latest first; or null.
  [[nodiscard]] Extent* find(std::size_t length) const {
    const std::size_t own = class_of(length);
    Extent* candidate = classes_[own].front();
    for (int tries = 0; candidate != nullptr && tries < most_tries; ++tries) {
      if (candidate->length >= length) return candidate;
      candidate = classes_[own].after(*candidate);
    }
    std::uint64_t larger = ~std::uint64_t{1} << own % 64;
    for (std::size_t word = own / 64; word < occupied_.size(); ++word, larger = ~std::uint64_t{}) {
      if (const std::uint64_t found = occupied_[word] & larger) {
        return classes_[64 * word + std::countr_zero(found)].front();
      }
    }
    return nullptr;
  }

 private:
  /// In a request's own class, where an extent may be too short.
  static constexpr int most_tries = 8;
  /// For lengths from 2^12 up to 2^52.
  static constexpr std::size_t class_count = 40 * 8;

  static std::size_t class_of(std::size_t length) {
    const std::size_t power = 63 - std::countl_zero(length);
    return 8 * (power - 12) + (length >> (power - 3) & 7);
  }

  std::array<std::uint64_t, class_count / 64> occupied_{};
  std::array<List<Extent>, class_count> classes_;
};

}  // namespace tagwire::shm
