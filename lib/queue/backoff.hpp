// How long a wait spins, when it yields its core, and when it sleeps.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/base/clock.hpp"

namespace tagwire {

class Backoff {
 public:
  enum class Step : std::uint8_t { spin, yield, sleep };

  /// A `crowded` waiter may share its core, and so spins only while its yields find nobody else.
  explicit Backoff(bool crowded) : crowded_(crowded), polls_per_look_(crowded ? 1 : 16) {}

  [[nodiscard]] bool crowded() const { return crowded_; }
  /// How often to poll before looking at the clock.
  [[nodiscard]] int polls_per_look() const { return polls_per_look_; }

  [[nodiscard]] Step after(Duration idle) const {
    if (idle >= (crowded_ ? stay_awake_crowded : stay_awake)) return Step::sleep;
    return crowded_ || idle >= spin_alone ? Step::yield : Step::spin;
  }

  /// After the spin or the yield that began at `start`. Threads that share a queue get its lock at
  /// the looks.
  void adapt(Instant start, bool lock_is_shared) {
    const bool core_is_shared = crowded_ && precise_now() - start >= lone_yield;
    polls_per_look_ = core_is_shared ? 1 : lock_is_shared ? 16 : 256;
  }

  /// For a sleeper with siblings, whose own threads may leave them at any time.
  static Duration longest_nap(Duration idle) {
    return std::clamp<Duration>(idle / 8, std::chrono::milliseconds{1},
                                std::chrono::milliseconds{20});
  }

 private:
  /// After this long a wait offers its core, in case it does share one.
  static constexpr Duration spin_alone = std::chrono::microseconds{100};
  /// Waking costs tens of microseconds, which is about 1% of a wait of this length.
  static constexpr Duration stay_awake = std::chrono::milliseconds{3};
  static constexpr Duration stay_awake_crowded = std::chrono::microseconds{500};
  /// A yield that is over this soon has not let anyone else run.
  static constexpr Duration lone_yield = std::chrono::microseconds{1};

  bool crowded_;
  int polls_per_look_;
};

}  // namespace tagwire
