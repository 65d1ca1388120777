// Moves a ring's cache lines ahead of their use, in time that its writer would spend waiting.
//
// A line that is in the writer's own cache takes its reader three times as long to fetch as one in
// the shared cache. So the lines of the last entry are pushed there, and as many after it are taken
// for writing. Both are hints, which change no data.
#pragma once

#include <algorithm>
#include <utility>

#include "transports/shm/lane.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tagwire::shm {

class LineMover {
 public:
  /// Only processors that can push a line out gain from this.
  static bool helps() {
#ifdef __x86_64__
    unsigned unused = 0;
    unsigned features = 0;
    return __get_cpuid_count(7, 0, &unused, &unused, &features, &unused) != 0 &&
           (features & bit_CLDEMOTE) != 0;
#else
    return false;
#endif
  }

  /// An entry of `size` bytes ends at the writer's tail.
  void on_entry(Lane& lane, const LaneWriter& writer, std::size_t size) {
    const bool streaming = !std::exchange(idled_, false);
    start_ = writer.tail - size;
    size_ = size;
    pushed_ = taken_ = 0;
    // A stream has no idle time, and pushing would halve its speed.
    streaming ? take(lane, writer, size) : push(lane, first_slice);
  }

  /// Does a little, so that the caller soon polls again. False once nothing is left.
  bool step(Lane& lane, const LaneWriter& writer) {
    idled_ = true;
    pushed_ < size_ ? push(lane, slice) : take(lane, writer, std::min(size_, taken_ + slice));
    return pushed_ < size_ || taken_ < size_;
  }

 private:
  static constexpr std::size_t slice = 8 * line_size;
  static constexpr std::size_t first_slice = 24 * line_size;  ///< Pushed as part of the send.

  void push([[maybe_unused]] Lane& lane, std::size_t most) {
    for (const std::size_t end = std::min(size_, pushed_ + most); pushed_ < end;
         pushed_ += line_size) {
#ifdef __x86_64__
      asm volatile("cldemote %0" : : "m"(lane.at(start_)[pushed_]));
#endif
    }
  }

  /// Leaves the line that the reader polls, and those that it has yet to read.
  void take(Lane& lane, const LaneWriter& writer, std::size_t end) {
    for (; taken_ < end; taken_ += line_size) {
      const std::uint64_t position = writer.tail + line_size + taken_;
      if (position < writer.head_seen + lane_capacity) __builtin_prefetch(lane.at(position), 1);
    }
  }

  std::uint64_t start_ = 0;
  std::size_t size_ = 0;
  std::size_t pushed_ = 0;
  std::size_t taken_ = 0;
  bool idled_ = true;  ///< Since the last entry.
};

}  // namespace tagwire::shm
