#include "lib/base/copy.hpp"

#include <atomic>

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
  constexpr std::size_t line = 64;
  constexpr std::size_t vector = 16;
  if (const std::size_t tail = reinterpret_cast<std::uintptr_t>(to + size) % line; tail < size) {
    size -= tail;
    std::memcpy(to + size, from + size, tail);
  }
  for (; size >= line; size -= line) {
    for (std::size_t back = vector; back <= line; back += vector) {
      std::memcpy(to + size - back, from + size - back, vector);
      // Or the compiler may reorder the stores, or make one call to memcpy of them.
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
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
