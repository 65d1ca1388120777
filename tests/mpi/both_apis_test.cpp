// The MPI library has a copy of the core, and yet shares the process with the native API.
#include <cstring>

#include "fixture.hpp"
#include "tagwire/tagwire.hpp"

namespace {

using BothApis = Mpi;

TEST_F(BothApis, AProcessJoinsOnce) {
  EXPECT_THROW((void)tagwire::Job::join(), tagwire::Error);
  EXPECT_EQ(MPI_Barrier(world), MPI_SUCCESS);
}

TEST_F(BothApis, ShareTheirMemory) {
  auto* block = static_cast<char*>(tagwire::allocate(large));
  std::memset(block, rank + 1, large);
  MPI_Bcast(block, large, MPI_CHAR, 0, world);
  EXPECT_EQ(block[large - 1], 1);
  EXPECT_EQ(MPI_Free_mem(block), MPI_SUCCESS);
}

}  // namespace
