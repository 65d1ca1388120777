// The numbers by which peers name our connections in their packets.
#pragma once

#include <cstdint>
#include <vector>

namespace tagwire {

/// Numbers only rise, so a packet for a connection that has gone finds no other. The table is as
/// large as the most connections that there have been at once.
template <class Connection>
class NumberTable {
 public:
  static constexpr std::uint32_t no_number = ~std::uint32_t{0};

  explicit NumberTable(std::uint32_t first = 0) : next_(first) { resize(2); }

  /// The number that add() will give.
  [[nodiscard]] std::uint32_t vacancy() {
    if (count_ == slots_.size()) resize(2 * slots_.size());
    while (next_ == no_number || slots_[next_ & mask_].connection != nullptr) ++next_;
    return next_;
  }
  void add(Connection& connection) {
    const std::uint32_t number = vacancy();
    slots_[number & mask_] = {&connection, number};
    ++next_;
    ++count_;
  }
  void remove(std::uint32_t number) {
    slots_[number & mask_] = {nullptr, ~number};
    --count_;
  }

  /// Null if there is none.
  [[nodiscard]] Connection* find(std::uint32_t number) const {
    const Slot& slot = slots_[number & mask_];
    if (slot.number != number) return nullptr;
    if (slot.connection == nullptr) __builtin_unreachable();
    return slot.connection;
  }

 private:
  /// An empty one has a number that belongs elsewhere.
  struct Slot {
    Connection* connection;
    std::uint32_t number;
  };

  void resize(std::size_t size) {
    std::vector<Slot> slots(size);
    mask_ = static_cast<std::uint32_t>(size - 1);
    for (std::uint32_t index = 0; index < size; ++index) slots[index].number = ~index;
    for (const Slot& slot : slots_) slots[slot.number & mask_] = slot;  // All are taken.
    slots_ = std::move(slots);
  }

  std::vector<Slot> slots_;
  std::uint32_t mask_ = 0;
  std::uint32_t next_;
  std::size_t count_ = 0;
};

}  // namespace tagwire
