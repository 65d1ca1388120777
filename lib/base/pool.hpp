// Objects of one type, recycled so that the steady state allocates nothing.
#pragma once

#include <sanitizer/asan_interface.h>

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

namespace tagwire {

/// Objects still in use when the pool is destroyed vanish with it.
template <class T>
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() = default;

  template <class... Arguments>
  T& make(Arguments&&... arguments) {
    if (free_ == nullptr) [[unlikely]]
      grow();
    Cell* cell = free_;
    ASAN_UNPOISON_MEMORY_REGION(cell, sizeof *cell);
    free_ = cell->next;
    return *new (cell) T(std::forward<Arguments>(arguments)...);
  }

  void recycle(T& object) {
    static_assert(std::is_trivially_destructible_v<T>);
    push(new (&object) Cell);
  }

 private:
  union Cell {
    Cell* next;
    alignas(T) std::array<std::byte, sizeof(T)> storage;
  };
  using Slab = std::array<Cell, 32>;

  void push(Cell* cell) {
    cell->next = free_;
    free_ = cell;
    ASAN_POISON_MEMORY_REGION(cell, sizeof *cell);
  }

  [[gnu::noinline]] void grow() {
    Slab& slab = *slabs_.emplace_back(std::make_unique<Slab>());
    for (auto cell = slab.rbegin(); cell != slab.rend(); ++cell) push(&*cell);
  }

  Cell* free_ = nullptr;
  std::vector<std::unique_ptr<Slab>> slabs_;
};

}  // namespace tagwire
