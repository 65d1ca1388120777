// What MPI does after a rank has died. TW_VICTIM names that rank.
#include <gtest/gtest.h>
#include <mpi.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace {

class Survivors : public testing::Test {
 protected:
  Survivors() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    MPI_Comm_split(world, rank == victim ? 1 : 0, 0, &living);
  }
  ~Survivors() override {
    // Nobody finalizes early, which would end a wait that would otherwise hang.
    EXPECT_EQ(MPI_Barrier(living), MPI_SUCCESS);
    MPI_Finalize();
  }

  /// The victim goes once all have asked for that, so what came before is undisturbed.
  void lose_the_victim() {
    MPI_Gather(nullptr, 0, MPI_INT, nullptr, 0, MPI_INT, victim, world);
    if (rank == victim) std::raise(SIGKILL);
  }

  static void expect_aborted(int code) { EXPECT_EQ(code, MPI_ERR_PROC_ABORTED); }

  /// For a call that the victim's absence need not spoil.
  static void expect_all_or_aborted(int code, const std::vector<int>& got, int wanted) {
    if (code != MPI_SUCCESS) return expect_aborted(code);
    EXPECT_EQ(std::ranges::count(got, wanted), std::ssize(got));
  }

  void check_collectives_after_the_death();

  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Comm living = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  int victim = std::atoi(std::getenv("TW_VICTIM"));
};

void Survivors::check_collectives_after_the_death() {
  lose_the_victim();
  expect_aborted(MPI_Barrier(world));
  for (const int count : {1, 300, 70000}) {
    SCOPED_TRACE(count);
    const std::vector<int> ones(count * size, 1);
    const int* in = ones.data();
    std::vector<int> all(ones.size());
    std::vector<int> part(count);
    expect_aborted(MPI_Allreduce(in, part.data(), count, MPI_INT, MPI_SUM, world));
    expect_aborted(MPI_Allgather(in, count, MPI_INT, all.data(), count, MPI_INT, world));
    expect_aborted(MPI_Alltoall(in, count, MPI_INT, all.data(), count, MPI_INT, world));
    expect_aborted(MPI_Reduce_scatter_block(in, part.data(), count, MPI_INT, MPI_SUM, world));
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(in, part.data(), count, MPI_INT, MPI_SUM, world, &request);
    expect_aborted(MPI_Wait(&request, MPI_STATUS_IGNORE));
    int code = MPI_Scan(in, part.data(), count, MPI_INT, MPI_SUM, world);
    rank > victim ? expect_aborted(code) : expect_all_or_aborted(code, part, rank + 1);

    for (int root = 0; root < size; ++root) {
      std::ranges::fill(part, rank == root ? 1 : 0);
      expect_all_or_aborted(MPI_Bcast(part.data(), count, MPI_INT, root, world), part, 1);
      std::ranges::fill(part, 0);
      code = MPI_Scatter(in, count, MPI_INT, part.data(), count, MPI_INT, root, world);
      expect_all_or_aborted(code, part, 1);
      code = MPI_Reduce(in, part.data(), count, MPI_INT, MPI_SUM, root, world);
      if (rank == root) expect_aborted(code);
      code = MPI_Gather(in, count, MPI_INT, all.data(), count, MPI_INT, root, world);
      if (rank == root) expect_aborted(code);
    }
  }
}

TEST_F(Survivors, CollectivesAreRightOrFail) { check_collectives_after_the_death(); }

TEST_F(Survivors, SharedCollectivesAreRightOrFail) {
  for (int call = 0; call < 40; ++call) MPI_Barrier(world);
  check_collectives_after_the_death();
}

