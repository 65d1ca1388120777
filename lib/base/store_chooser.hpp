// Writes memory that another core reads next, with ordinary stores or non-temporal ones.
//
// An ordinary store first takes its cache line back from the reader. Between cores that share no
// cache, sending the line through main memory is twice as fast; between those that do, it is much
// slower. Threads move, so now and then one write is timed, half of it with each kind.
#pragma once

#include <cstddef>

#include "lib/base/bytes.hpp"
#include "lib/base/clock.hpp"

namespace tagwire {

/// memcpy past the caches, where the processor can. It is ordered before later stores.
void copy_non_temporal(std::byte* to, const std::byte* from, std::size_t size);

/// One for each reader.
class StoreChooser {
 public:
  /// A shorter write would not repay the wait for main memory.
  static constexpr std::size_t least_size = 2048;

  /// Whether this is a processor on which non-temporal stores are known to gain at all.
  static bool helps();

  /// One that is not `enabled` always uses ordinary stores.
  explicit StoreChooser(bool enabled) : enabled_(enabled) {}

  void write(std::byte* to, Bytes from) {
    if (from.size() >= least_size && enabled_) return write_long(to, from);
    copy_bytes(to, from.data(), from.size());
  }

  /// For a writer that can make its bytes in place: whether it should, instead of calling write().
  [[nodiscard]] bool leaves_to_caller(std::size_t size) {
    if (size < least_size || !enabled_) return true;
    if (non_temporal_ || until_timed_ <= 0) return false;
    --until_timed_;
    return true;
  }

  [[nodiscard]] bool non_temporal() const { return non_temporal_; }
  /// How long the two kinds of store took for equal amounts.
  void observe(Duration ordinary, Duration non_temporal);

 private:
  void write_long(std::byte* to, Bytes from);
  void write_timed(std::byte* to, Bytes from);

  bool enabled_;
  bool non_temporal_ = false;
  int dissents_ = 0;  ///< Observations in a row that spoke for the other kind.
  int until_timed_ = 0;
};

}  // namespace tagwire
