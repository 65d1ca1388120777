// One-sided calls: each kind of window and of synchronization, and each kind of element.
#include <algorithm>
#include <array>
#include <complex>
#include <numeric>

#include "suite.hpp"

namespace comparison {
namespace {

constexpr int window_words = 64;

/// `start` is the displacement of the next rank's first word, and `unit` that of a word.
void synchronize_in_each_way(const Ring& ring, MPI_Win win, int* words, MPI_Aint start, int unit) {
  const auto show = [&](const char* step) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, ring.rank, 0, win);
    note(step, digest(std::vector<int>(words, words + window_words)));
    MPI_Win_unlock(ring.rank, win);
    MPI_Barrier(ring.comm);
  };
  std::vector<int> mine(window_words);
  std::iota(mine.begin(), mine.end(), 100 * ring.rank);
  std::vector<int> seen(window_words, -1);
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(8, 2, 7, MPI_INT, &column);
  MPI_Type_commit(&column);
  const int to = ring.next;

  std::fill_n(words, window_words, ring.rank);
  MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
  MPI_Put(mine.data(), 16, MPI_INT, to, start + unit, 1, column, win);
  MPI_Win_fence(0, win);
  MPI_Get(seen.data(), 1, column, to, start, 16, MPI_INT, win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  EXPECT(words[9] == 100 * ring.previous + 3 && seen[1] == mine[0] && seen[2] == -1);
  show("fence");

  std::array<MPI_Group, 3> groups{};
  MPI_Win_get_group(win, groups.data());
  MPI_Group_incl(groups[0], 1, &ring.previous, &groups[1]);
  MPI_Group_incl(groups[0], 1, &to, &groups[2]);
  MPI_Win_post(groups[1], 0, win);
  MPI_Win_start(groups[2], 0, win);
  MPI_Accumulate(mine.data(), 1, column, to, start, 1, column, MPI_SUM, win);
  MPI_Win_complete(win);
  MPI_Win_wait(win);
  for (MPI_Group& group : groups) MPI_Group_free(&group);
  MPI_Barrier(ring.comm);
  show("groups");

  MPI_Win_lock_all(0, win);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Rget_accumulate(mine.data(), 16, MPI_INT, seen.data(), 16, MPI_INT, to, start, 16, MPI_INT,
                      MPI_BXOR, win, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Win_flush(to, win);
  MPI_Fetch_and_op(&mine[5], &seen[20], MPI_INT, to, start, MPI_REPLACE, win);
  MPI_Win_flush(to, win);
  MPI_Compare_and_swap(&mine[6], &mine[5], &seen[21], MPI_INT, to, start, win);
  MPI_Win_unlock_all(win);
  EXPECT(seen[21] == mine[5]);
  note("fetched", digest(seen));
  MPI_Barrier(ring.comm);
  show("locks");
  MPI_Type_free(&column);
}

/// Every rank combines `value` into one element of rank 0, and then reads it.
template <class T>
T combined(const Ring& ring, MPI_Datatype type, MPI_Op op, T first, T value) {
  T* element = nullptr;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_allocate(sizeof(T), 1, MPI_INFO_NULL, ring.comm, static_cast<void*>(&element), &win);
  *element = first;
  MPI_Win_fence(0, win);
  MPI_Accumulate(&value, 1, type, 0, 0, 1, type, op, win);
  MPI_Win_fence(0, win);
  MPI_Get_accumulate(nullptr, 0, type, &first, 1, type, 0, 0, 1, type, MPI_NO_OP, win);
  MPI_Win_fence(0, win);
  MPI_Win_free(&win);
  return first;
}

void accumulate_each_kind(const Ring& ring) {
  const int rank = ring.rank;
  for (MPI_Op op : {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LXOR, MPI_BAND, MPI_BOR}) {
    note(combined<short>(ring, MPI_SHORT, op, 3, static_cast<short>(2 * rank - 1) % 4));
  }
  note(combined<unsigned>(ring, MPI_UNSIGNED, MPI_MAX, 3, 0U - rank));
  note(combined<float>(ring, MPI_FLOAT, MPI_MIN, 0.5F, static_cast<float>(1 - rank)));
  note(combined<long double>(ring, MPI_LONG_DOUBLE, MPI_SUM, 0.5, rank));
  note(combined<std::complex<double>>(ring, MPI_C_DOUBLE_COMPLEX, MPI_PROD, {1, 2}, {2, 1}));
  struct Located {
    double value;
    int index;
  };
  const auto best =
      combined<Located>(ring, MPI_DOUBLE_INT, MPI_MAXLOC, {-1, 9}, {rank % 2 * 1.5, rank});
  note(best.value, best.index);
}

}  // namespace

void windows(const Ring& world) {
  constexpr MPI_Aint bytes = window_words * sizeof(int);
  MPI_Win win = MPI_WIN_NULL;
  int* words = nullptr;
  MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, world.comm, static_cast<void*>(&words), &win);
  synchronize_in_each_way(world, win, words, 0, 1);
  MPI_Win_free(&win);
  accumulate_each_kind(world);
  if (world.size == 1) return;  // Open MPI 4.1 opens no window on a lone rank's own memory.

  std::vector<int> own(window_words);
  MPI_Win_create(own.data(), bytes, 1, MPI_INFO_NULL, world.comm, &win);
  synchronize_in_each_way(world, win, own.data(), 0, sizeof(int));
  MPI_Win_free(&win);

  MPI_Win_create_dynamic(MPI_INFO_NULL, world.comm, &win);
  MPI_Win_attach(win, own.data(), bytes);
  MPI_Aint start = 0;
  MPI_Get_address(own.data(), &start);
  MPI_Sendrecv_replace(&start, 1, MPI_AINT, world.previous, 0, world.next, 0, world.comm,
                       MPI_STATUS_IGNORE);
  synchronize_in_each_way(world, win, own.data(), start, sizeof(int));
  MPI_Win_detach(win, own.data());
  MPI_Win_free(&win);
}

}  // namespace comparison
