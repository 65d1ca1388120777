#include "lib/base/store_chooser.hpp"

#include <algorithm>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace tagwire {
namespace {

constexpr std::size_t cache_line = 64;
constexpr int writes_between_timings = 128;
constexpr int dissents_to_change = 3;

std::size_t bytes_to_line(const std::byte* address) {
  return -reinterpret_cast<std::uintptr_t>(address) % cache_line;
}

/// Times `write` until its stores have left the core.
template <class Write>
Duration time_stores(const Write& write) {
  const Instant start = precise_now();
  write();
#ifdef __x86_64__
  _mm_mfence();
#endif
  return precise_now() - start;
}

}  // namespace

void copy_non_temporal(std::byte* to, const std::byte* from, std::size_t size) {
#ifdef __x86_64__
  // Only whole lines, since main memory would have to merge a part of one.
  const std::size_t head = std::min(size, bytes_to_line(to));
  const std::size_t end = size - (size - head) % cache_line;
  copy_bytes(to + end, from + end, size - end);
  copy_bytes(to, from, head);
#pragma GCC unroll 4
  for (std::size_t done = head; done < end; done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  _mm_sfence();
#else
  copy_bytes(to, from, size);
#endif
}

bool StoreChooser::helps() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

void StoreChooser::write_long(std::byte* to, Bytes from) {
  if (--until_timed_ < 0) return write_timed(to, from);
  if (non_temporal_) return copy_non_temporal(to, from.data(), from.size());
  copy_bytes(to, from.data(), from.size());
}

void StoreChooser::write_timed(std::byte* to, Bytes from) {
  const std::size_t head = bytes_to_line(to);
  const std::size_t half = (from.size() - head) / (2 * cache_line) * cache_line;
  const std::size_t middle = head + half;
  const std::size_t end = middle + half;
  time_stores([&] {
    copy_bytes(to, from.data(), head);
    copy_bytes(to + end, from.data() + end, from.size() - end);
  });
  // In this order, what the ordinary stores prefetch is not the other half.
  const Duration non_temporal =
      time_stores([&] { copy_non_temporal(to + head, from.data() + head, half); });
  const Duration ordinary =
      time_stores([&] { copy_bytes(to + middle, from.data() + middle, half); });
  observe(ordinary, non_temporal);
}

// Only the writer's time is seen, and the reader of main memory pays too. Hence the margin.
void StoreChooser::observe(Duration ordinary, Duration non_temporal) {
  const bool dissent =
      non_temporal_ ? 10 * ordinary < 11 * non_temporal : 10 * ordinary > 14 * non_temporal;
  dissents_ = dissent ? dissents_ + 1 : 0;
  if (dissents_ == dissents_to_change) {
    non_temporal_ = !non_temporal_;
    dissents_ = 0;
  }
  until_timed_ = dissents_ > 0 ? 2 : writes_between_timings;
}

}  // namespace tagwire
