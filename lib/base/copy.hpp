// Copies of payload, at much the same speed however the two buffers are aligned.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tagwire {

/// Whether this processor is slow to copy upwards between these addresses, of any address spaces.
/// AMD's are, when the target lies a few bytes past the source within a page.
[[nodiscard]] bool is_skewed(std::uintptr_t to, std::uintptr_t from);

/// memcpy that goes from the end to the start, which no skew slows.
void copy_downwards(std::byte* to, const std::byte* from, std::size_t size);

/// memcpy that avoids the cost of a skew.
void copy_long(std::byte* to, const std::byte* from, std::size_t size);

inline constexpr std::size_t copied_inline = 16;
inline constexpr std::size_t least_long_copy = 1024;

/// The copy for payload of any size. It spares small ones the call, and allows null pointers with a
/// size of zero.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from,
                                              std::size_t size) {
  const auto both_ends = [&](auto word) {
    decltype(word) last;
    std::memcpy(&word, from, sizeof word);
    std::memcpy(&last, from + size - sizeof last, sizeof last);
    std::memcpy(to, &word, sizeof word);
    std::memcpy(to + size - sizeof last, &last, sizeof last);
  };
  if (size > copied_inline) {
    if (size >= least_long_copy) return copy_long(to, from, size);
    std::memcpy(to, from, size);
  } else if (size >= 8) {
    both_ends(0ULL);
  } else if (size >= 4) {
    both_ends(0U);
  } else if (size > 0) {
    to[0] = from[0];
    to[size / 2] = from[size / 2];
    to[size - 1] = from[size - 1];
  }
}

}  // namespace tagwire