// The victim dies by a timer, while segments are being set up and used.
TEST_F(Survivors, MidwayDeathsLeaveNobodyWaiting) {
  std::array<MPI_Comm, 12> comms{};
  for (MPI_Comm& comm : comms) {
    MPI_Comm_dup(world, &comm);
    // Nearly enough for a segment.
    for (int call = 0; call < 230; ++call) MPI_Bcast(nullptr, 0, MPI_INT, 0, comm);
  }
  MPI_Barrier(world);
  const itimerval soon{{}, {0, 5000}};
  if (rank == victim) setitimer(ITIMER_REAL, &soon, nullptr);
  const std::vector<int> ones(30000, 1);
  for (int failed = 0; failed == 0 || rank == victim;) {
    for (int call = 0; call < 12 * std::ssize(comms); ++call) {
      MPI_Comm comm = comms.at(call / 12);
      const int count = call % 4 == 0 ? 30000 : 1;
      std::vector<int> got(count);
      const int code = MPI_Allreduce(ones.data(), got.data(), count, MPI_INT, MPI_SUM, comm);
      expect_all_or_aborted(code, got, size);
      failed |= code != MPI_SUCCESS ? 1 : 0;
      std::ranges::fill(got, rank == call % size ? 1 : 0);
      expect_all_or_aborted(MPI_Bcast(got.data(), count, MPI_INT, call % size, comm), got, 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_MAX, living);
  }
}

TEST_F(Survivors, NoCommunicatorIsMadeWithTheDead) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(world, rank % 2, 0, &half);
  MPI_Group everyone = MPI_GROUP_NULL;
  MPI_Comm_group(world, &everyone);
  lose_the_victim();
  MPI_Comm made = MPI_COMM_NULL;
  expect_aborted(MPI_Comm_dup(world, &made));
  expect_aborted(MPI_Comm_split(world, 0, 0, &made));
  expect_aborted(MPI_Comm_create_group(world, everyone, 0, &made));
  expect_aborted(
      MPI_Comm_create_from_group(everyone, "t", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made));
  expect_aborted(MPI_Intercomm_create(half, 0, world, 1 - rank % 2, 0, &made));
  const int degree = 1;
  const int next = (rank + 1) % size;
  expect_aborted(MPI_Dist_graph_create(world, 1, &rank, &degree, &next, MPI_UNWEIGHTED,
                                       MPI_INFO_NULL, 0, &made));
  EXPECT_EQ(made, MPI_COMM_NULL);
}

// The victim has sent its part, so only the rank that comes after its death need notice that.
TEST_F(Survivors, SplittingByHardwareEndsThoughOneDiesInIt) {
  MPI_Comm made = MPI_COMM_NULL;
  // This loads hwloc, which takes time.
  MPI_Comm_split_type(world, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &made);
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_hw_resource_type", "hwloc://Package");
  MPI_Gather(nullptr, 0, MPI_INT, nullptr, 0, MPI_INT, victim, world);
  if (rank == victim) ualarm(50'000, 0);
  if (rank == (victim + size - 1) % size)
    expect_aborted(MPI_Recv(nullptr, 0, MPI_INT, victim, 0, world, MPI_STATUS_IGNORE));
  for (const int type : {MPI_COMM_TYPE_HW_UNGUIDED, MPI_COMM_TYPE_HW_GUIDED}) {
    const int code = MPI_Comm_split_type(world, type, 0, info, &made);
    if (code == MPI_SUCCESS && type == MPI_COMM_TYPE_HW_UNGUIDED) continue;
    expect_aborted(code);
    EXPECT_EQ(made, MPI_COMM_NULL);
  }
  MPI_Info_free(&info);
}

TEST_F(Survivors, WildcardsFailOnlyWhereTheDeadWasAMember) {
  std::array<MPI_Comm, 2> with{};
  for (MPI_Comm& comm : with) MPI_Comm_dup(world, &comm);
  MPI_Comm without = MPI_COMM_NULL;
  MPI_Comm_dup(living, &without);
  const auto listen = [](MPI_Comm comm) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request);
    return request;
  };
  const auto hear_from_self = [](MPI_Comm comm, MPI_Request request) {
    int own = 0;
    MPI_Comm_rank(comm, &own);
    MPI_Send(nullptr, 0, MPI_INT, own, 0, comm);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
  };
  MPI_Request posted_with = listen(with[0]);
  MPI_Request posted_without = listen(living);
  lose_the_victim();
  expect_aborted(MPI_Wait(&posted_with, MPI_STATUS_IGNORE));
  EXPECT_EQ(hear_from_self(living, posted_without), MPI_SUCCESS);
  EXPECT_EQ(hear_from_self(without, listen(without)), MPI_SUCCESS);
  expect_aborted(MPI_Probe(MPI_ANY_SOURCE, 0, with[1], MPI_STATUS_IGNORE));
  for (MPI_Comm comm : with) EXPECT_EQ(hear_from_self(comm, listen(comm)), MPI_SUCCESS);
}

}  // namespace
