// A circular buffer through which one large message moves in two overlapping copies.
//
// The writer claims cells before it fills them, so the reader can close the claims at any time and
// knows what is left for it to fetch by other means.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "transports/shm/lane.hpp"

namespace tagwire::shm {

/// Its counts are of cells, from the start of the message.
struct Staging {
  static constexpr std::size_t cell_size = 16 << 10;
  static constexpr std::uint32_t cells = 8;
  /// Each side then turns to its other work, which in an exchange is the opposite copy.
  static constexpr std::uint32_t cells_per_turn = 4;
  static constexpr std::size_t longest_message = cell_size * (UINT32_MAX - cells);

  static std::uint32_t cells_for(std::size_t length) {
    return static_cast<std::uint32_t>((length + cell_size - 1) / cell_size);
  }
  static std::uint64_t claims_of(std::uint32_t generation, std::uint32_t claimed) {
    return std::uint64_t{1} << 63 | std::uint64_t{generation} << 32 | claimed;
  }
  template <class Span>
  static Span part(Span message, std::uint32_t cell) {
    const Span rest = message.subspan(cell * cell_size);
    return rest.first(std::min(rest.size(), cell_size));
  }
  std::byte* at(std::uint32_t cell) { return &data[cell % cells * cell_size]; }

  alignas(apart) std::atomic<std::uint64_t> claims;  ///< Zero when closed.
  alignas(apart) std::atomic<std::uint32_t> filled;
  alignas(apart) std::atomic<std::uint32_t> drained;
  alignas(4096) std::array<std::byte, cells * cell_size> data;
};

class StagingWriter {
 public:
  StagingWriter(Staging& staging, std::uint32_t generation, Bytes message)
      : staging_(&staging),
        message_(message),
        generation_(generation),
        end_(Staging::cells_for(message.size())) {}

  /// Whether all is written, or the reader has closed the claims.
  [[nodiscard]] bool done() const { return filled_ == end_; }

  /// Takes a turn, and returns whether it wrote anything. `store(to, bytes)` copies.
  template <class Store>
  bool fill(const Store& store) {
    const std::uint32_t wanted = std::min(end_, filled_ + Staging::cells_per_turn);
    if (wanted > room_until_) {
      room_until_ = staging_->drained.load(std::memory_order_acquire) + Staging::cells;
    }
    // A later message's `drained` may be anything, but then the claim fails.
    const std::uint32_t until = std::clamp(room_until_, filled_, wanted);
    std::uint64_t expected = Staging::claims_of(generation_, filled_);
    if (!staging_->claims.compare_exchange_strong(expected,
                                                  Staging::claims_of(generation_, until))) {
      end_ = filled_;
      return false;
    }
    const bool any = filled_ < until;
    while (filled_ < until) {
      store(staging_->at(filled_), Staging::part(message_, filled_));
      staging_->filled.store(++filled_, std::memory_order_release);
    }
    return any;
  }

 private:
  Staging* staging_;
  Bytes message_;
  std::uint32_t generation_;
  std::uint32_t end_;
  std::uint32_t filled_ = 0;
  std::uint32_t room_until_ = Staging::cells;
};

class StagingReader {
 public:
  /// Opens the claims. The last reader must have been closed or done, and its writer at rest.
  StagingReader(Staging& staging, std::uint32_t generation, MutableBytes room)
      : staging_(&staging), room_(room), end_(Staging::cells_for(room.size())) {
    staging.filled.store(0, std::memory_order_relaxed);
    staging.drained.store(0, std::memory_order_relaxed);
    staging.claims.store(Staging::claims_of(generation, 0), std::memory_order_release);
  }

  /// Whether all that the writer will ever write has been taken.
  [[nodiscard]] bool done() const { return drained_ == end_; }
  /// Whether the writer has no more to do with the buffer.
  [[nodiscard]] bool writer_at_rest() const {
    return staging_->filled.load(std::memory_order_acquire) == end_;
  }

  /// Takes a turn, and returns whether it read anything.
  bool drain() {
    const std::uint32_t until = std::min({staging_->filled.load(std::memory_order_acquire), end_,
                                          drained_ + Staging::cells_per_turn});
    if (drained_ >= until) return false;
    for (; drained_ < until; ++drained_) {
      const MutableBytes part = Staging::part(room_, drained_);
      copy_bytes(part.data(), staging_->at(drained_), part.size());
    }
    // The writer has no use for it once the rest of the message fits.
    if (published_ + Staging::cells < end_) {
      staging_->drained.store(published_ = drained_, std::memory_order_release);
    }
    return true;
  }

  /// Lets the writer claim no more, and returns how many bytes come through the buffer in all.
  std::size_t close() {
    if (!std::exchange(closed_, true)) {
      end_ = std::min(end_, static_cast<std::uint32_t>(staging_->claims.exchange(0)));
    }
    return std::min(room_.size(), end_ * Staging::cell_size);
  }

 private:
  Staging* staging_;
  MutableBytes room_;
  std::uint32_t end_;
  std::uint32_t drained_ = 0;
  std::uint32_t published_ = 0;
  bool closed_ = false;
};

}  // namespace tagwire::shm
