// Generalized requests and partitioned messages.
#include <array>
#include <chrono>
#include <numeric>
#include <thread>
#include <vector>

#include "fixture.hpp"

namespace {

using namespace std::chrono_literals;

class Generalized : public Mpi {
 protected:
  Generalized() : Mpi(MPI_THREAD_MULTIPLE) {
    MPI_Grequest_start(query, release, cancel, this, &request);
  }

  static Generalized& called(void* state, const char* name) {
    auto& test = *static_cast<Generalized*>(state);
    test.calls += name;
    return test;
  }
  static int query(void* state, MPI_Status* result) {
    result->MPI_TAG = 77;
    return called(state, "query ").answer;
  }
  static int release(void* state) { return called(state, "free ").answer; }
  static int cancel(void* state, int complete) {
    return called(state, complete != 0 ? "late-cancel " : "cancel ").answer;
  }

  std::string calls;
  int answer = MPI_SUCCESS;
};

TEST_F(Generalized, CallsTheUsersFunctionsInTurn) {
  MPI_Test(&request, &number, &status);
  EXPECT_EQ(number, 0);
  MPI_Cancel(&request);
  MPI_Grequest_complete(request);
  expect_error(MPI_Grequest_complete(request), MPI_ERR_REQUEST, "already complete");
  MPI_Cancel(&request);
  MPI_Request_get_status(request, &number, MPI_STATUS_IGNORE);
  EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
  EXPECT_EQ(calls, "cancel late-cancel query query free ");
  EXPECT_EQ(status.MPI_TAG, 77);
  EXPECT_EQ(request, MPI_REQUEST_NULL);
}

TEST_F(Generalized, OutlivesAnEarlyFree) {
  MPI_Request copy = request;
  MPI_Request_free(&request);
  EXPECT_EQ(calls, "");
  EXPECT_EQ(MPI_Grequest_complete(copy), MPI_SUCCESS);
  EXPECT_EQ(calls, "free ");
  expect_error(MPI_Grequest_complete(copy), MPI_ERR_REQUEST, "has been freed");
}

TEST_F(Generalized, PassesOnTheUsersError) {
  answer = MPI_ERR_IO;
  MPI_Grequest_complete(request);
  EXPECT_EQ(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
  EXPECT_EQ(status.MPI_ERROR, MPI_ERR_IO);
}

TEST_F(Generalized, WakesASleepingWait) {
  const std::jthread worker{[copy = request] {
    std::this_thread::sleep_for(50ms);
    MPI_Grequest_complete(copy);
  }};
  EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
  EXPECT_EQ(calls, "query free ");
}

class Partitioned : public Mpi {
 protected:
  Partitioned() : Mpi(MPI_THREAD_MULTIPLE) {}

  /// Rank 0 sends, and rank 1 receives in half as many partitions.
  MPI_Request make(std::vector<int>& data) {
    MPI_Request made = MPI_REQUEST_NULL;
    const auto size = static_cast<MPI_Count>(data.size());
    rank == 0
        ? MPI_Psend_init(data.data(), 4, size / 4, MPI_INT, peer, 3, world, MPI_INFO_NULL, &made)
        : MPI_Precv_init(data.data(), 2, size / 2, MPI_INT, peer, 3, world, MPI_INFO_NULL, &made);
    return made;
  }
};

TEST_F(Partitioned, ThreadsFillAMessageAgainAndAgain) {
  std::vector<int> data(large / sizeof(int));
  const std::ptrdiff_t each = std::ssize(data) / 4;
  request = make(data);
  for (int round = 0; round < 3; ++round) {
    MPI_Start(&request);
    std::vector<std::jthread> threads;
    for (int part = 0; rank == 0 && part < 4; ++part) {
      threads.emplace_back([&, part, copy = request] {
        std::this_thread::sleep_for(10ms);
        std::fill_n(data.begin() + part * each, each, round + part);
        MPI_Pready(part, copy);
      });
    }
    for (number = 0; rank == 1 && number == 0;) MPI_Parrived(request, 1, &number);
    EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
    EXPECT_EQ(std::accumulate(data.begin(), data.end(), 0L), (4 * round + 6) * each);
  }
  EXPECT_TRUE(rank == 0 || (status.MPI_SOURCE == 0 && status.MPI_TAG == 3));
  MPI_Request_free(&request);
}

TEST_F(Partitioned, MatchInTheOrderOfTheirMakingAndNoOtherMessage) {
  std::array data{std::vector(4, rank == 0 ? 1 : 0), std::vector(4, rank == 0 ? 2 : 0)};
  std::array requests{make(data[0]), make(data[1])};
  MPI_Startall(2, requests.data());
  number = 9;
  if (rank == 0) {
    MPI_Send(&number, 1, MPI_INT, peer, 3, world);
    MPI_Pready_range(0, 3, requests[1]);
    MPI_Pready_list(4, std::array{3, 1, 0, 2}.data(), requests[0]);
  } else {
    MPI_Recv(&number, 1, MPI_INT, peer, 3, world, &status);
  }
  EXPECT_EQ(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
  EXPECT_EQ(data, (std::array{std::vector(4, 1), std::vector(4, 2)}));
  EXPECT_EQ(number, 9);
  for (MPI_Request& each : requests) MPI_Request_free(&each);
}

TEST_F(Partitioned, MistakesAreNamed) {
  expect_error(
      MPI_Precv_init(&number, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_INFO_NULL, &request),
      MPI_ERR_RANK, "MPI_Precv_init");
  MPI_Psend_init(&number, 2, 0, MPI_INT, MPI_PROC_NULL, 0, world, MPI_INFO_NULL, &request);
  expect_error(MPI_Pready(0, request), MPI_ERR_REQUEST, "was not started");
  MPI_Start(&request);
  expect_error(MPI_Pready(2, request), MPI_ERR_ARG, "there is no partition 2");
  expect_error(MPI_Parrived(request, 0, &number), MPI_ERR_REQUEST, "not a partitioned receive");
  MPI_Pready(0, request);
  expect_error(MPI_Pready(0, request), MPI_ERR_REQUEST, "ready already");
  MPI_Pready(1, request);
  EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
  MPI_Request_free(&request);
}

}  // namespace
