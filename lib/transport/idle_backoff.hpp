// Spaces out the polls of a device that has been quiet, so that it does not slow down the others.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tagwire {

/// The gap grows with the quiet spell, so the first packet after one is late by a tiny part of it.
class IdleBackoff {
 public:
  /// A `crowded` process yields between polls, so it must not skip any.
  explicit IdleBackoff(bool crowded) : longest_gap_(crowded ? 0 : 4096) {}

  [[nodiscard]] bool skips() {
    if (to_skip_ == 0) return false;
    --to_skip_;
    return true;
  }

  void on_poll(bool happened) {
    quiet_ = happened ? 0 : std::min(quiet_ + 1, longest_gap_ * polls_per_step);
    to_skip_ = quiet_ / polls_per_step;
  }
  void poll_next() { to_skip_ = 0; }
  void reset() { on_poll(true); }

 private:
  static constexpr std::uint32_t polls_per_step = 16;

  std::uint32_t longest_gap_;
  std::uint32_t quiet_ = 0;
  std::uint32_t to_skip_ = 0;
};

}  // namespace tagwire
