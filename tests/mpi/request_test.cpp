// What the comparison suite cannot show: calls newer than its Open MPI, and lifetimes.
#include <array>
#include <climits>
#include <numeric>
#include <thread>
#include <vector>

#include "fixture.hpp"

namespace {

using Requests = Mpi;

TEST_F(Requests, CarryTheHighestTagAndTheRankWithinTheCommunicator) {
  int* highest = nullptr;
  MPI_Comm_get_attr(world, MPI_TAG_UB, &highest, &number);
  EXPECT_EQ(*highest, INT_MAX);
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(world, 0, -rank, &reversed);
  MPI_Sendrecv(&rank, 1, MPI_INT, rank, INT_MAX, &number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
               reversed, &status);
  EXPECT_EQ(number, peer);
  EXPECT_EQ(status.MPI_SOURCE, rank);
  EXPECT_EQ(status.MPI_TAG, INT_MAX);
}

TEST_F(Requests, GetStatusFreesNothing) {
  std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL};
  std::array<MPI_Status, 3> statuses{};
  std::array<int, 3> indices{};
  int flag = 0;
  MPI_Irecv(nullptr, 0, MPI_INT, peer, 1, world, &requests[1]);
  MPI_Irecv(nullptr, 0, MPI_INT, peer, 2, world, &requests[2]);
  const auto before = requests;
  MPI_Send(nullptr, 0, MPI_INT, peer, 2, world);
  while (flag == 0) MPI_Request_get_status_any(3, requests.data(), &number, &flag, &status);
  EXPECT_EQ(number, 2);
  MPI_Request_get_status_some(3, requests.data(), &number, indices.data(), statuses.data());
  EXPECT_EQ(number, 1);
  EXPECT_EQ(indices[0], 2);
  EXPECT_EQ(statuses[0].MPI_TAG, 2);
  MPI_Request_get_status_all(3, requests.data(), &flag, statuses.data());
  EXPECT_EQ(flag, 0);
  MPI_Cancel(&requests[1]);
  while (flag == 0) MPI_Request_get_status_all(3, requests.data(), &flag, statuses.data());
  EXPECT_EQ(requests, before);
  EXPECT_EQ(MPI_Waitall(3, requests.data(), statuses.data()), MPI_SUCCESS);
  EXPECT_EQ(statuses[0].MPI_TAG, MPI_ANY_TAG);
  MPI_Test_cancelled(&statuses[1], &flag);
  EXPECT_EQ(flag, 1);
}

TEST_F(Requests, IsendrecvReplaceSwapsLargeBuffers) {
  std::vector<int> data(large, rank);
  MPI_Isendrecv_replace_c(data.data(), large, MPI_INT, peer, 3, peer, 3, world, &request);
  EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
  MPI_Count count = 0;
  MPI_Get_count_c(&status, MPI_INT, &count);
  EXPECT_EQ(count, large);
  EXPECT_TRUE(data == std::vector<int>(large, peer));
}

TEST_F(Requests, AFlushEndsWhenTheBufferedMessagesHaveLeft) {
  std::vector<char> data(large, 'a');
  MPI_Comm_attach_buffer(world, MPI_BUFFER_AUTOMATIC, 0);
  EXPECT_EQ(MPI_Bsend(data.data(), large, MPI_CHAR, peer, 0, world), MPI_SUCCESS);
  data.assign(large, 'b');
  MPI_Comm_iflush_buffer(world, &request);
  MPI_Test(&request, &number, &status);
  EXPECT_EQ(number, 0);
  MPI_Barrier(world);
  MPI_Recv(data.data(), large, MPI_CHAR, peer, 0, world, &status);
  EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
  EXPECT_TRUE(data == std::vector<char>(large, 'a'));
  void* address = nullptr;
  MPI_Comm_detach_buffer(world, &address, &number);
  EXPECT_EQ(address, MPI_BUFFER_AUTOMATIC);
}

