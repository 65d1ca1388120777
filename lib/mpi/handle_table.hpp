// Pooled objects behind MPI's opaque handles.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "lib/mpi/runtime.hpp"

namespace tagwire::mpi {

template <class Handle>
std::uintptr_t bits_of(Handle handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

template <class Handle>
Handle handle_from(std::uintptr_t bits) {
  return reinterpret_cast<Handle>(bits);  // NOLINT(performance-no-int-to-ptr): never dereferenced
}

/// A handle is a slot's number in its lower half and the slot's generation in its upper half, so
/// a stale or invented one is recognised without following a pointer. Objects never move, and
/// find() needs no lock. A table lasts as long as the process.
template <class Handle, class Object>
class HandleTable {
 public:
  /// The ABI keeps the numbers below 4096 for predefined handles.
  static constexpr std::uint32_t first_number = 8192;

  struct Entry {
    Handle handle;
    Object& object;
  };

  template <class... Arguments>
  Entry add(const Guard& /*held*/, Arguments&&... arguments) {
    if (free_ == nullptr) [[unlikely]]
      grow();
    Slot& slot = *std::exchange(free_, free_->next_free);
    const std::uintptr_t bits = slot.bits.load(std::memory_order_relaxed) + generation;
    Object* object = new (&slot.object) Object(std::forward<Arguments>(arguments)...);
    slot.bits.store(bits, std::memory_order_relaxed);
    return {handle_from<Handle>(bits), *object};
  }

  /// Null unless add() returned the handle and remove() has not had it since.
  [[nodiscard]] Object* find(Handle handle) const {
    if (index_of(handle) >= size_.load(std::memory_order_acquire)) return nullptr;
    Slot& slot = slot_of(handle);
    const std::uintptr_t bits = slot.bits.load(std::memory_order_relaxed);
    return bits == bits_of(handle) && (bits & generation) != 0 ? &slot.object : nullptr;
  }

  /// The handle whose lower half is `number`. A predefined handle is all lower half.
  [[nodiscard]] Handle with_number(int number) const {
    const auto handle = handle_from<Handle>(static_cast<std::uint32_t>(number));
    if (index_of(handle) >= size_.load(std::memory_order_acquire)) return handle;
    return handle_from<Handle>(slot_of(handle).bits.load(std::memory_order_relaxed));
  }

  void remove(const Guard& /*held*/, Handle handle) {
    Slot& slot = slot_of(handle);
    slot.bits.store(bits_of(handle) + generation, std::memory_order_relaxed);
    std::destroy_at(&slot.object);  // May remove others.
    slot.next_free = std::exchange(free_, &slot);
  }

 private:
  static constexpr std::uintptr_t generation = std::uintptr_t{1} << 32;  ///< Odd while in use.
  static constexpr std::uint32_t chunk_size = 1024;

  struct Slot {
    Slot() : next_free(nullptr) {}
    ~Slot() = delete;

    std::atomic<std::uintptr_t> bits;
    union {
      Slot* next_free;
      Object object;
    };
  };

  static std::uint32_t index_of(Handle handle) {
    return static_cast<std::uint32_t>(bits_of(handle)) - first_number;
  }

  [[nodiscard]] Slot& slot_of(Handle handle) const {
    return chunks_[index_of(handle) / chunk_size % chunks_.size()][index_of(handle) % chunk_size];
  }

  [[gnu::cold, gnu::noinline]] void grow() {
    const std::uint32_t size = size_.load(std::memory_order_relaxed);
    if (size / chunk_size == chunks_.size()) {
      abort_job(1, "more than 67,108,864 MPI handles of one kind are in use");
    }
    Slot* chunk = chunks_[size / chunk_size] = std::allocator<Slot>{}.allocate(chunk_size);
    for (std::uint32_t i = chunk_size; i-- > 0;) {
      Slot* slot = new (chunk + i) Slot;
      slot->bits.store(first_number + size + i, std::memory_order_relaxed);
      slot->next_free = std::exchange(free_, slot);
    }
    size_.store(size + chunk_size, std::memory_order_release);
  }

  Slot* free_ = nullptr;
  std::atomic<std::uint32_t> size_{0};
  std::array<Slot*, 65536> chunks_{};
};

}  // namespace tagwire::mpi
