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

/// Free slots of a HandleTable, under a lock of their owner's.
template <class Object>
struct Stock {
  void* first = nullptr;
};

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
    return add(stock_, std::forward<Arguments>(arguments)...);
  }

  template <class... Arguments>
  Entry add(Stock<Object>& stock, Arguments&&... arguments) {
    if (stock.first == nullptr) [[unlikely]]
      grow(stock);
    Slot& slot = *static_cast<Slot*>(stock.first);
    stock.first = slot.next_free;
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
    Object& object = slot_of(handle).object;
    retire(handle, object);
    restock(stock_, object);
  }

  /// The two halves of remove(). The first needs no lock, and may remove other objects.
  static void retire(Handle handle, Object& object) {
    slot_of(object).bits.store(bits_of(handle) + generation, std::memory_order_relaxed);
    std::destroy_at(&object);
  }
  static void restock(Stock<Object>& stock, Object& retired) {
    slot_of(retired).next_free = std::exchange(stock.first, &slot_of(retired));
  }

 private:
  static constexpr std::uintptr_t generation = std::uintptr_t{1} << 32;  ///< Odd while in use.
  static constexpr std::uint32_t chunk_size = 1024;

  struct Slot {
    Slot() : next_free(nullptr) {}
    ~Slot() = delete;

    union {
      void* next_free;
      Object object;
    };
    std::atomic<std::uintptr_t> bits;
  };

  static std::uint32_t index_of(Handle handle) {
    return static_cast<std::uint32_t>(bits_of(handle)) - first_number;
  }

  [[nodiscard]] Slot& slot_of(Handle handle) const {
    return chunks_[index_of(handle) / chunk_size % chunks_.size()][index_of(handle) % chunk_size];
  }

  static Slot& slot_of(Object& object) { return *reinterpret_cast<Slot*>(&object); }

  [[gnu::cold, gnu::noinline]] void grow(Stock<Object>& stock) {
    const std::lock_guard lock{growing_};
    const std::uint32_t size = size_.load(std::memory_order_relaxed);
    if (size / chunk_size == chunks_.size()) {
      abort_job(1, "more than 67,108,864 MPI handles of one kind are in use");
    }
    Slot* chunk = chunks_[size / chunk_size] = std::allocator<Slot>{}.allocate(chunk_size);
    for (std::uint32_t i = chunk_size; i-- > 0;) {
      Slot* slot = new (chunk + i) Slot;
      slot->bits.store(first_number + size + i, std::memory_order_relaxed);
      slot->next_free = std::exchange(stock.first, slot);
    }
    size_.store(size + chunk_size, std::memory_order_release);
  }

  Stock<Object> stock_;
  std::mutex growing_;
  std::atomic<std::uint32_t> size_{0};
  std::array<Slot*, 65536> chunks_{};
};

}  // namespace tagwire::mpi
