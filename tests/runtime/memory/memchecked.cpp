// Runs under valgrind's memcheck, correctly or with the mistake that its argument names.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

struct Padded {
  char letter;
  long number;
};

constexpr int large = 1 << 16;

int rank = 0;
int next = 0;

Padded* obtain(int count, bool from_mpi) {
  void* memory = from_mpi ? nullptr : std::malloc(count * sizeof(Padded));
  if (from_mpi) MPI_Alloc_mem(count * sizeof(Padded), MPI_INFO_NULL, static_cast<void*>(&memory));
  return static_cast<Padded*>(memory);
}

void give_back(Padded* items, bool from_mpi) {
  from_mpi ? static_cast<void>(MPI_Free_mem(items)) : std::free(items);
}

void expect(bool condition) {
  if (!condition) MPI_Abort(MPI_COMM_WORLD, 3);
}

/// One way at a time, since only an idle sender helps to copy.
void transfer(int sender, const Padded* out, Padded* in, int count) {
  const int bytes = count * static_cast<int>(sizeof(Padded));
  MPI_Request request = MPI_REQUEST_NULL;
  if (next == sender) MPI_Irecv(in, bytes, MPI_BYTE, sender, 0, MPI_COMM_WORLD, &request);
  if (rank == sender) MPI_Send(out, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void exchange(int count, bool from_mpi, int unsent) {
  Padded* out = obtain(count, from_mpi);
  Padded* in = obtain(count + unsent, from_mpi);
  for (int i = 0; i < count; ++i) {
    out[i].letter = 'x';
    out[i].number = i;
  }
  transfer(0, out, in, count);
  if (next != rank) transfer(1, out, in, count);
  for (int i = 0; i < count; ++i) expect(in[i].letter == 'x' && in[i].number == i);
  if (unsent > 0 && in[count].number == 12345) std::puts("by chance");
  give_back(in, from_mpi);
  give_back(out, from_mpi);
}

/// In a shared segment, of data that is mostly uninitialised.
void collectives(int size, bool from_mpi) {
  for (int call = 0; call < 10; ++call) MPI_Barrier(MPI_COMM_WORLD);
  constexpr int count = 5000;
  constexpr int bytes = count * sizeof(Padded);
  Padded* out = obtain(count, from_mpi);
  Padded* in = obtain(count * size, from_mpi);
  out->number = 7;
  for (int call = 0; call < 2; ++call) {
    MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
    expect(in->number == 7);
    MPI_Allreduce(out, in, bytes, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    expect(in->number == 7);
  }
  give_back(in, from_mpi);
  give_back(out, from_mpi);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  next = (rank + 1) % size;
  const std::string_view mistake = argc > 1 ? argv[1] : "";
  if (mistake.empty()) {
    for (const int count : {1, 500, 5000, large, 4 * large, 1}) {
      for (const bool from_mpi : {false, true, false, true}) exchange(count, from_mpi, 0);
    }
    int sum = 0;
    MPI_Allreduce(&size, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    expect(sum == size * size);
    for (const bool from_mpi : {false, true}) collectives(size, from_mpi);
  } else if (mistake == "beyond-message" || mistake == "beyond-message-in-heap") {
    exchange(large, mistake.ends_with("heap"), 1);
  } else if (mistake == "after-free") {
    Padded* items = obtain(large, true);
    give_back(items, true);
    items->letter = 'x';
  } else if (mistake == "short-buffer") {
    Padded* items = obtain(large - 1, false);
    transfer(0, items, obtain(large, false), large);
  }
  MPI_Finalize();
}
