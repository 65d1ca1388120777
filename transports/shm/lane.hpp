// A ring of variable-length entries in shared memory, with one writer at a time and one reader.
//
// An entry starts on a cache line with a word that marks it ready, so a small message moves one
// line. The mark holds the lap, so the reader never clears anything. An entry that starts near the
// end runs on into a margin instead of wrapping.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "lib/base/bytes.hpp"

namespace tagwire::shm {

inline constexpr std::size_t line_size = 64;
/// Processors fetch lines in pairs, so this far apart keeps writers out of each other's way.
inline constexpr std::size_t apart = 128;

inline constexpr std::size_t lane_capacity = 256 << 10;
inline constexpr std::size_t max_body = (16 << 10) + 24;

enum class EntryType : std::uint8_t {
  message,
  hello,
  switch_to_ring,
  switch_to_inbox,
  recall_ring,
  help_copy,
  push_copy,
  stage_copy,
  method
};

/// The first word of an entry: lap (8 bits), type (8), body size (24), the writer's ticket (24).
struct Mark {
  static std::uint8_t lap_of(std::uint64_t position) {
    return static_cast<std::uint8_t>(position / lane_capacity) | 0x80;
  }
  static Mark of(std::uint64_t position, EntryType type, std::size_t size, std::uint32_t ticket) {
    return {lap_of(position) | std::uint64_t{static_cast<std::uint8_t>(type)} << 8 | size << 16 |
            std::uint64_t{ticket} << 40};
  }
  static std::size_t footprint(std::size_t size) {
    return (sizeof(Mark) + size + line_size - 1) & ~(line_size - 1);
  }

  [[nodiscard]] bool ready_at(std::uint64_t position) const {
    return static_cast<std::uint8_t>(word) == lap_of(position);
  }
  [[nodiscard]] EntryType type() const { return static_cast<EntryType>(word >> 8); }
  [[nodiscard]] std::size_t size() const {
    return std::min<std::size_t>(word >> 16 & 0xffffff, max_body);
  }
  [[nodiscard]] std::uint32_t ticket() const { return static_cast<std::uint32_t>(word >> 40); }

  std::uint64_t word;
};

/// All zeros is an empty lane.
struct Lane {
  std::byte* at(std::uint64_t position) { return data.data() + position % lane_capacity; }
  std::atomic_ref<std::uint64_t> mark_at(std::uint64_t position) { return mark_of(at(position)); }
  static std::atomic_ref<std::uint64_t> mark_of(std::byte* entry) {
    return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(entry)};
  }

  alignas(apart) std::atomic<std::uint64_t> head;  ///< The reader is done with all before this.
  std::atomic<bool> writer_waits;                  ///< The writer wants waking when `head` moves.
  alignas(apart) std::array<std::byte, lane_capacity + max_body + line_size> data;
};

/// The writer's position. All zeros is the start.
struct LaneWriter {
  /// Where a body of `size` bytes goes, or null if the lane is full. Changes nothing that matters
  /// until publish().
  std::byte* claim(Lane& lane, std::size_t size) {
    const std::uint64_t end = tail + Mark::footprint(size) + line_size;
    if (end > head_seen + lane_capacity) [[unlikely]] {
      head_seen = lane.head.load(std::memory_order_acquire);
      if (end > head_seen + lane_capacity) return nullptr;
    }
    __builtin_prefetch(lane.at(end + 3 * line_size), 1);
    if (Mark::footprint(size) == 2 * line_size) __builtin_prefetch(lane.at(end + 2 * line_size), 1);
    return lane.at(tail) + sizeof(Mark);
  }

