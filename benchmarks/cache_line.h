/* Times a bare cache line's trip from one core to another, which is the floor under any latency.
 * It is C, so that tagwire-bench and limit/ measure in the same way.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <time.h>

enum {
  lines_timed = 7,
  round_trips_per_line = 128,
  counts_per_timing = 2 * (round_trips_per_line + 2), /* The first and last are not timed. */
  spins_before_yield = 200000,
};

struct CacheLine {
  __attribute__((aligned(128))) long count; /* Apart from the line that is prefetched with it. */
};

/* Starts as zeros, in memory that both sides see. One side makes a count odd, and the other even.
 * A line for each side would be no floor: each store would first have to invalidate the reader's
 * copy.
 */
struct CacheLines {
  struct CacheLine line[lines_timed];
};

static inline double monotonic_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static inline long load_count(const struct CacheLine* line) {
  return __atomic_load_n(&line->count, __ATOMIC_ACQUIRE);
}

static inline void store_count(struct CacheLine* line, long count) {
  __atomic_store_n(&line->count, count, __ATOMIC_RELEASE);
}

/* False if the other side took so long that it cannot have been running. */
static inline bool await_count(const struct CacheLine* line, long count) {
  for (int spins = 0; spins < spins_before_yield; ++spins) {
    if (load_count(line) >= count) return true;
  }
  while (load_count(line) < count) sched_yield();
  return false;
}

static inline bool round_trip(struct CacheLine* line, long answer) {
  store_count(line, answer - 1);
  return await_count(line, answer);
}

/* Seconds one way. It stops early when the other side is not running, to bound the time taken. */
static inline double time_line(struct CacheLine* line) {
  const long base = load_count(line);
  round_trip(line, base + 2); /* Waits for the other side to get here. */
  const double start = monotonic_seconds();
  long done = 1;
  while (round_trip(line, base + 2 + 2 * done) && done < round_trips_per_line) ++done;
  const double seconds = monotonic_seconds() - start;
  round_trip(line, base + counts_per_timing);
  return seconds / (double)(2 * done);
}

/* Microseconds one way, while another core is in echo_cache_lines(). It is the median of several
 * lines, since a line's address decides its way through the processor, and interrupts spoil some.
 */
static inline double time_cache_lines(struct CacheLines* lines) {
  double sorted[lines_timed];
  for (int index = 0; index < lines_timed; ++index) {
    const double seconds = time_line(&lines->line[index]);
    int place = index;
    for (; place > 0 && sorted[place - 1] > seconds; --place) sorted[place] = sorted[place - 1];
    sorted[place] = seconds;
  }
  return sorted[lines_timed / 2] * 1e6;
}

static inline void echo_line(struct CacheLine* line) {
  const long base = load_count(line) / 2 * 2; /* The other side may have begun. */
  for (long count = base; count < base + counts_per_timing;) {
    await_count(line, count + 1);
    count = load_count(line) + 1;
    store_count(line, count);
  }
}

static inline void echo_cache_lines(struct CacheLines* lines) {
  /* NOLINTNEXTLINE(modernize-loop-convert): this is C too. */
  for (int index = 0; index < lines_timed; ++index) echo_line(&lines->line[index]);
}
