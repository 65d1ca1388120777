// Pooled objects behind MPI's opaque handles.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "lib/mpi/handle_directory.hpp"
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
/// find() needs no lock. A table lasts as long as the process. A `reused` object is made once, with
/// its slot, and each user must leave it as it found it.
template <class Handle, class Object, bool reused = false>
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
    Object& object = next_or_new(stock);
    static_assert(!reused);
    new (&object) Object(std::forward<Arguments>(arguments)...);
    return {take(stock, object), object};
  }

  /// The two halves of add() for a reused object, which may be tried in between. Null if the stock
  /// is empty.
  static Object* next_in(const Stock<Object>& stock) { return static_cast<Object*>(stock.first); }
  Object& next_or_new(Stock<Object>& stock) {
    if (stock.first == nullptr) [[unlikely]]
      grow(stock);
    return *next_in(stock);
  }
  static Handle take(Stock<Object>& stock, Object& next) {
    Slot& slot = slot_of(next);
    stock.first = slot.next_free;
    const std::uintptr_t bits = slot.bits.load(std::memory_order_relaxed) ^ vacant;
    slot.bits.store(bits, std::memory_order_relaxed);
    return handle_from<Handle>(bits);
  }

  /// Null unless add() returned the handle and remove() has not had it since.
  [[nodiscard, gnu::always_inline]] Object* find(Handle handle) const {
    Slot* chunk = chunk_of(handle);
    if (chunk == nullptr) return nullptr;
    Slot& slot = chunk[bits_of(handle) % chunk_size];
    return slot.bits.load(std::memory_order_relaxed) == bits_of(handle) ? &slot.object : nullptr;
  }

  [[nodiscard]] HandleDirectory directory() const {
    constexpr std::size_t word = sizeof(void*);
    return {chunks_.data(), sizeof(Slot), (sizeof(Object) + word - 1) / word * word + word};
  }
  [[nodiscard]] Handle with_number(int number) const {
    return handle_from<Handle>(directory().bits_for(number));
  }

  void remove(const Guard& /*held*/, Handle handle) {
    Object& object = chunk_of(handle)[bits_of(handle) % chunk_size].object;
    retire(handle, object);
    restock(stock_, object);
  }

  /// The two halves of remove(). The first needs no lock, and may remove other objects.
  static void retire(Handle handle, Object& object) {
    slot_of(object).bits.store((bits_of(handle) + generation) ^ vacant, std::memory_order_relaxed);
    if constexpr (!reused) std::destroy_at(&object);
  }
  static void restock(Stock<Object>& stock, Object& retired) {
    slot_of(retired).next_free = std::exchange(stock.first, &slot_of(retired));
  }

 private:
  static constexpr std::uintptr_t generation = HandleDirectory::generation;
  /// A free slot has its neighbour's number, so no handle that leads to it is equal to its bits.
  static constexpr std::uintptr_t vacant = 1;
  static constexpr std::uint32_t chunk_size = HandleDirectory::chunk_size;

  /// directory() knows where `bits` is.
  struct Slot {
    Slot() {
      if constexpr (reused) new (&object) Object;
    }
    ~Slot() = delete;

    union {
      Object object;
    };
    void* next_free = nullptr;
    std::atomic<std::uintptr_t> bits;
  };

  [[nodiscard]] Slot* chunk_of(Handle handle) const {
    return static_cast<Slot*>(
        chunks_[bits_of(handle) / chunk_size % chunks_.size()].load(std::memory_order_acquire));
  }

  static Slot& slot_of(Object& object) { return *reinterpret_cast<Slot*>(&object); }

  [[gnu::cold, gnu::noinline]] void grow(Stock<Object>& stock) {
    const std::lock_guard lock{growing_};
    const std::uint32_t first = first_number + size_;
    if (first / chunk_size == chunks_.size()) {
      abort_job(1, "more than 67 million MPI handles of one kind are in use");
    }
    Slot* chunk = std::allocator<Slot>{}.allocate(chunk_size);
    for (std::uint32_t i = chunk_size; i-- > 0;) {
      Slot* slot = new (chunk + i) Slot;
      slot->bits.store((generation | (first + i)) ^ vacant, std::memory_order_relaxed);
      slot->next_free = std::exchange(stock.first, slot);
    }
    chunks_[first / chunk_size].store(chunk, std::memory_order_release);
    size_ += chunk_size;
  }

  std::array<std::atomic<void*>, HandleDirectory::chunk_count> chunks_{};  ///< By number.
  std::uint32_t size_ = 0;
  Stock<Object> stock_;
  std::mutex growing_;
};

}  // namespace tagwire::mpi
