// Time and memory that grow no faster than the work, and what happens when memory runs out.
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <random>
#include <vector>

#include "fixture.hpp"

namespace {

class Resources : public Mpi {
 protected:
  static double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }
  /// Zero under AddressSanitizer, which has a heap of its own.
  static std::size_t heap_mebibytes() { return (mallinfo2().uordblks + mallinfo2().hblkhd) >> 20; }
};

// In quadratic time, each of the next three takes minutes.
TEST_F(Resources, ManyAttributes) {
  std::vector<int> keys(200000);
  for (int& key : keys) {
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
    MPI_Comm_set_attr(world, key, &key);
  }
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(world, &copy);
  for (int& key : keys) {
    int* value = nullptr;
    MPI_Comm_get_attr(copy, key, &value, &number);
    ASSERT_EQ(value, &key);
  }
  MPI_Comm_free(&copy);
  EXPECT_LT(cpu_seconds(), 15);
}

TEST_F(Resources, ManyCancelledSends) {
  std::vector<MPI_Request> requests(rank == 0 ? 200000 : 0);
  for (MPI_Request& it : requests) MPI_Issend(&number, 1, MPI_INT, 1, 0, world, &it);
  MPI_Barrier(world);
  std::ranges::reverse(requests);
  for (MPI_Request& it : requests) MPI_Cancel(&it);
  for (MPI_Request& it : requests) {
    MPI_Wait(&it, &status);
    MPI_Test_cancelled(&status, &number);
    ASSERT_EQ(number, 1);
  }
  MPI_Barrier(world);
  EXPECT_LT(cpu_seconds(), 15);
}

TEST_F(Resources, WaitsomeOnALongArray) {
  constexpr int count = 1000000;
  std::vector<MPI_Request> requests(count);
  std::vector<int> indices(count);
  for (MPI_Request& it : requests) {
    rank == 0 ? MPI_Isend(nullptr, 0, MPI_INT, 1, 0, world, &it)
              : MPI_Irecv(nullptr, 0, MPI_INT, 0, 0, world, &it);
  }
  int finished = 0;
  for (; number != MPI_UNDEFINED;
       MPI_Waitsome(count, requests.data(), &number, indices.data(), MPI_STATUSES_IGNORE)) {
    finished += number;
  }
  EXPECT_EQ(finished, count);
  EXPECT_LT(cpu_seconds(), 30);
}

TEST_F(Resources, SpareSchedulesKeepLittleScratch) {
  std::vector<double> big(1 << 20);
  std::vector<double> small(40);
  std::vector<MPI_Request> requests(small.size() + 1);
  std::minstd_rand random{1};
  const std::size_t before = heap_mebibytes();
  for (int step = 0; step < 40; ++step) {
    const int count = static_cast<int>(random() % small.size());
    for (int i = 0; i < count; ++i) {
      MPI_Iallreduce(MPI_IN_PLACE, &small[i], 1, MPI_DOUBLE, MPI_SUM, world, &requests[i]);
    }
    MPI_Iallreduce(MPI_IN_PLACE, big.data(), 1 << 20, MPI_DOUBLE, MPI_SUM, world, &requests[count]);
    MPI_Waitall(count + 1, requests.data(), MPI_STATUSES_IGNORE);
  }
  EXPECT_LT(heap_mebibytes(), before + 64);
}

TEST_F(Resources, ABurstOfMessagesIsGivenBack) {
  constexpr int count = 300000;
  std::vector<MPI_Request> requests(count);
  const std::size_t before = heap_mebibytes();
  for (int i = 0; rank == 0 && i < count; ++i) {
    MPI_Issend(nullptr, 0, MPI_INT, 1, i, world, &requests[i]);
  }
  MPI_Barrier(world);
  for (int i = count; rank == 1 && i-- > 0;) {
    MPI_Irecv(nullptr, 0, MPI_INT, 0, i, world, &requests[i]);
  }
  MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
  // What stays is each request's own slot and its offer's, which are never freed.
  const std::size_t bound = before + 12 + (count * 256 >> 20);
  for (const double end = MPI_Wtime() + 20; heap_mebibytes() > bound && MPI_Wtime() < end;) {
    MPI_Iprobe(peer, 0, world, &number, &status);
    usleep(1000);
  }
  EXPECT_LE(heap_mebibytes(), bound);
}

TEST_F(Resources, AFailedAllocationIsAnErrorOfTheCommunicator) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer ends the program when memory runs out";
#endif
  std::vector<int> ones(16 << 20, 1);
  const int count = static_cast<int>(ones.size());
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(world, &copy);
  MPI_Barrier(copy);
  rlim_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = pages * getpagesize() + (16 << 20);
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);

  MPI_Datatype type = MPI_DATATYPE_NULL;
  expect_error(MPI_Type_indexed(count, ones.data(), ones.data(), MPI_INT, &type), MPI_ERR_NO_MEM,
               "MPI_Type_indexed: there is not enough memory");
  MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL);
  expect_error(MPI_Sendrecv_replace(ones.data(), count, MPI_INT, peer, 0, peer, 0, copy, &status),
               MPI_ERR_NO_MEM, "MPI_Sendrecv_replace");
  expect_error(MPI_Allreduce(MPI_IN_PLACE, ones.data(), count, MPI_INT, MPI_SUM, copy),
               MPI_ERR_NO_MEM, "MPI_Allreduce");
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  expect_error(MPI_Bsend(ones.data(), count, MPI_INT, peer, 0, copy), MPI_ERR_NO_MEM, "MPI_Bsend");
  EXPECT_EQ(MPI_Buffer_flush(), MPI_SUCCESS);
  EXPECT_EQ(MPI_Barrier(copy), MPI_SUCCESS);
}

}  // namespace
