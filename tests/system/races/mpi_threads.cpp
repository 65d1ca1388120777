// Threads that each use a communicator of their own, and make and free handles all the while.
#include <mpi.h>

#include <array>
#include <thread>
#include <vector>

namespace {

/// Long enough for the thread to become the favourite of its locks, which others then have to end.
void burst(MPI_Comm comm, int peer) {
  constexpr int count = 1500;
  for (int i = 0; i < count; ++i) MPI_Send(&i, 1, MPI_INT, peer, 1, comm);
  for (int i = 0; i < count; ++i) {
    int got = -1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&got, 1, MPI_INT, peer, 1, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (got != i) MPI_Abort(comm, 2);
  }
}

/// Enough of them for a shared segment. Any thread's wait may run the non-blocking ones.
void collectives(MPI_Comm comm) {
  for (int call = 0; call < 248; ++call) MPI_Bcast(nullptr, 0, MPI_INT, 0, comm);
  for (int call = 0; call < 12; ++call) {
    std::vector<int> ones(1 << call, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, ones.data(), 1 << call, MPI_INT, MPI_SUM, comm, &request);
    MPI_Barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (ones.back() != 2) MPI_Abort(comm, 3);
  }
}

/// All threads count in one window, which the thread of asynchronous progress may be serving.
void count_in(MPI_Win common) {
  const int one = 1;
  int previous = 0;
  for (int target = 0; target < 2; ++target) {
    MPI_Fetch_and_op(&one, &previous, MPI_INT, target, 0, MPI_SUM, common);
    MPI_Win_flush(target, common);
  }
}

void own_window(MPI_Comm comm, int peer) {
  int word = 0;
  const int one = 1;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, comm, &win);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, win);
  MPI_Accumulate(&one, 1, MPI_INT, peer, 0, 1, MPI_INT, MPI_SUM, win);
  MPI_Win_unlock(peer, win);
  MPI_Win_free(&win);
  if (word != 1) MPI_Abort(comm, 4);
}

void work(MPI_Comm parent, MPI_Win common) {
  for (int round = 0; round < 60; ++round) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(parent, &comm);
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    const int count = 1 << round % 16;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_vector(count, 1, 1 + round % 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    int* out = nullptr;
    MPI_Alloc_mem(2 * sizeof(int) * count, MPI_INFO_NULL, static_cast<void*>(&out));
    std::fill_n(out, 2 * count, round);
    std::vector<int> in(count, -1);
    int sum = round;
    std::array<MPI_Request, 3> requests{};
    MPI_Irecv(in.data(), count, MPI_INT, 1 - rank, 0, comm, &requests[0]);
    MPI_Isend(out, 1, type, 1 - rank, 0, comm, &requests[1]);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[2]);
    MPI_Type_free(&type);
    MPI_Barrier(comm);
    MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
    if (sum != 2 * round || in != std::vector(count, round)) MPI_Abort(comm, 1);
    MPI_Free_mem(out);
    if (round % 5 == 0) burst(comm, 1 - rank);
    if (round % 10 == 1) collectives(comm);
    if (round % 10 == 2) own_window(comm, 1 - rank);
    count_in(common);
    MPI_Comm_free(&comm);
  }
  MPI_Comm_free(&parent);
}

}  // namespace

int main() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  int count = 0;
  MPI_Win common = MPI_WIN_NULL;
  MPI_Win_create(&count, sizeof count, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &common);
  MPI_Win_lock_all(0, common);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    threads.emplace_back(work, comm, common);
  }
  threads.clear();
  MPI_Win_unlock_all(common);
  MPI_Win_free(&common);
  if (count != 2 * 3 * 60) MPI_Abort(MPI_COMM_WORLD, 5);
  return MPI_Finalize();
}
