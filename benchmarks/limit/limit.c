/* usage: limit latency|bandwidth BYTES SECONDS [--placement]
 * Prints what two cores can do with no library between them: one-way microseconds, or MB/s.
 * With --placement, a cache line's trip just before and after follows, in microseconds.
 *
 * Two threads share all memory and match nothing. A message is one memcpy from the sender's
 * untouched buffer, which they split if it is large, and a flag. So this bounds any library.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../cache_line.h"

enum { least_split = 16 << 10, window = 64 };

static struct { _Alignas(128) atomic_long value; } flags[2];
static char* from[2];
static char* to[2];
static long bytes;
static long batch;
static atomic_bool over;
static struct CacheLines lines;

static void bind_to_nth_core(int n) {
  cpu_set_t cores;
  sched_getaffinity(getppid(), sizeof cores, &cores);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && n-- != 0) CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof cores, &cores);
}

static void copy(int me, long length) {
  for (long i = 0; i < batch; ++i) {
    memcpy(to[me], from[me], length);
    atomic_signal_fence(memory_order_seq_cst);
  }
}

static void await(int other, long step) {
  while (atomic_load_explicit(&flags[other].value, memory_order_acquire) < step && !over) {
  }
}

/* One message, or one window of them. A small one is copied by its receiver, who then answers. */
static void take_step(int me, long step) {
  const bool split = bytes >= least_split;
  if (!split && step % 2 != me) return;
  if (!split) await(!me, step - 1);
  copy(me, split ? bytes / 2 : bytes);
  atomic_store_explicit(&flags[me].value, step, memory_order_release);
  if (split) await(!me, step);
}

static void* follow(void* unused) {
  bind_to_nth_core(1);
  echo_cache_lines(&lines);
  for (long step = 1; !over; ++step) take_step(1, step);
  echo_cache_lines(&lines);
  return unused;
}

int main(int argc, char** argv) {
  const bool placement = argc == 5 && strcmp(argv[4], "--placement") == 0;
  if (argc != 4 && !placement) return 2;
  batch = strcmp(argv[1], "bandwidth") == 0 ? window : 1;
  bytes = strtol(argv[2], NULL, 10);
  for (int i = 0; i < 2; ++i) {
    const long room = (bytes / 4096 + 1) * 4096;
    from[i] = memset(aligned_alloc(4096, room), 1, room);
    to[i] = memset(aligned_alloc(4096, room), 2, room);
  }
  pthread_t follower;
  pthread_create(&follower, NULL, follow, NULL);
  bind_to_nth_core(0);
  const double trip_before = time_cache_lines(&lines);
  long step = 0;
  double each = 0;
  for (int pass = 0; pass < 2; ++pass) { /* The first warms up. */
    const double start = monotonic_seconds();
    const long first = step;
    while (monotonic_seconds() - start < strtod(argv[3], NULL)) {
      for (int i = bytes < least_split ? 256 : 2; i > 0; --i) take_step(0, ++step);
    }
    each = (monotonic_seconds() - start) / (double)(step - first);
  }
  over = true;
  const double trip_after = time_cache_lines(&lines);
  pthread_join(follower, NULL);
  printf("%g", batch == 1 ? each * 1e6 : (double)(bytes * batch) / each / 1e6);
  if (placement) printf(" %g %g", trip_before, trip_after);
  printf("\n");
  return 0;
}
