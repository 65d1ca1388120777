// The simulated job itself: what it repeats, and what it finds.
#include "tests/mpi/simulator/cluster.hpp"

#include <gtest/gtest.h>

namespace tagwire::scale {
namespace {

using namespace std::chrono_literals;

int send_to(Rank to, int value = 0) { return MPI_Send(&value, 1, MPI_INT, to, 0, MPI_COMM_WORLD); }

/// -1 if it fails.
int receive_from(Rank from) {
  int value = 0;
  const int error = MPI_Recv(&value, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return error == MPI_SUCCESS ? value : -1;
}

TEST(Cluster, TheSeedDecidesTheOrderAndNoSenderOvertakesItself) {
  const auto order = [](std::uint64_t seed) {
    std::vector<int> values;
    Cluster cluster{NodeLayout::blocks(9, 3), {.seed = seed, .jitter = 50us}};
    const auto program = [&](Rank rank) {
      for (int i = 0; i < 10 && rank != 0; ++i) send_to(0, rank * 10 + i);
      while (rank == 0 && values.size() < 80) values.push_back(receive_from(MPI_ANY_SOURCE));
    };
    EXPECT_EQ(cluster.run(program), "");
    return values;
  };
  std::vector<int> values = order(1);
  EXPECT_EQ(values, order(1));
  EXPECT_NE(values, order(2));
  std::ranges::stable_sort(values, {}, [](int value) { return value / 10; });
  EXPECT_TRUE(std::ranges::is_sorted(values));
}

TEST(Cluster, ALongMessageTakesTheLinksTime) {
  Cluster cluster{NodeLayout::blocks(2, 1)};
  const auto program = [](Rank) {
    std::vector<char> data(1'000'000);
    MPI_Bcast(data.data(), std::ssize(data), MPI_CHAR, 0, MPI_COMM_WORLD);
  };
  EXPECT_EQ(cluster.run(program), "");
  EXPECT_EQ(cluster.traffic(0).bytes, 1'000'000);
  EXPECT_GT(cluster.elapsed(), 80us);
  EXPECT_LT(cluster.elapsed(), 160us);
}

TEST(Cluster, ReportsAHangAndAMessageThatIsLeftOver) {
  const auto faults = [](double unbuffered, const std::function<void(Rank)>& program) {
    return Cluster{NodeLayout::blocks(2, 1), {.unbuffered = unbuffered}}.run(program);
  };
  const auto swap = [](Rank rank) { send_to(1 - rank), receive_from(1 - rank); };
  EXPECT_EQ(faults(0, swap), "");
  EXPECT_EQ(faults(1, swap), "rank 0 waits for ever");
  EXPECT_EQ(faults(0, [](Rank rank) { receive_from(1 - rank); }),
            "rank 0 waits for ever for rank 1");
  EXPECT_EQ(faults(0, [](Rank rank) { send_to(1 - rank); }),
            "rank 0 never receives a message from rank 1");
}

TEST(Cluster, OthersGetAPrefixOfWhatADyingRankSent) {
  std::set<int> lengths;
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    Cluster cluster{NodeLayout::blocks(2, 1), {.seed = seed, .jitter = 20us, .deaths = {{0, 3}}}};
    const auto program = [&](Rank rank) {
      for (int i = 0; i < 10 && rank == 0; ++i) send_to(1, i);
      int length = 0;
      for (int value = 0; (value = receive_from(0)) >= 0;) EXPECT_EQ(value, length++);
      lengths.insert(length);
      EXPECT_NE(send_to(0), MPI_SUCCESS);
    };
    EXPECT_EQ(cluster.run(program), "");
    EXPECT_TRUE(cluster.died(0) && !cluster.died(1));
  }
  EXPECT_EQ(lengths, (std::set{0, 1, 2, 3}));
}

TEST(Cluster, ARankMayPollAndCancel) {
  Cluster cluster{NodeLayout::blocks(5, 2)};
  const auto program = [](Rank rank) {
    std::array<MPI_Request, 2> requests{};
    int unused = 0;
    MPI_Irecv(&unused, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Iallreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
    for (int done = 0; done == 0;) MPI_Testall(2, requests.data(), &done, MPI_STATUSES_IGNORE);
    EXPECT_EQ(rank, 10);
  };
  EXPECT_EQ(cluster.run(program), "");
}

}  // namespace
}  // namespace tagwire::scale
