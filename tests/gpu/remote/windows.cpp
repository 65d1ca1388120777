// MPI's one-sided calls from GPU memory, on windows of either kind. Runs on two ranks.
#include <mpi.h>

#include <string>

#include "../gpu_buffer.hpp"

namespace {

using tagwire::test::GpuBuffer;
using tagwire::test::model_fail;
using Ints = std::vector<int>;

constexpr int half = 20000;
constexpr std::size_t bytes = sizeof(int) * 2 * half;

void expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "wrong: %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/// The even places count up in steps, and the odd ones are all the same.
Ints striped(int step, int gap) {
  Ints all(bytes / sizeof(int), gap);
  for (std::size_t i = 0; i < half; ++i) all[2 * i] = static_cast<int>(i) * step;
  return all;
}

void use_derived_types(MPI_Win win, int peer) {
  MPI_Datatype evens = MPI_DATATYPE_NULL;
  MPI_Type_vector(half, 1, 2, MPI_INT, &evens);
  MPI_Type_commit(&evens);
  GpuBuffer source{bytes};
  GpuBuffer room{bytes};
  source.upload(striped(1, -1).data(), bytes);
  room.upload(striped(0, -2).data(), bytes);
  MPI_Put(source.data(), 1, evens, peer, 0, half, MPI_INT, win);
  MPI_Win_flush(peer, win);
  MPI_Get_accumulate(source.data(), 1, evens, room.data(), 1, evens, peer, 0, half, MPI_INT,
                     MPI_SUM, win);
  MPI_Win_flush(peer, win);
  expect(room.contents<int>() == striped(1, -2), "what an accumulate has fetched");
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Rget(room.data(), 1, evens, peer, 0, half, MPI_INT, win, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  expect(room.contents<int>() == striped(2, -2), "what a get has fetched");
  MPI_Type_free(&evens);
}

// The window's element 3 is 6 by now.
void use_single_values(MPI_Win win, int peer) {
  const Ints values{6, 40, 0, 0};
  GpuBuffer buffer{values.size() * sizeof(int)};
  buffer.upload(values.data(), buffer.size());
  int* at = reinterpret_cast<int*>(buffer.data());
  MPI_Compare_and_swap(at + 1, at, at + 2, MPI_INT, peer, 3, win);
  MPI_Fetch_and_op(at, at + 3, MPI_INT, peer, 3, MPI_SUM, win);
  MPI_Win_flush(peer, win);
  expect(buffer.contents<int>() == Ints{6, 40, 6, 40}, "what single operations have fetched");
}

// An accumulate whose result cannot be stored is not done a second time.
void lose_a_result(MPI_Win win, int rank) {
  const GpuBuffer room{sizeof(int)};
  const int one = 1;
  int before = 0;
  int after = 0;
  MPI_Fetch_and_op(nullptr, &before, MPI_INT, rank, 0, MPI_NO_OP, win);
  MPI_Win_flush(rank, win);
  MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
  model_fail()("copy", 0, 1, tagwire::cuda::launch_failed);
  const int error = MPI_Fetch_and_op(&one, room.data(), MPI_INT, rank, 0, MPI_SUM, win);
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(error, text.data(), &length);
  expect(text.find("CUDA_ERROR_LAUNCH_FAILED") != std::string::npos, text.c_str());
  MPI_Fetch_and_op(nullptr, &after, MPI_INT, rank, 0, MPI_NO_OP, win);
  MPI_Win_flush(rank, win);
  expect(after == before + 1, "the sum after a failure");
}

}  // namespace

int main() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (const bool on_gpu : {true, false}) {
    const GpuBuffer memory{bytes};
    void* base = memory.data();
    MPI_Win win = MPI_WIN_NULL;
    on_gpu ? MPI_Win_create(base, bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win)
           : MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_lock_all(0, win);
    use_derived_types(win, 1 - rank);
    use_single_values(win, 1 - rank);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
    expect((on_gpu ? memory.contents<int>()[3] : static_cast<int*>(base)[3]) == 46, "the window");
    if (!on_gpu && model_fail() != nullptr) lose_a_result(win, rank);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
  }
  std::puts("passed");
  MPI_Finalize();
}