  void publish(Lane& lane, EntryType type, std::size_t size, std::uint32_t ticket) {
    const std::uint64_t start = tail;
    const std::uint64_t next = start + Mark::footprint(size);
    // Where the reader looks next may hold old payload that resembles a mark.
    if (next < payload_until) lane.mark_at(next).store(0, std::memory_order_relaxed);
    if (next - start > line_size) payload_until = next + lane_capacity;
    lane.mark_at(start).store(Mark::of(start, type, size, ticket).word, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // recover() relies on this order.
    tail = next;
  }

  /// Takes over a lane that is new, or that its reader has released.
  static LaneWriter continuing(const Lane& lane) {
    const std::uint64_t head = lane.head.load();
    return {head, head, head == 0 ? 0 : head + lane_capacity + sizeof lane.data};
  }

  /// Takes over from a writer that died at any point.
  void recover(Lane& lane) {
    const Mark mark{lane.mark_at(tail).load(std::memory_order_acquire)};
    if (mark.ready_at(tail)) tail += Mark::footprint(mark.size());
    payload_until = tail + lane_capacity + sizeof lane.data;
  }

  std::uint64_t tail;
  std::uint64_t head_seen;
  std::uint64_t payload_until;  ///< From here on, every line last held a mark.
};

class LaneReader {
 public:
  explicit LaneReader(Lane& lane) : lane_(&lane), position_(lane.head.load()) {}

  [[nodiscard]] Lane& lane() const { return *lane_; }
  [[nodiscard]] std::uint64_t position() const { return position_; }

  [[nodiscard]] std::optional<Mark> peek() const {
    const Mark mark{lane_->mark_at(position_).load(std::memory_order_acquire)};
    return mark.ready_at(position_) ? std::optional{mark} : std::nullopt;
  }

  /// Passes `visit` the body of each ready message from here on, while that has `least` to `most`
  /// bytes, `visit` wants more and the lap lasts. Moves past none of them.
  template <class Visit>
  [[gnu::always_inline]] void peek_messages(std::size_t least, std::size_t most,
                                            const Visit& visit) const {
    const std::uint16_t ready = Mark::of(position_, EntryType::message, 0, 0).word;
    const std::byte* const end_of_lap = lane_->data.data() + lane_capacity;
    for (std::byte* entry = lane_->at(position_); entry < end_of_lap;) {
      const std::uint64_t word = Lane::mark_of(entry).load(std::memory_order_acquire);
      const std::size_t size = word >> 16;
      if (static_cast<std::uint16_t>(word) != ready || size - least > most - least) return;
      const std::size_t footprint = Mark::footprint(size);
      __builtin_prefetch(entry + 4 * footprint);
      __builtin_prefetch(entry + 4 * footprint + line_size);
      if (!visit(Bytes{entry + sizeof(Mark), size})) return;
      entry += footprint;
    }
  }

  [[nodiscard]] Bytes body(Mark mark) const {
    return {lane_->at(position_) + sizeof(Mark), mark.size()};
  }

  /// The lines after the mark's then travel while the message is being matched.
  [[gnu::always_inline]] void fetch_body(Mark mark) const {
    const std::size_t end = std::min(sizeof(Mark) + mark.size(), 8 * line_size);
    for (std::size_t offset = line_size; offset < end; offset += line_size)
      __builtin_prefetch(lane_->at(position_) + offset);
  }

  /// Small entries would otherwise be fetched from the writer's cache one miss after another.
  /// GCC would drop a call to a function that only prefetches.
  [[gnu::always_inline]] void look_ahead(Mark mark) const {
    if (Mark::footprint(mark.size()) > line_size) return;
    for (const std::size_t lines : {2, 3, 4})
      __builtin_prefetch(lane_->at(position_) + lines * line_size);
  }

  /// Moves past an entry. Returns true if the writer must now be woken.
  [[nodiscard]] bool advance(Mark mark) { return advance_by(Mark::footprint(mark.size())); }
  /// The same for all entries up to the one with this body, from peek_messages().
  [[nodiscard]] bool advance_through(Bytes body) {
    return advance_by(body.data() - sizeof(Mark) - lane_->at(position_) +
                      Mark::footprint(body.size()));
  }

  /// For a lane that is empty and has no writer. The next pair goes on from here.
  void release() const { lane_->head.store(position_); }

 private:
  bool advance_by(std::size_t bytes) {
    position_ += bytes;
    // Publishing lazily keeps the line of `head` from bouncing, and leaves room for any entry.
    if (position_ - published_ < lane_capacity / 8) [[likely]]
      return false;
    published_ = position_;
    lane_->head.store(position_);
    return lane_->writer_waits.load() && lane_->writer_waits.exchange(false);
  }

  Lane* lane_;
  std::uint64_t position_;
  std::uint64_t published_ = position_;
};

}  // namespace tagwire::shm
