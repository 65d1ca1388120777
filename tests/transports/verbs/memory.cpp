// Buffers that are hard to register, or that change under a registration.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <functional>

#include "scenario.hpp"
#include "tagwire/memory.hpp"

namespace tagwire::test {
namespace {

constexpr std::size_t half = 256 * kib;
constexpr std::size_t whole = 2 * half;
constexpr int writable = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

char* map(void* at = nullptr, int flags = 0) {
  void* pages = mmap(at, whole, writable, anonymous | flags, -1, 0);
  EXPECT_NE(pages, MAP_FAILED);
  return static_cast<char*>(pages);
}

/// Sends the first half and receives into the second. A stale registration of either shows.
void expect_fresh_pages(char* pages, const std::function<void()>& replace) {
  for (int round = 1; round <= 2; ++round) {
    if (round > 1) replace();
    std::memset(pages, 2 * round + me(), half);
    trade({pages, half}, {pages + half, half});
    EXPECT_EQ(std::count(pages + half, pages + whole, 2 * round + previous()), half);
  }
}

TEST(Costs, ARepeatedBufferOfTheLibraryAndItsPartsAreRegisteredOnce) {
  auto* block = static_cast<char*>(allocate(whole));
  std::uint64_t registrations = 0;
  for (std::size_t round = 0; round < 3; ++round) {
    const std::size_t skipped = 5000 * round;
    const std::size_t size = half - 2 * skipped;
    char* in = block + half + skipped;
    std::memset(block, 0, whole);
    std::memset(block + skipped, 1 + me(), size);
    trade({block + skipped, size}, {in, size});
    EXPECT_EQ(std::count(in, in + size, 1 + previous()), size);
    if (round == 0) registrations = counter("registrations");
  }
  EXPECT_GT(registrations, 0);
  EXPECT_EQ(counter("registrations"), registrations);
  deallocate(block);
}

TEST(NewPages, AfterMunmap) {
  char* pages = map();
  expect_fresh_pages(pages, [&] {
    EXPECT_EQ(munmap(pages, whole), 0);
    map(pages, MAP_FIXED_NOREPLACE);
  });
  EXPECT_GT(counter("registrations"), 0);
}

TEST(NewPages, AfterARawMmapOverTheOld) {
  char* pages = map();
  expect_fresh_pages(pages, [&] {
    EXPECT_NE(syscall(SYS_mmap, pages, whole, writable, anonymous | MAP_FIXED, -1, 0), -1);
  });
}

TEST(NewPages, AfterMremap) {
  char* pages = map();
  expect_fresh_pages(pages, [&] {
    EXPECT_NE(mremap(pages, whole, whole, MREMAP_MAYMOVE | MREMAP_FIXED, map()), MAP_FAILED);
    map(pages, MAP_FIXED_NOREPLACE);
  });
}

TEST(NewPages, AfterMadviseDropsAFew) {
  char* pages = map();
  expect_fresh_pages(pages, [&] { EXPECT_EQ(madvise(pages + half / 2, half, MADV_DONTNEED), 0); });
}

TEST(NewPages, AfterBrk) {
  // Gives malloc enough that it leaves the break alone.
  mallopt(M_MMAP_THRESHOLD, 32 * mib);
  mallopt(M_TRIM_THRESHOLD, 64 * mib);
  void* volatile reserve = std::malloc(16 * mib);
  std::free(reserve);
  char* pages = static_cast<char*>(sbrk(whole));
  expect_fresh_pages(pages, [&] {
    ASSERT_EQ(sbrk(-static_cast<std::intptr_t>(whole)), pages + whole);
    ASSERT_EQ(sbrk(whole), pages);
  });
}

TEST(ReadOnly, ASendBuffer) {
  char* pages = map();
  std::memset(pages, 7, whole);
  ASSERT_EQ(mprotect(pages, whole, PROT_READ), 0);
  std::vector<char> in(whole);
  trade({pages, whole}, std::span{in});
  EXPECT_EQ(std::count(in.begin(), in.end(), 7), whole);
  EXPECT_TRUE(on_ud() || counter("tid_bytes_copied") == 0);
}

TEST(Alone, ForksTwice) {
  const auto own = queue_on("rxe0");
  for (int round = 0; round < 2; ++round) {
    std::fputs("forking\n", stderr);
    const pid_t child = fork();
    if (child == 0) _exit(0);
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
}

void send_one_way(std::size_t size) {
  Payload payload{size, static_cast<std::uint64_t>(me())};
  EXPECT_TRUE(succeeded(queue(), me() == 0 ? queue().send(1, Tag{}, payload.data())
                                           : queue().recv(0, Tag{}, payload.room())));
  EXPECT_TRUE(payload.holds(0));
}

TEST(LockedMemory, AMessageFourTimesTheLimit) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  ASSERT_TRUE(geteuid() != 0 && limit.rlim_cur == 8 * mib);
  send_one_way(32 * mib);
}

TEST(LockedMemory, NoRoomForAWindow) {
  barrier();
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word && word != "VmPin:";) {
  }
  rlim_t pinned = 0;
  ASSERT_TRUE(status >> pinned);
  const rlimit limit{(pinned + 16) * kib, (pinned + 16) * kib};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  for (const std::size_t size : {2 * mib, large}) pass_around_ring(size);
}

}  // namespace
}  // namespace tagwire::test
