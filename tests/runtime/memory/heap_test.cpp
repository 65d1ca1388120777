// The allocator behind tw_alloc and MPI_Alloc_mem. Each test has a process to itself.
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "tagwire/memory.hpp"

namespace tagwire {
namespace {

constexpr std::size_t kib = 1 << 10;
constexpr std::size_t mib = 1 << 20;

struct stat heap_file() {
  struct stat status {};
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    std::error_code closed;
    if (read_symlink(entry.path(), closed).string().starts_with("/memfd:tagwire")) {
      stat(entry.path().c_str(), &status);
      return status;
    }
  }
  ADD_FAILURE() << "the heap has no file";
  return status;
}

std::size_t resident_bytes() { return 512 * heap_file().st_blocks; }

int heap_mappings() {
  std::ifstream maps{"/proc/self/maps"};
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line.find("/memfd:tagwire") != std::string::npos ? 1 : 0;
  }
  return count;
}

long page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

/// A block with a mark in each of its pages.
struct Marked {
  Marked(std::size_t size, char its_mark)
      : bytes(static_cast<char*>(allocate(size)), size), mark(its_mark) {
    for (std::size_t i = 0; i < size; i += 4 * kib) bytes[i] = mark;
    bytes.back() = mark;
  }
  Marked(const Marked&) = delete;
  Marked& operator=(const Marked&) = delete;
  ~Marked() {
    EXPECT_TRUE(intact());
    deallocate(bytes.data());
  }

  [[nodiscard]] bool intact() const {
    for (std::size_t i = 0; i < bytes.size(); i += 4 * kib) {
      if (bytes[i] != mark) return false;
    }
    return bytes.back() == mark;
  }

  std::span<char> bytes;
  char mark;
};

TEST(Heap, ManyBlocksNeedFewMappings) {
  std::vector<void*> blocks(100'000);
  for (void*& block : blocks) ASSERT_NE(block = allocate(64 * kib), nullptr);
  for (std::size_t i = 0; i < blocks.size(); i += 2) deallocate(blocks[i]);
  for (std::size_t i = 0; i < blocks.size(); i += 2) {
    ASSERT_NE(blocks[i] = allocate(68 * kib), nullptr);
  }
  EXPECT_GE(static_cast<std::size_t>(heap_file().st_size), blocks.size() * 64 * kib);
  EXPECT_LT(heap_mappings(), 40);
  for (void* block : blocks) deallocate(block);
  EXPECT_LE(heap_mappings(), 2);
}

TEST(Heap, FreedPagesAreUsedAgainWithoutFaults) {
  const auto round = [] {
    for (const std::size_t size : {64 * kib, 100 * kib + 1, 8 * mib}) {
      const Marked first{size, 1};
      const Marked second{size, 2};
    }
  };
  round();
  const long before = page_faults();
  for (int i = 0; i < 50; ++i) round();
  EXPECT_LT(page_faults() - before, 500);
}

TEST(Heap, FreedNeighboursMakeOneBlock) {
  std::array<void*, 100> blocks{};
  for (void*& block : blocks) block = allocate(128 * kib);
  const Marked last{64 * kib, 1};
  for (const std::size_t first : {0, 1}) {
    for (std::size_t i = first; i < blocks.size(); i += 2) deallocate(blocks[i]);
  }
  const Marked joined{blocks.size() * 128 * kib, 2};
  EXPECT_EQ(joined.bytes.data(), blocks.front());
}

TEST(Heap, AtMost64MiBOfFreedMemoryIsKept) {
  std::vector<std::optional<Marked>> blocks(200);
  for (auto& block : blocks) block.emplace(mib, 1);
  EXPECT_EQ(resident_bytes(), 200 * mib);
  for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i].reset();
  EXPECT_LE(resident_bytes(), (100 + 64) * mib);
  blocks.clear();
  EXPECT_LE(resident_bytes(), 64 * mib);
}

TEST(Heap, AHugeBlockIsGivenBackAtOnce) {
  const Marked small{mib, 1};
  for (const std::size_t size : {33 * mib, 70 * mib}) {
    static_cast<void>(Marked{size, 2});
    EXPECT_EQ(resident_bytes(), mib);
  }
}

TEST(Heap, TheFileDoesNotGrowWithTurnover) {
  for (std::size_t i = 0; i < 300; ++i) deallocate(allocate((100 + i) * mib));
  EXPECT_LE(static_cast<std::size_t>(heap_file().st_size), 400 * mib);
}

TEST(Heap, ThreadsNeverGetTheSameBytesAndMayFreeEachOthers) {
  std::array<std::atomic<Marked*>, 256> slots{};
  {
    std::array<std::jthread, 4> threads;
    for (unsigned seed = 1; std::jthread & thread : threads) {
      thread = std::jthread{[&slots, random = std::minstd_rand{seed++}]() mutable {
        for (int i = 0; i < 1500; ++i) {
          const std::size_t size = 1 + random() % (i % 50 == 0 ? 12 * mib : 300 * kib);
          delete slots[random() % slots.size()].exchange(new Marked(size, 1 + random() % 127));
        }
      }};
    }
  }
  for (const auto& slot : slots) delete slot.load();
  EXPECT_LE(resident_bytes(), 64 * mib);
}

TEST(Heap, AThreadKeepsAtMost1MiBOfSmallBlocksAndNoneOnceItEnds) {
  const auto in_use = [] { return mallinfo2().uordblks; };
  const std::size_t before = in_use();
  std::jthread{[&] {
    std::vector<std::optional<Marked>> blocks(1000);
    for (int round = 1; round <= 3; ++round) {
      for (std::size_t i = 0; i < blocks.size(); ++i)
        blocks[i].emplace(1 + 21 * i * round, i % 100);
    }
    blocks.clear();
    EXPECT_LT(in_use(), before + mib + 200 * kib);
  }}.join();
  EXPECT_LT(in_use(), before + 16 * kib);
}

TEST(Heap, EveryAlignmentIsObeyed) {
  for (const std::size_t size : {0UL, 100UL, 5 * kib, 64 * kib, mib + 1}) {
    for (std::size_t alignment = 1; alignment <= 2 * mib; alignment *= 2) {
      void* block = allocate(size, alignment);
      ASSERT_NE(block, nullptr);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % std::max(alignment, 64UL), 0U);
      deallocate(block);
    }
  }
}

TEST(Heap, AChildNeitherReusesNorDiscardsItsParentsPages) {
  std::optional<Marked> inherited{std::in_place, 40 * mib, 1};
  auto* freed = static_cast<char*>(allocate(mib));
  std::memset(freed, 2, mib);
  deallocate(freed);
  const pid_t child = fork();
  if (child == 0) {
    const Marked own{mib, 3};
    inherited.reset();
    const Marked larger{30 * mib, 4};
    _exit(HasFailure() || heap_mappings() != 1 ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(inherited->intact());
  ASSERT_EQ(allocate(mib), freed);
  EXPECT_EQ(std::count(freed, freed + mib, 2), mib);
}

TEST(Heap, BlocksBeyondTheFileSizeLimitArePrivate) {
  const rlimit limit{3 * mib, 3 * mib};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  const Marked shared{mib, 1};
  const Marked beyond{4 * mib, 2};
  EXPECT_EQ(resident_bytes(), mib);
}

TEST(Heap, FreeingTwiceIsReported) {
  const auto free_twice = [] {
    void* block = allocate(mib);
    deallocate(block);
    deallocate(block);
  };
  EXPECT_DEATH(free_twice(), "freed twice");
}

}  // namespace
}  // namespace tagwire
