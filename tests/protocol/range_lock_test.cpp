#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/protocol/remote/atomics.hpp"

namespace tagwire::protocol {
namespace {

TEST(RangeLocks, AreTakenOverFromAProcessThatHasDied) {
  void* table = mmap(nullptr, RangeLocks::table_size, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const RangeLocks locks{static_cast<std::byte*>(table)};
  std::uint64_t word = 1;
  const LockedMemory memory{locks, reinterpret_cast<std::byte*>(&word), 0};
  RangeLocks::prepare();
  const pid_t holder = fork();
  if (holder == 0) {
    const RangeLocks::Hold hold{locks, memory.there};
    _exit(0);
  }
  waitpid(holder, nullptr, 0);
  ASSERT_NE(*static_cast<const std::uint64_t*>(table), 0U);
  const std::uint64_t two = 2;
  Accumulation::find(AtomicOp::sum, Element::uint64)
      ->apply(memory, bytes_of(two).data(), nullptr, 1);
  EXPECT_EQ(word, 3U);
  munmap(table, RangeLocks::table_size);
}

}  // namespace
}  // namespace tagwire::protocol
