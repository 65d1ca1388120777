// Handles that are safe to give to a peer: one that comes back late or garbled finds nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace tagwire {

/// A `Handle` holds the slot in its low `slot_bits` and the slot's generation above them.
template <class T, class Handle, int slot_bits>
class SlotTable {
 public:
  static constexpr std::size_t max_slots = std::size_t{1} << slot_bits;

  explicit SlotTable(Handle first_generation = 0) : first_generation_(first_generation) {}

  [[nodiscard]] std::size_t in_use() const { return slots_.size() - free_.size(); }

  /// There must be fewer than max_slots in use.
  Handle insert(T& item) {
    if (free_.empty()) {
      const auto slot = static_cast<Handle>(slots_.size());
      slots_.push_back({nullptr, static_cast<Handle>(first_generation_ << slot_bits) | slot});
      free_.push_back(slot);
    }
    Slot& slot = slots_[free_.back()];
    free_.pop_back();
    slot.item = &item;
    return slot.handle;
  }

  [[nodiscard]] T* find(Handle handle) const {
    const std::size_t slot = handle % max_slots;
    return slot < slots_.size() && slots_[slot].handle == handle ? slots_[slot].item : nullptr;
  }

  void erase(Handle handle) {
    const std::size_t slot = handle % max_slots;
    slots_[slot] = {nullptr, static_cast<Handle>(handle + max_slots)};
    free_.push_back(static_cast<Handle>(slot));
  }

 private:
  struct Slot {
    T* item;
    Handle handle;
  };

  std::vector<Slot> slots_;
  std::vector<Handle> free_;
  Handle first_generation_;
};

}  // namespace tagwire
