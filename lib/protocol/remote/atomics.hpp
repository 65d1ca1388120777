// Atomic operations on a region's memory, by its owner or by whoever has it mapped.
//
// All of them are done by a processor, under a lock for the range of addresses. So single and bulk
// ones exclude each other, and bulk ones run at the speed of a vector loop.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "lib/base/bytes.hpp"
#include "lib/base/reductions.hpp"

namespace tagwire::protocol {

/// A view of one process's locks, which serve all of its regions. They go by its own addresses.
class RangeLocks {
 public:
  static constexpr std::size_t table_size = 64 << 10;
  /// An element belongs to the range that has its first byte.
  static constexpr std::size_t range_size = 16 << 10;

  static std::size_t left_in_range(std::uint64_t address) {
    return range_size - address % range_size;
  }

  /// For a process whose locks no other maps.
  static std::byte* private_table();

  RangeLocks() = default;
  explicit RangeLocks(std::byte* table) : table_(table) {}

  /// Hold one at a time.
  class Hold {
   public:
    Hold(const RangeLocks& locks, std::uint64_t address) : word_(locks.word_for(address)) {
      std::uint64_t free = 0;
      if (!word_.compare_exchange_strong(free, own_mark, std::memory_order_acquire)) [[unlikely]]
        wait_for(word_);
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() { word_.store(0, std::memory_order_release); }

   private:
    std::atomic<std::uint64_t>& word_;
  };

  /// Before this process first takes any.
  static void prepare();

 private:
  static constexpr std::size_t line = 64;

  [[nodiscard]] std::atomic<std::uint64_t>& word_for(std::uint64_t address) const {
    const std::size_t index = address / range_size % (table_size / line);
    return *reinterpret_cast<std::atomic<std::uint64_t>*>(table_ + index * line);
  }
  /// Takes the lock, even from a holder that has died.
  static void wait_for(std::atomic<std::uint64_t>& word);

  /// The inode of this process's PID namespace, above its PID.
  static inline std::uint64_t own_mark = 0;

  std::byte* table_ = nullptr;
};

/// Some memory of a region, as this process and as its owner address it.
struct LockedMemory {
  RangeLocks locks;
  std::byte* here;
  std::uint64_t there;
};

/// An operation, and the type of its elements.
class Accumulation {
 public:
  /// Null if there is no such operation on such elements. Either may have any value.
  [[nodiscard]] static const Accumulation* find(AtomicOp op, Element element);

  [[nodiscard]] AtomicOp op() const { return op_; }
  [[nodiscard]] Element element() const { return element_; }
  [[nodiscard]] std::size_t stride() const { return stride_; }

  [[nodiscard]] bool has_padding() const { return index_offset_ != 0; }
  /// The offsets and sizes of the value and the index, if has_padding().
  [[nodiscard]] std::array<std::pair<std::size_t, std::size_t>, 2> fields() const {
    return {{{0, value_size_}, {index_offset_, size_ - index_offset_}}};
  }

  /// In bytes, which leave out the last element's padding. `count` is not zero.
  [[nodiscard]] std::size_t length_of(std::size_t count) const {
    return (count - 1) * stride_ + size_;
  }
  /// The reverse. Zero if no count has that length.
  [[nodiscard]] std::size_t count_in(std::size_t length) const {
    return length >= size_ && (length - size_) % stride_ == 0 ? (length - size_) / stride_ + 1 : 0;
  }

  /// `previous` may be null, or the same as `operands`. Those may be null if there is no operation.
  void apply(const LockedMemory& target, const std::byte* operands, std::byte* previous,
             std::size_t count) const {
    if (count > 1) return apply_by_range(target, operands, previous, count);
    const RangeLocks::Hold hold{target.locks, target.there};
    apply_unlocked(target.here, operands, previous, 1);
  }
  void apply_unlocked(std::byte* target, const std::byte* operands, std::byte* previous,
                      std::size_t count) const {
    const std::size_t length = length_of(count);
    if (previous != nullptr) {
      if (previous == operands) [[unlikely]]
        return apply_in_place(target, previous, count);
      copy_data(previous, {target, length}, 0);
    }
    if (reduce_ == nullptr) {
      if (op_ == AtomicOp::replace) copy_data(target, {operands, length}, 0);
    } else if (is_aligned(target) && is_aligned(operands) && index_offset_ == 0) [[likely]] {
      reduce_(target, operands, target, count);
    } else {
      reduce_through_stack(target, operands, count);
    }
  }

  /// Copies all but the padding of bytes that start `position` bytes into an array.
  void copy_data(std::byte* to, Bytes from, std::size_t position) const {
    if (index_offset_ == 0) [[likely]]
      return copy_bytes(to, from.data(), from.size());
    copy_around_padding(to, from, position);
  }

 private:
  template <class T>
  void set_shape();
  [[nodiscard]] bool is_aligned(const std::byte* place) const {
    return (reinterpret_cast<std::uintptr_t>(place) & (alignment_ - 1U)) == 0;
  }
  void apply_by_range(LockedMemory target, const std::byte* operands, std::byte* previous,
                      std::size_t count) const;
  void apply_in_place(std::byte* target, std::byte* operands, std::size_t count) const;
  void reduce_through_stack(std::byte* target, const std::byte* operands, std::size_t count) const;
  void copy_around_padding(std::byte* to, Bytes from, std::size_t position) const;

  Reduction* reduce_ = nullptr;
  AtomicOp op_{};
  Element element_{};
  std::uint8_t stride_ = 0;
  std::uint8_t size_ = 0;
  std::uint8_t alignment_ = 1;
  // Of a pair that has padding, whose index is an int.
  std::uint8_t value_size_ = 0;
  std::uint8_t index_offset_ = 0;
};

inline constexpr std::size_t max_compared = 16;

/// `operands` has the expected value, then the desired one. `previous` may be where either was.
inline void compare_swap(std::byte* target, Bytes operands, std::byte* previous) {
  const std::size_t size = operands.size() / 2;
  const bool equal = std::memcmp(target, operands.data(), size) == 0;
  copy_bytes(previous, target, size);
  if (equal) copy_bytes(target, operands.data() + size, size);
}

}  // namespace tagwire::protocol
