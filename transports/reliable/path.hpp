// What a sender learns of the way to its peer: the round trip, and how much may be in flight.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/base/clock.hpp"
#include "transports/reliable/format.hpp"

namespace tagwire::reliable {

/// How long a receiver waits for a packet of its own to carry an acknowledgement.
inline constexpr Duration ack_delay = std::chrono::microseconds{100};

class RoundTrip {
 public:
  void sample(Duration time) {
    time = std::clamp(time, Duration{1}, longest_believed);
    if (smoothed_ == Duration{}) {
      smoothed_ = time;
      deviation_ = time / 2;
    }
    deviation_ += (std::chrono::abs(time - smoothed_) - deviation_) / 4;
    smoothed_ += (time - smoothed_) / 8;
  }

  [[nodiscard]] Duration smoothed() const {
    return smoothed_ != Duration{} ? smoothed_ : first_guess;
  }

  /// How long to wait for an answer after `silences` waits in a row have brought none.
  [[nodiscard]] Duration timeout(int silences) const {
    const Duration first = smoothed() + 4 * deviation_ + 2 * ack_delay;
    return std::max(first, std::min(first * (1 << std::min(silences, 12)), longest_back_off));
  }

 private:
  static constexpr Duration first_guess = std::chrono::milliseconds{2};
  static constexpr Duration longest_back_off = std::chrono::milliseconds{200};
  /// An answer that took longer has waited for a process that was suspended.
  static constexpr Duration longest_believed = std::chrono::milliseconds{500};

  Duration smoothed_{};  ///< Zero until measured.
  Duration deviation_{};
};

/// Additive increase and multiplicative decrease, in packets.
class CongestionWindow {
 public:
  [[nodiscard]] std::int32_t size() const { return size_; }

  /// Packets have been acknowledged while this window was what held the sender back.
  void grow(std::int32_t packets) {
    if (size_ < threshold_) {
      size_ = std::min(size_ + packets, threshold_);
    } else if ((earned_ += packets * increase()) >= size_) {
      size_ = std::min(size_ + earned_ / size_, max_span);
      earned_ = 0;
    }
  }

  /// The transmission `serial` was lost or marked. Those before `next` then share the one cut.
  bool cut(Sequence serial, Sequence next) {
    if (next - recovered_ >= 0 && serial < recovered_) return false;
    recovered_ = next;
    size_ = threshold_ = std::max(size_ * 3 / 4, least);
    return true;
  }

  /// The path has been silent, so nothing is known of it any more.
  void restart() { size_ = least; }

 private:
  static constexpr std::int32_t least = 8;

  /// Per round trip. Small windows share a bottleneck with many, who must not overrun it together.
  [[nodiscard]] std::int32_t increase() const { return std::min(1 + size_ / 8, 8); }

  std::int32_t size_ = 64;
  std::int32_t threshold_ = max_span;
  std::int32_t earned_ = 0;
  Sequence recovered_ = first_sequence;
};

}  // namespace tagwire::reliable
