// Objects of one type, recycled so that the steady state allocates nothing.
#pragma once

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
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
    return *new (pop()) T(std::forward<Arguments>(arguments)...);
  }

  void recycle(T& object) {
    static_assert(std::is_trivially_destructible_v<T>);
    push(new (&object) Cell);
  }

  /// Whether trim() could give anything back.
  [[nodiscard]] bool is_large() const { return slabs_.size() > kept_slabs; }

  /// Frees the slabs that no object uses, but for those that hold 1 MiB. It takes time in
  /// proportion to the spare objects, which spares make() and recycle() any counting.
  void trim() {
    if (!is_large()) return;
    std::ranges::sort(slabs_);
    std::vector<Cell*> spares_of(slabs_.size());
    std::vector<std::size_t> counts(slabs_.size());
    while (free_ != nullptr) {
      Cell* cell = pop();
      const auto start = [](const auto& slab) { return slab->data(); };
      const std::size_t slab =
          std::ranges::upper_bound(slabs_, cell, std::less{}, start) - slabs_.begin() - 1;
      cell->next = std::exchange(spares_of[slab], cell);
      ++counts[slab];
    }
    for (std::size_t slab = 0, unused = 0; slab < slabs_.size(); ++slab) {
      if (counts[slab] == std::tuple_size_v<Slab> && ++unused > kept_slabs) {
        slabs_[slab].reset();
        continue;
      }
      for (Cell* cell = spares_of[slab]; cell != nullptr;) push(std::exchange(cell, cell->next));
    }
    std::erase(slabs_, nullptr);
  }

 private:
  union Cell {
    Cell* next;
    alignas(T) std::array<std::byte, sizeof(T)> storage;
  };
  using Slab = std::array<Cell, 32>;
  static constexpr std::size_t kept_slabs = (std::size_t{1} << 20) / sizeof(Slab);

  Cell* pop() {
    ASAN_UNPOISON_MEMORY_REGION(free_, sizeof *free_);
    return std::exchange(free_, free_->next);
  }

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
