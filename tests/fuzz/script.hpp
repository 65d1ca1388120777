// The fuzzer's input, read as a series of choices. Zero always picks what a sound peer would do.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "lib/base/bytes.hpp"

namespace tagwire::fuzz {

using Buffer = std::vector<std::byte>;

inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

/// Yields zeros once it has ended.
class Script {
 public:
  explicit Script(Bytes bytes) : rest_(bytes) {}

  [[nodiscard]] bool ended() const { return rest_.empty(); }

  template <class T = std::uint8_t>
  T any() {
    return take<T>(rest_).value_or(T{});
  }
  /// `count` is at most 256.
  std::size_t below(std::size_t count) { return any() % count; }
  bool flag() { return below(2) == 1; }
  bool seldom() { return any() >= 248; }

  /// Mostly `usual`, sometimes a neighbour, and seldom its opposite or anything at all.
  template <class T>
  T near(T usual) {
    const int choice = any();
    if (choice < 232) return usual;
    if (choice < 252) return static_cast<T>(usual + static_cast<T>(choice - 242));
    return choice < 254 ? static_cast<T>(usual + (T{1} << (8 * sizeof(T) - 1))) : any<T>();
  }

  /// Up to 64 KiB, and mostly small.
  std::size_t size() {
    const std::size_t choice = any();
    return (choice % 32) << (choice / 32 * 11 / 7);
  }

  Bytes bytes(std::size_t most) {
    const Bytes front = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(front.size());
    return front;
  }

  /// Seldom changes a byte or the length. The result has no spare capacity to hide an overrun.
  Buffer damaged(Buffer bytes) {
    if (seldom()) {
      const std::size_t place = any();
      if (flag() && place < bytes.size()) {
        bytes[place] = any<std::byte>();
      } else {
        bytes.resize(place * (1 + below(8)));
      }
    }
    return {bytes.begin(), bytes.end()};
  }

 private:
  Bytes rest_;
};

}  // namespace tagwire::fuzz
