// MPI_THREAD_MULTIPLE. The cases run with one queue for each rank, and with several.
#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <thread>
#include <vector>

#include "fixture.hpp"

namespace {

using namespace std::chrono_literals;

class Threads : public Mpi {
 protected:
  Threads() : Mpi(MPI_THREAD_MULTIPLE) {}

  template <class Work>
  static void in_four_threads(const Work& work) {
    std::vector<std::jthread> threads(4);
    for (int i = 0; i < 4; ++i) threads[i] = std::jthread{work, i};
  }
};

// A sleeper that only looks at its other queues now and then is 10 ms late by now, on average.
TEST_F(Threads, ASleepingWaitWakesForAnyOfItsQueues) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_dup(world, &other);
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(nullptr, 0, MPI_INT, peer, 0, world, &requests[0]);
  std::vector<double> delays;
  for (int round = 0; round < 15; ++round) {
    MPI_Barrier(other);
    double sent_at = 0;
    if (rank == 0) {
      std::this_thread::sleep_for(160ms + round * 1300us);
      sent_at = MPI_Wtime();
      MPI_Send(&sent_at, 1, MPI_DOUBLE, 1, 0, other);
    } else {
      MPI_Irecv(&sent_at, 1, MPI_DOUBLE, 0, 0, other, &requests[1]);
      MPI_Waitany(2, requests.data(), &number, &status);
    }
    delays.push_back(MPI_Wtime() - sent_at);
  }
  std::ranges::sort(delays);
  EXPECT_LT(delays[delays.size() / 2], 0.004);
  MPI_Send(nullptr, 0, MPI_INT, peer, 0, world);
  MPI_Wait(&requests[0], &status);
}

TEST_F(Threads, MakeCommunicatorsAndTalkAtOnce) {
  std::array<MPI_Comm, 4> parents{};
  for (MPI_Comm& parent : parents) MPI_Comm_dup(world, &parent);
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  in_four_threads([&](int thread) {
    int is_main = 1;
    MPI_Is_thread_main(&is_main);
    EXPECT_EQ(is_main, 0);
    for (int round = 0; round < 100; ++round) {
      MPI_Comm comm = MPI_COMM_NULL;
      MPI_Comm_dup(parents[thread], &comm);
      const std::vector<int> sent(round * round * 8, round * 4 + thread);
      std::vector<int> got(sent.size());
      const int count = static_cast<int>(sent.size());
      std::array<MPI_Request, 2> requests{};
      MPI_Irecv(got.data(), count, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]);
      const auto send = std::array{MPI_Isend, MPI_Issend, MPI_Ibsend}[round % 3];
      send(sent.data(), count, MPI_INT, peer, 0, comm, &requests[1]);
      MPI_Comm_free(&comm);
      int index = 0;
      MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
      EXPECT_EQ(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
      EXPECT_TRUE(got == sent);
    }
  });
}

TEST_F(Threads, MatchedProbesGiveEachMessageToOneThread) {
  constexpr int each = 500;
  std::vector<int> times_seen(4 * each);
  in_four_threads([&](int thread) {
    for (int value = thread * each; value < (thread + 1) * each; ++value) {
      MPI_Send(&value, 1, MPI_INT, peer, 0, world);
      MPI_Message message = MPI_MESSAGE_NULL;
      int got = -1;
      MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &message, MPI_STATUS_IGNORE);
      MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
      ++times_seen.at(got);
    }
  });
  EXPECT_TRUE(times_seen == std::vector<int>(4 * each, 1));
}

