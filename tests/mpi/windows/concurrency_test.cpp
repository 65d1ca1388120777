// Atomicity, locks, progress and threads.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <thread>

#include "fixture.hpp"

namespace {

/// Rank 0 is the target, and an origin as well.
class Accumulates : public Flavors {
 protected:
  /// Ranks go on until the slowest has done its rounds, so that all are at work together.
  template <class T>
  void add_from_everywhere(MPI_Datatype type) {
    const int length = is_small() ? 300 : 3000;
    constexpr MPI_Aint first = 16;  // The count of finished ranks comes before the words.
    const Window window(GetParam(), comm, first + length * MPI_Aint{sizeof(T)});
    const auto at = [&](int index) { return window.at(0, first + index * MPI_Aint{sizeof(T)}); };
    MPI_Datatype alternate = MPI_DATATYPE_NULL;
    MPI_Type_vector(20, 1, 2, type, &alternate);
    MPI_Type_commit(&alternate);
    const std::vector<T> ones(length, T{1});
    std::vector<T> seen(length);
    std::vector<long> added(length);
    long bulk = 0;

    MPI_Win_lock_all(0, window);
    for (int round = 1; fetch(window, 0, 0) < size; ++round) {
      const int index = round * 61 % length;
      T previous{};
      MPI_Accumulate(ones.data(), length, type, 0, at(0), length, type, MPI_SUM, window);
      MPI_Accumulate(ones.data(), 1, type, 0, at(index), 1, type, MPI_SUM, window);
      MPI_Fetch_and_op(ones.data(), &previous, type, 0, at(index), MPI_SUM, window);
      MPI_Accumulate(ones.data(), 20, type, 0, at(1), 1, alternate, MPI_SUM, window);
      MPI_Get_accumulate(ones.data(), length, type, seen.data(), length, type, 0, at(0), length,
                         type, MPI_SUM, window);
      MPI_Win_flush(0, window);
      bulk += 2;
      added[index] += 2;
      for (int i = 1; i < 40; i += 2) ++added[i];
      if constexpr (std::is_integral_v<T>) {
        const T more = seen[0] + 2;
        const T guess = seen[0] + 1;
        MPI_Compare_and_swap(&more, &guess, &previous, type, 0, at(0), window);
        MPI_Win_flush(0, window);
        added[0] += previous == guess ? 1 : 0;
      }
      if (round == (is_small() ? 15 : 100)) fetch(window, 0, 0, MPI_SUM, 1);
      if (round % 8 == 0) sched_yield();
    }
    MPI_Win_unlock_all(window);
    MPI_Type_free(&alternate);

    for (long& count : added) count += bulk;
    MPI_Allreduce(MPI_IN_PLACE, added.data(), length, MPI_LONG, MPI_SUM, comm);
    const T* words = reinterpret_cast<T*>(window.as<char>() + first);
    if (rank == 0) {
      EXPECT_TRUE(std::equal(added.begin(), added.end(), words,
                             [](long count, T word) { return static_cast<T>(count) == word; }));
    }
  }
};
FOR_EACH_FLAVOR(Accumulates);

TEST_P(Accumulates, SingleAndBulkOnesLoseNothing) {
  add_from_everywhere<std::int64_t>(MPI_INT64_T);
  add_from_everywhere<std::uint16_t>(MPI_UINT16_T);
  add_from_everywhere<double>(MPI_DOUBLE);
  add_from_everywhere<long double>(MPI_LONG_DOUBLE);
}

TEST_P(Accumulates, EachTicketIsDrawnOnce) {
  const Window window(GetParam(), comm, 8);
  const int count = is_small() ? 200 : 3000;
  const std::int64_t one = 1;
  std::vector<std::int64_t> all(static_cast<std::size_t>(count) * size);
  std::vector<std::int64_t> mine(count);
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
  for (std::int64_t& ticket : mine) {
    MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, window.at(0), MPI_SUM, window);
  }
  MPI_Win_unlock(0, window);
  EXPECT_TRUE(std::ranges::is_sorted(mine));
  MPI_Allgather(mine.data(), count, MPI_INT64_T, all.data(), count, MPI_INT64_T, comm);
  std::ranges::sort(all);
  EXPECT_TRUE(all.front() == 0 && all.back() == std::ssize(all) - 1);
  EXPECT_TRUE(std::ranges::adjacent_find(all) == all.end());
}

class Locks : public Flavors {
 protected:
  enum class Mode : std::uint8_t { exclusive, shared, all };

