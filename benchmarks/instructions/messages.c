// Sends 8-byte messages from rank 0 to rank 1 for callgrind to count, first in bursts and then
// singly. The ranks take turns through the file named by the argument, so that no counted call
// waits for the other rank.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { longest_burst = 16, warm_rounds = 12 };

static long numbers[longest_burst];
static MPI_Request requests[longest_burst];
static atomic_int* turn;
static int rank;

static void post(int burst) {
  for (int i = 0; i < burst; ++i) {
    rank == 0 ? MPI_Isend(&numbers[i], 1, MPI_LONG, 1, 0, MPI_COMM_WORLD, &requests[i])
              : MPI_Irecv(&numbers[i], 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &requests[i]);
  }
}

static void complete(int burst) { MPI_Waitall(burst, requests, MPI_STATUSES_IGNORE); }

static void counted(void (*step)(int), int burst) {
  CALLGRIND_TOGGLE_COLLECT;
  step(burst);
  CALLGRIND_TOGGLE_COLLECT;
}

static void await(int step) {
  while (*turn < step) usleep(2000);
}

// A progress thread would receive for us, uncounted. Valgrind runs one thread at a time, so those
// that never preempt get no turn while we spin.
static void hold_back_other_threads(void) {
  DIR* threads = opendir("/proc/self/task");
  for (const struct dirent* entry; (entry = readdir(threads)) != NULL;) {
    const pid_t thread = atoi(entry->d_name);
    if (thread > 0 && thread != getpid()) {
      sched_setscheduler(thread, SCHED_IDLE, &(struct sched_param){0});
    }
  }
  closedir(threads);
}

static void measure(int burst, int rounds) {
  static int step;
  for (int round = 0; round < rounds; ++round, step += 4) {
    if (rank == 0) {
      await(step + 1);
      counted(post, burst);
      counted(complete, burst);
      usleep(10000);  // For the last one to arrive.
      ++*turn;
    } else {
      await(step);
      counted(post, burst);
      ++*turn;
      while (*turn < step + 2) continue;
      counted(complete, burst);
      *turn += 2;
    }
    // Acknowledgements and credit must get through, or a later round would wait for them.
    await(step + 4);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  char name[64];
  snprintf(name, sizeof name, "burst %d messages %d", burst, burst * rounds);
  CALLGRIND_DUMP_STATS_AT(name);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  turn = mmap(NULL, sizeof *turn, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
  if (turn == MAP_FAILED) return 2;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int round = 0; round < 2 * warm_rounds; ++round) {
    if (round == warm_rounds) CALLGRIND_START_INSTRUMENTATION;
    post(longest_burst);
    complete(longest_burst);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  if (rank == 1) hold_back_other_threads();
  measure(longest_burst, 24);
  measure(1, 64);
  return MPI_Finalize();
}
