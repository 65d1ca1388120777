#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "lib/base/biased_lock.hpp"

namespace tagwire {
namespace {

void win_favour(BiasedLock& lock) {
  for (int turn = 0; turn < 100'000 && !lock.favours_caller(); ++turn) {
    const std::lock_guard held{lock};
  }
  ASSERT_TRUE(lock.favours_caller());
}

bool another_thread_gets(BiasedLock& lock) {
  bool got = false;
  std::jthread{[&] { got = std::unique_lock{lock, std::try_to_lock}.owns_lock(); }}.join();
  return got;
}

TEST(BiasedLock, AFavouriteKeepsOthersOutOnlyWhileItIsInside) {
  BiasedLock lock;
  win_favour(lock);
  lock.lock();
  EXPECT_FALSE(another_thread_gets(lock));
  EXPECT_FALSE(another_thread_gets(lock)) << "it is still inside, though no longer the favourite";
  lock.unlock();
  EXPECT_TRUE(another_thread_gets(lock));
  EXPECT_FALSE(lock.favours_caller());
  win_favour(lock);
}

TEST(BiasedLock, TellsWhetherItWasUsed) {
  BiasedLock lock;
  for (const bool favoured : {false, true}) {
    if (favoured) win_favour(lock);
    lock.lock();
    EXPECT_TRUE(lock.was_used() && lock.was_used());
    lock.unlock();
    EXPECT_TRUE(lock.was_used());
    EXPECT_FALSE(lock.was_used());
  }
}

// The pauses let the others win the favour, which then has to be ended while they are at work.
TEST(BiasedLock, NoUpdateIsLostAsTheFavourMoves) {
  constexpr int threads = 3;
  constexpr int bursts = 1000;
  constexpr int turns = 5000;
  BiasedLock lock;
  volatile long total = 0;
  std::atomic<int> favoured_bursts = 0;
  std::vector<std::jthread> workers(threads);
  for (std::jthread& worker : workers) {
    worker = std::jthread{[&] {
      for (int burst = 0; burst < bursts; ++burst) {
        for (int turn = 0; turn < turns; ++turn) {
          const std::lock_guard held{lock};
          total = total + 1;
        }
        favoured_bursts += lock.favours_caller() ? 1 : 0;
        std::this_thread::sleep_for(std::chrono::microseconds{burst % 50});
      }
    }};
  }
  workers.clear();
  EXPECT_EQ(total + 0, long{threads} * bursts * turns);
  EXPECT_GT(favoured_bursts, 0);
}

}  // namespace
}  // namespace tagwire