  static void lock(Mode mode, MPI_Win win) {
    const int type = mode == Mode::shared ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
    mode == Mode::all ? MPI_Win_lock_all(0, win) : MPI_Win_lock(type, 0, 0, win);
  }
  static void unlock(Mode mode, MPI_Win win) {
    mode == Mode::all ? MPI_Win_unlock_all(win) : MPI_Win_unlock(0, win);
  }

  /// The others take the lock again and again until the last rank has had it. Each stays until the
  /// next has come in, or for a while, so the lock is never free unless newcomers are held back.
  void expect_a_turn(Mode late, Mode others) {
    const Window window(GetParam(), comm, 16);
    constexpr MPI_Aint visits = 0;
    constexpr MPI_Aint served = 8;
    const Patience patience;
    for (int round = 0, done = rank == size - 1 ? 1 : 0; done == 0; ++round) {
      ASSERT_TRUE(patience.lasts()) << "the last rank starves";
      if (round == 2) MPI_Send(nullptr, 0, MPI_INT, size - 1, 0, comm);
      lock(others, window);
      const std::int64_t mine = fetch(window, 0, visits, MPI_SUM, 1) + 1;
      done = round >= 2 ? static_cast<int>(fetch(window, 0, served)) : 0;
      const Patience stay(others == Mode::exclusive || done != 0 || round < 2 ? 0 : 0.01);
      while (stay.lasts() && fetch(window, 0, visits) == mine) sched_yield();
      unlock(others, window);
    }
    if (rank != size - 1) return;
    for (int from = 0; from < rank; ++from) {
      MPI_Recv(nullptr, 0, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
    }
    lock(late, window);
    fetch(window, 0, served, MPI_SUM, 1);
    unlock(late, window);
  }
};
FOR_EACH_FLAVOR(Locks);

TEST_P(Locks, AWriterIsAlone) {
  const Window window(GetParam(), comm, 16);
  constexpr int rounds = 90;
  for (int round = 0; round < rounds; ++round) {
    const auto mode = static_cast<Mode>((round + rank) % 3);
    std::array<std::int64_t, 2> twins{};
    lock(mode, window);
    MPI_Get(twins.data(), 2, MPI_INT64_T, 0, window.at(0), 2, MPI_INT64_T, window);
    MPI_Win_flush(0, window);
    EXPECT_EQ(twins[0], twins[1]);
    const std::int64_t more = twins[0] + 1;
    if (mode == Mode::exclusive) {
      MPI_Put(&more, 1, MPI_INT64_T, 0, window.at(0), 1, MPI_INT64_T, window);
      MPI_Win_flush(0, window);
      sched_yield();
      MPI_Put(&more, 1, MPI_INT64_T, 0, window.at(0, 8), 1, MPI_INT64_T, window);
    }
    unlock(mode, window);
  }
  MPI_Barrier(comm);
  EXPECT_EQ(window.as<std::int64_t>()[1], rank == 0 ? rounds / 3 * size : 0);
}

TEST_P(Locks, ReadersShareAndWritersOfOtherTargetsDoNotWait) {
  const Window window(GetParam(), comm, 8);
  const Mode mode = rank % 2 == 0 ? Mode::shared : Mode::all;
  lock(mode, window);
  fetch(window, 0, 0, MPI_SUM, 1);
  MPI_Barrier(comm);
  EXPECT_EQ(fetch(window, 0, 0), size);
  unlock(mode, window);
  MPI_Barrier(comm);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
  EXPECT_EQ(fetch(window, next, 0), next == 0 ? size : 0);
  MPI_Barrier(comm);
  MPI_Win_unlock(next, window);
}

TEST_P(Locks, NobodyStarves) {
  for (const Mode other : {Mode::shared, Mode::all}) {
    expect_a_turn(Mode::exclusive, other);
    expect_a_turn(other, Mode::exclusive);
  }
  expect_a_turn(Mode::exclusive, Mode::exclusive);
}

class Passive : public Flavors {};
FOR_EACH_FLAVOR(Passive);

/// The target makes no call until a file has gone, which the others remove when they have finished.
TEST_P(Passive, EpochsFinishWhileTheTargetComputes) {
  constexpr int length = 100000;
  const Window window(GetParam(), comm, length * MPI_Aint{sizeof(int)});
  MPI_Comm origins = MPI_COMM_NULL;
  MPI_Comm_split(comm, rank == 0 ? 0 : 1, 0, &origins);
  char path[] = "/tmp/tagwire-window-XXXXXX";
  if (rank == 0) close(mkstemp(path));
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, comm);
  MPI_Barrier(comm);
  if (rank == 0) {
    for (int naps = 0; size > 1 && naps < 30000 && access(path, F_OK) == 0; ++naps) usleep(1000);
    ASSERT_EQ(unlink(path) == 0, size == 1) << "the origins waited for their target";
  } else {
    std::vector<int> data(length);
    const MPI_Aint start = window.at(0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(data.data(), length, MPI_INT, 0, start, length, MPI_INT, window);
    MPI_Win_flush(0, window);
    for (int& word : data) ++word;
    MPI_Put(data.data(), length, MPI_INT, 0, start, length, MPI_INT, window);
    MPI_Win_unlock(0, window);
    MPI_Win_lock_all(0, window);
    std::ranges::fill(data, 100);
    MPI_Accumulate(data.data(), length, MPI_INT, 0, start, length, MPI_INT, MPI_SUM, window);
    const int absent = -1;
    int found = 0;
    MPI_Compare_and_swap(&absent, &absent, &found, MPI_INT, 0, start, window);
    MPI_Win_unlock_all(window);
    EXPECT_GT(found, 100);
    MPI_Barrier(origins);
    if (rank == 1) unlink(path);
  }
  MPI_Barrier(comm);
  EXPECT_EQ(std::count(window.as<int>(), window.as<int>() + length, 101 * (size - 1)),
            rank == 0 ? length : 0);
  MPI_Comm_free(&origins);
}

/// A word goes round the ring in each way that programs poll for one.
TEST_P(Passive, PollingSeesAnUpdate) {
  const Window window(GetParam(), comm, 8);
  const Patience patience;
  MPI_Win_lock_all(0, window);
  for (std::int64_t way = 1; way <= 4; ++way) {
    if (rank == 0) fetch(window, next, 0, MPI_REPLACE, way);
    for (std::int64_t seen = 0; seen != way; sched_yield()) {
      ASSERT_TRUE(patience.lasts()) << way;
      if (way == 1) MPI_Win_sync(window);
      if (way == 2) MPI_Win_flush_local_all(window);
      seen = way == 3 ? fetch(window, rank, 0) : *window.as<volatile std::int64_t>();
    }
    if (rank != 0) fetch(window, next, 0, MPI_REPLACE, way);
  }
  MPI_Win_unlock_all(window);
}

class Threads : public Flavors {};
FOR_EACH_FLAVOR(Threads);

TEST_P(Threads, ShareAnEpoch) {
  constexpr int count = 3;
  constexpr int rounds = 100;
  const Window window(GetParam(), comm, MPI_Aint{8} * (count + 1));
  MPI_Win_lock_all(0, window);
  std::vector<std::jthread> threads;
  for (MPI_Aint offset = 8; offset <= MPI_Aint{8} * count; offset += 8) {
    threads.emplace_back([&, offset] {
      for (std::int64_t round = 1; round <= rounds; ++round) {
        fetch(window, 0, 0, MPI_SUM, 1);
        MPI_Put(&round, 1, MPI_INT64_T, next, window.at(next, offset), 1, MPI_INT64_T, window);
        MPI_Win_flush_all(window);
        std::int64_t seen = 0;
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Rget(&seen, 1, MPI_INT64_T, next, window.at(next, offset), 1, MPI_INT64_T, window,
                 &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQ(seen, round);
      }
    });
  }
  threads.clear();
  MPI_Barrier(comm);
  EXPECT_EQ(fetch(window, 0, 0), count * rounds * size);
  MPI_Win_unlock_all(window);
}

TEST_P(Threads, LockATargetEach) {
  constexpr int rounds = 40;
  const Window window(GetParam(), comm, 8);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int target = 0; target < size; ++target) {
    threads.emplace_back([&, target] {
      for (int round = 0; round < rounds; ++round) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
        fetch(window, target, 0, MPI_REPLACE, fetch(window, target, 0) + 1);
        MPI_Win_unlock(target, window);
      }
    });
  }
  threads.clear();
  MPI_Barrier(comm);
  EXPECT_EQ(*window.as<std::int64_t>(), rounds * size);
}

TEST_P(Threads, MakeWindowsOfTheirOwn) {
  std::array<MPI_Comm, 3> comms{};
  for (MPI_Comm& own : comms) MPI_Comm_dup(comm, &own);
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (MPI_Comm& own : comms) {
    threads.emplace_back([&] {
      for (int round = 1; round <= 10; ++round) {
        const Window window(GetParam(), own, sizeof round);
        MPI_Win_fence(0, window);
        MPI_Put(&round, 1, MPI_INT, next, window.at(next), 1, MPI_INT, window);
        MPI_Win_fence(0, window);
        EXPECT_EQ(*window.as<int>(), round);
      }
      MPI_Comm_free(&own);
    });
  }
}

}  // namespace
