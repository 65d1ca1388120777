// Rings that change hands. Run on four ranks, with one ring for each queue, or two for TwoRings.
#include <unistd.h>

#include <csignal>

#include "tests/queue/harness.hpp"

namespace tagwire::test {
namespace {

class Rings : public JobTest {
 protected:
  /// Rank 0 checks that the numbers come in order, and acknowledges every hundredth.
  static void stream(Rank from, int count) {
    for (int number = 0; number < count; ++number) {
      int value = number;
      if (me() == from) {
        EXPECT_OK(queue().send(0, Tag{1}, {&value, sizeof value}));
      }
      if (me() == 0) {
        EXPECT_OK(queue().recv(from, Tag{1}, {&value, sizeof value}));
        ASSERT_EQ(value, number);
      }
      if (number % 100 == 0 && me() == 0) notify(from);
      if (number % 100 == 0 && me() == from) await(0);
    }
  }

  static void stream_until_it_has_a_ring(Rank busy) {
    const std::uint64_t before = counter("shm_rings");
    for (int has_ring = 0, rounds = 0; has_ring == 0 && (me() == 0 || me() == busy); ++rounds) {
      ASSERT_LT(rounds, 1000);
      stream(busy, 1000);
      has_ring = counter("shm_rings") > before ? 1 : 0;
      if (me() == busy) {
        EXPECT_OK(queue().send(0, Tag{2}, {&has_ring, sizeof has_ring}));
      }
      if (me() == 0) {
        EXPECT_OK(queue().recv(busy, Tag{2}, {&has_ring, sizeof has_ring}));
      }
    }
  }
};

using TwoRings = Rings;

TEST_F(TwoRings, AHolderThatComputesIsPassedOver) {
  for (const Rank holder : {1, 2}) {
    stream_until_it_has_a_ring(holder);
    barrier();
  }
  // Rank 1 stays out of the library until its signal comes.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pid_t pid = getpid();
  if (me() == 1) {
    EXPECT_OK(queue().send(0, Tag{3}, {&pid, sizeof pid}));
    int signal = 0;
    sigwait(&signals, &signal);
  }
  if (me() == 0) {
    EXPECT_OK(queue().recv(1, Tag{3}, {&pid, sizeof pid}));
    notify(2);
    notify(3);
  }
  if (me() > 1) await(0);
  stream(2, 200);  // So that the first review picks rank 1.
  stream_until_it_has_a_ring(3);
  if (me() == 0) kill(pid, SIGUSR1);
}

TEST_F(Rings, GoFromAnIdleSenderToABusyOne) {
  for (const Rank busy : {1, 2, 3, 1}) {
    // The last holder is waiting for its turn, or in the barrier, and hears of the recall there.
    stream_until_it_has_a_ring(busy);
    barrier();
  }
  if (me() != 0) {
    EXPECT_EQ(counter("shm_rings_returned"), 1);
  }
}

TEST_F(Rings, KeepTheOrderOfSendersThatGoOnWhileTheyChangeHands) {
  constexpr int phases = 30;
  constexpr int steps = 50;
  std::vector<int> numbers(ranks());
  for (int step = 0; step < phases * steps; ++step) {
    for (Rank from = 1; from < ranks(); ++from) {
      for (int left = from == 1 + step / steps % 3 ? 64 : 2; left > 0; --left) {
        int value = numbers[from]++;
        if (me() == from) {
          EXPECT_OK(queue().send(0, Tag{1}, {&value, sizeof value}));
        }
        if (me() != 0) continue;
        EXPECT_OK(queue().recv(from, Tag{1}, {&value, sizeof value}));
        ASSERT_EQ(value, numbers[from] - 1);
      }
    }
    if (step % 5 == 0) barrier();
  }
  if (me() != 0) {
    EXPECT_GT(counter("shm_rings_returned"), 0);
  }
}

}  // namespace
}  // namespace tagwire::test
