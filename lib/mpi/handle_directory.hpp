// Finds a handle's upper half, without knowing the type of its table's objects.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace tagwire::mpi {

struct HandleDirectory {
  static constexpr std::uintptr_t generation = std::uintptr_t{1} << 32;
  static constexpr std::uint32_t chunk_size = 1024;
  static constexpr std::size_t chunk_count = std::size_t{1} << 16;

  /// The bits of the handle whose lower half is `number`. A predefined handle is all lower half.
  [[nodiscard, gnu::always_inline]] std::uintptr_t bits_for(std::uint32_t number) const {
    const void* chunk = chunks[number / chunk_size % chunk_count].load(std::memory_order_acquire);
    if (chunk == nullptr) [[unlikely]]
      return number;
    const auto* bits = reinterpret_cast<const std::atomic<std::uintptr_t>*>(
        static_cast<const std::byte*>(chunk) + number % chunk_size * slot_size + bits_offset);
    return (bits->load(std::memory_order_relaxed) & -generation) | number;
  }

  const std::atomic<void*>* chunks;
  std::size_t slot_size;
  std::size_t bits_offset;
};

}  // namespace tagwire::mpi
