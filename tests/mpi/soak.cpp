// usage: soak SECONDS
// Random checked traffic. Each rank prints its number, the rounds so far, its resident KiB and its
// descriptors, ten times.
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <vector>

namespace {

struct Message {
  int from;
  int to;
  int words;
  bool synchronous;
  bool any_source;
  bool allocated;
  unsigned seed;
  unsigned* data = nullptr;
};

/// Every rank draws the same messages.
void exchange(std::mt19937& random, int rank, int ranks) {
  std::vector<Message> all;
  std::vector<MPI_Request> requests;
  const auto below = [&](unsigned end) { return static_cast<int>(random() % end); };
  for (int tag = 0; tag < 40; ++tag) {
    const Message drawn{below(ranks),  below(ranks),  below(1 << below(19)),          below(8) == 0,
                        below(4) == 0, below(2) == 0, static_cast<unsigned>(random())};
    for (const bool sending : {true, false}) {
      if (rank != (sending ? drawn.from : drawn.to)) continue;
      Message& it = all.emplace_back(drawn);
      if (it.allocated) MPI_Alloc_mem(it.words * 4, MPI_INFO_NULL, static_cast<void*>(&it.data));
      if (!it.allocated) it.data = new unsigned[it.words];
      for (int i = 0; i < it.words; ++i) it.data[i] = sending ? it.seed + i : 0;
      if (sending) {
        (it.synchronous ? MPI_Issend : MPI_Isend)(it.data, it.words, MPI_UNSIGNED, it.to, tag,
                                                  MPI_COMM_WORLD, &requests.emplace_back());
      } else {
        MPI_Irecv(it.data, it.words, MPI_UNSIGNED, it.any_source ? MPI_ANY_SOURCE : it.from, tag,
                  MPI_COMM_WORLD, &requests.emplace_back());
      }
    }
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  for (const Message& it : all) {
    for (int i = 0; i < it.words; ++i) {
      if (it.data[i] != it.seed + i) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (it.allocated) MPI_Free_mem(it.data);
    if (!it.allocated) delete[] it.data;
  }
}

void report(int rank, long rounds) {
  long pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  const long descriptors = std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  std::printf("%d %ld %ld %ld\n", rank, rounds, pages * getpagesize() / 1024, descriptors);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::mt19937 random(ranks);
  long rounds = 0;
  for (int tenth = 0; tenth < 10; ++tenth) {
    const double end = MPI_Wtime() + std::stod(argv[1]) / 10;
    for (int over = 0; over == 0; ++rounds) {
      exchange(random, rank, ranks);
      over = MPI_Wtime() > end ? 1 : 0;
      MPI_Allreduce(MPI_IN_PLACE, &over, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    report(rank, rounds);
  }
  return MPI_Finalize();
}
