#include "lib/base/copy.hpp"

namespace tagwire {

bool is_skewed([[maybe_unused]] std::uintptr_t to, [[maybe_unused]] std::uintptr_t from) {
#ifdef __x86_64__
  // A load waits for an earlier store whose address has the same low 12 bits.
  const std::uintptr_t skew = (to - from) % 4096;
  return skew > 0 && skew < 32 && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

void copy_downwards(std::byte* to, const std::byte* from, std::size_t size) {
  using Vector [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = char;
  constexpr std::size_t line = 4 * sizeof(Vector);
  if (const std::size_t tail = reinterpret_cast<std::uintptr_t>(to + size) % line; tail < size) {
    size -= tail;
    std::memcpy(to + size, from + size, tail);
  }
  for (; size >= line; size -= line) {
    // Volatile, or the compiler may make a call to memcpy of this.
    const auto* source = reinterpret_cast<const volatile Vector*>(from + size - line);
    auto* target = reinterpret_cast<volatile Vector*>(to + size - line);
    for (int index = 3; index >= 0; --index) target[index] = source[index];
  }
  std::memcpy(to, from, size);
}

void copy_long(std::byte* to, const std::byte* from, std::size_t size) {
  if (is_skewed(reinterpret_cast<std::uintptr_t>(to), reinterpret_cast<std::uintptr_t>(from))) {
    return copy_downwards(to, from, size);
  }
  std::memcpy(to, from, size);
}

}  // namespace tagwire