TEST_F(Requests, AFreedSendOfPairsArrivesAndLeavesTheirGapsAlone) {
  // MPI_SHORT_INT, with the gap named.
  struct ShortInt {
    short value, gap;
    int index;
    bool operator==(const ShortInt&) const = default;
  };
  for (const int count : {3, large / 4}) {
    std::vector<ShortInt> sent(count);
    std::vector<ShortInt> expected(count);
    std::vector<ShortInt> got(count, {0, 9, 0});
    for (int i = 0; i < count; ++i) {
      sent[i] = expected[i] = {static_cast<short>(i), 1, -i};
      expected[i].gap = 9;
    }
    MPI_Isend(sent.data(), count, MPI_SHORT_INT, peer, 0, world, &request);
    MPI_Request_free(&request);
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Mprobe(peer, 0, world, &message, &status);
    MPI_Get_count(&status, MPI_BYTE, &number);
    EXPECT_EQ(number, count * 6);
    MPI_Imrecv(got.data(), count, MPI_SHORT_INT, &message, &request);
    EXPECT_EQ(message, MPI_MESSAGE_NULL);
    MPI_Wait(&request, &status);
    EXPECT_TRUE(got == expected);
    MPI_Barrier(world);
  }
}

TEST_F(Requests, ManyMayBePendingAtOnce) {
  constexpr int count = 50'000;
  std::vector<int> sent(count);
  std::vector<int> got(count);
  std::vector<MPI_Request> requests(2 * count);
  std::iota(sent.begin(), sent.end(), 0);
  for (int i = count; i-- > 0;) MPI_Irecv(&got[i], 1, MPI_INT, peer, i, world, &requests[i]);
  for (int i = 0; i < count; ++i)
    MPI_Isend(&sent[i], 1, MPI_INT, peer, i, world, &requests[count + i]);
  EXPECT_EQ(MPI_Waitall(2 * count, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
  EXPECT_TRUE(got == sent);
}

TEST_F(Requests, AnIprobeOfAFinalizedRankFindsNothing) {
  const double end = MPI_Wtime() + 0.2;
  while (rank == 0 && MPI_Wtime() < end) {
    ASSERT_EQ(MPI_Iprobe(peer, 0, world, &number, &status), MPI_SUCCESS);
    ASSERT_EQ(number, 0);
  }
}

TEST_F(Requests, AReceiveFromAFinalizedRankStaysPendingUntilCancelledOrWaitedFor) {
  if (rank == 1) return;
  std::array<MPI_Request, 3> requests{};
  MPI_Irecv(nullptr, 0, MPI_INT, peer, 0, world, &requests[0]);
  expect_error(MPI_Recv(nullptr, 0, MPI_INT, peer, 0, world, &status), MPI_ERR_OTHER, "MPI_Recv");
  MPI_Recv_init(nullptr, 0, MPI_INT, peer, 0, world, &requests[1]);
  MPI_Start(&requests[1]);
  MPI_Irecv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, world, &requests[2]);
  int flag = 1;
  ASSERT_EQ(MPI_Test(&requests[0], &flag, &status), MPI_SUCCESS);
  EXPECT_EQ(flag, 0);
  ASSERT_EQ(MPI_Testany(3, requests.data(), &number, &flag, &status), MPI_SUCCESS);
  EXPECT_EQ(flag, 0);
  MPI_Send(nullptr, 0, MPI_INT, rank, 0, world);
  EXPECT_EQ(MPI_Waitany(3, requests.data(), &number, &status), MPI_SUCCESS);
  EXPECT_EQ(number, 2);
  for (int i = 0; i < 2; ++i) {
    MPI_Cancel(&requests[i]);
    EXPECT_EQ(MPI_Wait(&requests[i], &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &flag);
    EXPECT_EQ(flag, 1);
  }
  MPI_Start(&requests[1]);
  EXPECT_EQ(MPI_Waitany(3, requests.data(), &number, &status), MPI_ERR_OTHER);
  EXPECT_EQ(number, 1);
}

TEST_F(Requests, ASendToOneselfIsCancelledAtOnce) {
  MPI_Issend(&number, 1, MPI_INT, rank, 0, world, &request);
  MPI_Cancel(&request);
  MPI_Request_get_status(request, &number, &status);
  EXPECT_EQ(number, 1);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &number);
  EXPECT_EQ(number, 1);
}

}  // namespace
