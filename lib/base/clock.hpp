// Monotonic time.
#pragma once

#include <chrono>
#include <ctime>

namespace tagwire {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::steady_clock::time_point;

inline Instant precise_now() { return std::chrono::steady_clock::now(); }

/// Moves only with the kernel's tick (1 to 10 ms), but costs a quarter of precise_now().
inline Instant coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Instant{std::chrono::seconds{now.tv_sec} + Duration{now.tv_nsec}};
}

/// `start + timeout`, without overflow.
inline Instant deadline_after(Instant start, Duration timeout) {
  return timeout >= Instant::max() - start ? Instant::max() : start + timeout;
}

inline timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {seconds.count(), (duration - seconds).count()};
}

}  // namespace tagwire
