#include "lib/base/copy.hpp"

#include <atomic>

namespace tagwire {
namespace {

using NarrowVector = char __attribute__((vector_size(16)));
using WideVector = char __attribute__((vector_size(32)));

template <class Vector>
[[gnu::always_inline]] inline void copy_vectors_downwards(std::byte* to, const std::byte* from,
                                                          std::size_t size) {
  constexpr std::size_t step = 4 * sizeof(Vector);
  if (const std::size_t tail = reinterpret_cast<std::uintptr_t>(to + size) % step; tail < size) {
    size -= tail;
    std::memcpy(to + size, from + size, tail);
  }
  for (; size >= step; size -= step) {
#pragma GCC unroll 4
    for (std::size_t back = sizeof(Vector); back <= step; back += sizeof(Vector)) {
      Vector vector;
      std::memcpy(&vector, from + size - back, sizeof vector);
      std::memcpy(to + size - back, &vector, sizeof vector);
      // Or the compiler may reorder the stores, or make one call to memcpy of them.
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
  }
  std::memcpy(to, from, size);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void copy_downwards_with_avx2(std::byte* to, const std::byte* from,
                                                      std::size_t size) {
  copy_vectors_downwards<WideVector>(to, from, size);
}
#endif

}  // namespace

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
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return copy_downwards_with_avx2(to, from, size);
#endif
  copy_vectors_downwards<NarrowVector>(to, from, size);
}

void copy_long(std::byte* to, const std::byte* from, std::size_t size) {
  if (is_skewed(reinterpret_cast<std::uintptr_t>(to), reinterpret_cast<std::uintptr_t>(from))) {
    return copy_downwards(to, from, size);
  }
  std::memcpy(to, from, size);
}

}  // namespace tagwire
