// Deaths, deadlocks, and waits that only look like one. Each case needs a job of its own.
#include <unistd.h>

#include <csignal>
#include <optional>

#include "fixture.hpp"

namespace {

/// Of three ranks under --keep-going, rank 1 dies.
class Deaths : public Flavors {
 protected:
  static constexpr int victim = 1;

  void SetUp() override {
    Flavors::SetUp();
    MPI_Comm_split(comm, rank == victim ? 1 : 0, 0, &living);
    window.emplace(GetParam(), comm, 8);
    MPI_Win_set_errhandler(*window, MPI_ERRORS_RETURN);
  }

  void TearDown() override {
    // Nobody finalizes early, which would end a wait that would otherwise hang.
    MPI_Barrier(living);
    MPI_Win_free(&window->win);
    window->win = MPI_WIN_NULL;
    Flavors::TearDown();
  }

  /// The victim lingers, so that the others are likely to be waiting when it goes.
  void lose_the_victim() {
    MPI_Barrier(comm);
    if (rank != victim) return;
    usleep(30000);
    std::raise(SIGKILL);
  }

  /// Adds to a target's word under a lock, and gives the first error.
  int add(int target, int lock) {
    const int code = MPI_Win_lock(lock, target, 0, *window);
    if (code != MPI_SUCCESS) return code;
    const int added =
        MPI_Accumulate(&one, 1, MPI_INT, target, window->at(target), 1, MPI_INT, MPI_SUM, *window);
    const int unlocked = MPI_Win_unlock(target, *window);
    return added != MPI_SUCCESS ? added : unlocked;
  }

  std::optional<Window> window;
  MPI_Comm living = MPI_COMM_NULL;
  int one = 1;
};
FOR_EACH_FLAVOR(Deaths);

TEST_P(Deaths, OfATarget) {
  MPI_Win_lock_all(0, *window);
  lose_the_victim();
  int code = MPI_SUCCESS;
  for (const Patience patience; code == MPI_SUCCESS && patience.lasts(); usleep(1000)) {
    code = MPI_Put(&one, 1, MPI_INT, victim, window->at(victim), 1, MPI_INT, *window);
    if (code == MPI_SUCCESS) code = MPI_Win_flush(victim, *window);
  }
  EXPECT_EQ(code, MPI_ERR_PROC_ABORTED);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "rank 1", error_text(code));
  fetch(*window, 0, 0, MPI_SUM, 1);
  MPI_Barrier(living);
  EXPECT_EQ(fetch(*window, 0, 0), 2);
  MPI_Win_unlock_all(*window);
}

TEST_P(Deaths, OfALockHolder) {
  if (rank == victim) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, *window);
    MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, *window);
    fetch(*window, 0, 0);
    fetch(*window, 2, 0);
  }
  lose_the_victim();
  EXPECT_EQ(add(0, MPI_LOCK_SHARED), MPI_ERR_PROC_ABORTED);
  EXPECT_EQ(add(2, MPI_LOCK_EXCLUSIVE), MPI_ERR_PROC_ABORTED);
  MPI_Barrier(living);
  EXPECT_EQ(*window->as<int>(), 0);
}

TEST_P(Deaths, InActiveEpochs) {
  MPI_Group dying = group_of(comm, {victim});
  MPI_Win_fence(MPI_MODE_NOSUCCEED, *window);
  lose_the_victim();
  if (rank == 0) {
    MPI_Win_post(dying, 0, *window);
    EXPECT_EQ(MPI_Win_wait(*window), MPI_ERR_PROC_ABORTED);
  } else {
    const int code = MPI_Win_start(dying, 0, *window);
    EXPECT_EQ(code != MPI_SUCCESS ? code : MPI_Win_complete(*window), MPI_ERR_PROC_ABORTED);
  }
  EXPECT_EQ(MPI_Win_fence(0, *window), MPI_ERR_PROC_ABORTED);
  MPI_Group_free(&dying);
}

class Deadlocks : public Flavors {};
FOR_EACH_FLAVOR(Deadlocks);

TEST_P(Deadlocks, OnLocks) {
  const Window window(GetParam(), comm, 8);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
  MPI_Barrier(comm);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
  fetch(window, next, 0);
  FAIL() << "two ranks hold one lock";
}

TEST_P(Deadlocks, OnAFence) {
  const Window window(GetParam(), comm, 8);
  MPI_Win_fence(0, window);
  rank == 0 ? MPI_Win_fence(0, window)
            : MPI_Recv(nullptr, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
  FAIL() << "one rank passed a fence alone";
}

TEST_P(Deadlocks, OnAnExposure) {
  const Window window(GetParam(), comm, 8);
  MPI_Win_post(group_of(comm, {next}), 0, window);
  MPI_Win_wait(window);
  FAIL() << "an exposure ended without its origin";
}

class NoDeadlock : public Flavors {};
FOR_EACH_FLAVOR(NoDeadlock);

/// Rank 0 polls for a while in each way, and all the others wait for it.
TEST_P(NoDeadlock, WhileARankPolls) {
  const Window window(GetParam(), comm, 8);
  for (int way = 0; way < 4; ++way) {
    for (const Patience patience(rank == 0 ? 0.06 : 0); patience.lasts();) {
      MPI_Win_lock(way == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, way % 2, 0, window);
      do {
        way == 2 ? MPI_Win_sync(window) : fetch(window, way % 2, 0);
      } while (way >= 2 && *window.as<volatile int>() == 0 && patience.lasts());
      MPI_Win_unlock(way % 2, window);
    }
    EXPECT_EQ(MPI_Barrier(comm), MPI_SUCCESS);
  }
}

TEST_P(NoDeadlock, WhileALockHolderComputes) {
  const Window window(GetParam(), comm, 8);
  if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  if (rank == 1) fetch(window, 0, 0);
  MPI_Barrier(comm);
  if (rank == 1) usleep(60000);
  if (rank != 1) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
  EXPECT_EQ(fetch(window, 0, 0, MPI_MAX, 1), rank == 1 ? 0 : 1);
  MPI_Win_unlock(0, window);
}

}  // namespace