TEST_F(Threads, OneWakesAnotherOfTheSameRank) {
  std::jthread sender{[&] {
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
    MPI_Ssend(&peer, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
  }};
  number = -1;
  MPI_Recv(&number, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &status);
  EXPECT_EQ(number, peer);
}

/// With several queues, `other` is not on that of `world`.
class TwoCommunicators : public Threads {
 protected:
  TwoCommunicators() { MPI_Comm_dup(world, &other); }
  ~TwoCommunicators() override { MPI_Comm_free(&other); }

  /// Rank 1 answers on `world` only once rank 0's receive on `other` has matched.
  template <class AwaitAnswer>
  void depend_on_other(std::chrono::milliseconds delay, const AwaitAnswer& await_answer) {
    std::vector<char> data(large, static_cast<char>(rank));
    if (rank == 1) {
      std::this_thread::sleep_for(delay);
      MPI_Send(data.data(), large, MPI_CHAR, peer, 0, other);
      MPI_Send(&rank, 1, MPI_INT, peer, 0, world);
      return;
    }
    MPI_Irecv(data.data(), large, MPI_CHAR, peer, 0, other, &request);
    await_answer();
    MPI_Recv(&number, 1, MPI_INT, peer, 0, world, &status);
    MPI_Wait(&request, &status);
    EXPECT_TRUE(data == std::vector<char>(large, 1));
  }

  MPI_Comm other = MPI_COMM_NULL;
};

TEST_F(TwoCommunicators, AWaitOnOneMakesProgressOnTheOtherEvenFromSleep) {
  depend_on_other(0ms, [] {});
  const std::clock_t start = std::clock();
  depend_on_other(2s, [] {});
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC) << "it did not sleep";
}

TEST_F(TwoCommunicators, SoDoesPolling) {
  depend_on_other(0ms, [&] {
    for (int found = 0; found == 0;) MPI_Iprobe(peer, 0, world, &found, &status);
  });
}

TEST_F(TwoCommunicators, SoDoWaitsThatAreNeverLong) {
  if (rank == 0) MPI_Irecv(&number, 1, MPI_INT, peer, 0, other, &request);
  MPI_Barrier(world);
  if (rank == 1) MPI_Issend(&rank, 1, MPI_INT, peer, 0, other, &request);
  for (int sent = 0; sent == 0; MPI_Barrier(world)) {
    if (rank == 1) MPI_Test(&request, &sent, &status);
    MPI_Bcast(&sent, 1, MPI_INT, 1, world);
  }
  MPI_Wait(&request, &status);
  EXPECT_EQ(number, 1 - rank);
}

TEST_F(TwoCommunicators, WaitanyWatchesBoth) {
  for (const int which : {0, 1, 1, 0}) {
    const std::array comms{world, other};
    std::array<MPI_Request, 2> requests{};
    for (const int i : {0, 1}) MPI_Irecv(&number, 1, MPI_INT, peer, 0, comms[i], &requests[i]);
    MPI_Barrier(world);
    if (rank == 1) std::this_thread::sleep_for(20ms);
    MPI_Send(&rank, 1, MPI_INT, peer, 0, comms[which]);
    int index = -1;
    MPI_Waitany(2, requests.data(), &index, &status);
    EXPECT_EQ(index, which);
    MPI_Cancel(&requests[1 - which]);
    MPI_Wait(&requests[1 - which], &status);
    MPI_Barrier(world);
  }
}

TEST_F(TwoCommunicators, AFreedSendOnTheOtherOutlastsFinalize) {
  static std::vector<char> data(large, static_cast<char>(rank));
  if (rank == 1) {
    MPI_Isend(data.data(), large, MPI_CHAR, peer, 0, other, &request);
    MPI_Request_free(&request);
    return;
  }
  std::this_thread::sleep_for(100ms);
  EXPECT_EQ(MPI_Recv(data.data(), large, MPI_CHAR, peer, 0, other, &status), MPI_SUCCESS);
  EXPECT_TRUE(data == std::vector<char>(large, 1));
}

TEST_F(TwoCommunicators, AThreadThatWaitsHoldsUpNobody) {
  std::jthread listeners[] = {
      std::jthread{[&] { MPI_Recv(nullptr, 0, MPI_INT, peer, 1, world, MPI_STATUS_IGNORE); }},
      std::jthread{[&] { MPI_Recv(nullptr, 0, MPI_INT, peer, 1, other, MPI_STATUS_IGNORE); }}};
  for (int round = 0; round < 300; ++round) {
    MPI_Sendrecv(&round, 1, MPI_INT, peer, 0, &number, 1, MPI_INT, peer, 0,
                 round % 2 == 0 ? world : other, &status);
    EXPECT_EQ(number, round);
  }
  for (MPI_Comm comm : {world, other}) MPI_Send(nullptr, 0, MPI_INT, peer, 1, comm);
}

}  // namespace
