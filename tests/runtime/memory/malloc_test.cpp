// malloc's contract under --shared-heap. Each test has a process to itself.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <mpi.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <random>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t kib = 1 << 10;
constexpr std::size_t mib = 1 << 20;
const auto page = static_cast<std::size_t>(getpagesize());

std::uintptr_t address_of(const void* memory) { return reinterpret_cast<std::uintptr_t>(memory); }

bool is_shared(const void* memory) {
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (address_of(memory) < std::stoull(line.substr(line.find('-') + 1), nullptr, 16)) {
      return line.find("/memfd:tagwire") != std::string::npos;
    }
  }
  return false;
}

int heap_descriptor() {
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    std::error_code closed;
    if (read_symlink(entry.path(), closed).string().starts_with("/memfd:tagwire")) {
      return std::stoi(entry.path().filename());
    }
  }
  return -1;
}

std::size_t bytes_in_heap() {
  struct stat status {};
  EXPECT_EQ(fstat(heap_descriptor(), &status), 0);
  return 512 * status.st_blocks;
}

std::size_t resident_pages(void* memory, std::size_t bytes) {
  std::vector<unsigned char> pages(bytes / page);
  EXPECT_EQ(mincore(memory, bytes, pages.data()), 0);
  return std::ranges::count_if(pages, [](unsigned char state) { return (state & 1) != 0; });
}

char* filled(std::size_t bytes, char mark) {
  return static_cast<char*>(std::memset(std::malloc(bytes), mark, bytes));
}

bool holds_only(const void* memory, std::size_t bytes, char mark) {
  const auto* text = static_cast<const char*>(memory);
  return bytes == 0 || (text[0] == mark && std::memcmp(text, text + 1, bytes - 1) == 0);
}

char* resized(void* block, std::size_t bytes) {
  return static_cast<char*>(std::realloc(block, bytes));
}

/// Runs `body` in a child, and `meanwhile` in the parent before it. Returns the child's status.
template <class Body>
int status_of_child(
    const Body& body, const std::function<void()>& meanwhile = [] {}) {
  std::array<int, 2> go{};
  EXPECT_EQ(pipe(go.data()), 0);
  std::fflush(stdout);
  const pid_t child = fork();
  char letter = 0;
  if (child == 0) {
    EXPECT_EQ(read(go[0], &letter, 1), 1);
    body();
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  meanwhile();
  EXPECT_EQ(write(go[1], &letter, 1), 1);
  int status = -1;
  waitpid(child, &status, 0);
  for (const int end : go) close(end);
  return status;
}

const std::vector<char> made_before_main(100 * kib, 1);

TEST(Malloc, LargeBlocksOfEveryFormAreSharedAndSmallOnesAreNot) {
  for (const std::size_t size : {8 * kib, 64 * kib, mib + 1}) {
    void* aligned = nullptr;
    ASSERT_EQ(posix_memalign(&aligned, 64, size), 0);
    for (void* block : {std::malloc(size), std::calloc(size, 1), std::realloc(nullptr, size),
                        aligned, reallocarray(nullptr, size, 1), std::aligned_alloc(64, size),
                        memalign(64, size), valloc(size), pvalloc(size)}) {
      EXPECT_EQ(is_shared(block), size >= 64 * kib) << size;
      EXPECT_GE(malloc_usable_size(block), size);
      EXPECT_LE(malloc_usable_size(block), size + 2 * page);
      std::memset(block, 1, malloc_usable_size(block));
      std::free(block);
    }
  }
  struct alignas(1 << 16) Aligned {
    std::array<char, mib> bytes;
  };
  const auto object = std::make_unique<Aligned>();
  EXPECT_TRUE(is_shared(object.get()));
  EXPECT_EQ(address_of(object.get()) % alignof(Aligned), 0U);
  EXPECT_TRUE(is_shared(made_before_main.data()));
}

TEST(Malloc, EveryAlignmentIsObeyed) {
  std::vector<void*> blocks;
  for (std::size_t alignment = sizeof(void*); alignment <= 1024 * mib; alignment *= 2) {
    std::free(std::malloc(100 * kib));
    ASSERT_EQ(posix_memalign(&blocks.emplace_back(), alignment, 100 * kib), 0);
    EXPECT_EQ(address_of(blocks.back()) % alignment, 0U);
    EXPECT_TRUE(is_shared(std::memset(blocks.back(), 1, 100 * kib)));
  }
  for (void* block : blocks) std::free(block);
  malloc_trim(0);
  EXPECT_EQ(bytes_in_heap(), (made_before_main.size() + page - 1) / page * page);
}

TEST(Malloc, BadRequestsFailAsUsual) {
  const volatile std::size_t half = SIZE_MAX / 2;
  const auto expect_no_memory = [](void* block) {
    EXPECT_EQ(block, nullptr);
    EXPECT_EQ(std::exchange(errno, 0), ENOMEM);
  };
  char* block = filled(mib, 1);
  expect_no_memory(std::malloc(half));
  expect_no_memory(std::calloc(half + 1 + mib, 2));
  expect_no_memory(resized(block, 2 * half));
  EXPECT_TRUE(holds_only(block, mib, 1));
  EXPECT_EQ(resized(block, 0), nullptr);
  void* untouched = &block;
  for (const std::size_t alignment : {0, 4, 24}) {
    EXPECT_EQ(posix_memalign(&untouched, alignment, mib), EINVAL);
  }
  EXPECT_EQ(posix_memalign(&untouched, half + 1, mib), ENOMEM);
  EXPECT_EQ(untouched, &block);
  EXPECT_THROW(std::vector<char>(half / 2), std::bad_alloc);
  EXPECT_EQ(malloc_usable_size(nullptr), 0U);
}

TEST(Malloc, CallocClearsWhatWasUsedAndTouchesNothingElse) {
  for (const std::size_t size : {64 * kib, 9 * mib, 40 * mib}) {
    std::free(filled(size, 1));
    void* block = std::calloc(size, 1);
    EXPECT_TRUE(holds_only(block, size, 0));
    std::free(block);
  }
  malloc_trim(0);
  void* block = std::calloc(200, mib);
  EXPECT_LT(bytes_in_heap(), mib);
  std::free(block);
}

TEST(Malloc, LockedPagesAreClearedAndGivenBackToo) {
  char* block = filled(40 * mib, 1);
  if (mlock(block + mib, page) != 0) GTEST_SKIP() << "no memory may be locked";
  std::free(block);
  EXPECT_LT(bytes_in_heap(), mib);
}

TEST(Malloc, AGuardPageEndsWithAHugeBlock) {
  char* block = filled(40 * mib, 1);
  const std::uintptr_t start = address_of(block);
  ASSERT_EQ(mprotect(block + mib, page, PROT_NONE), 0);
  std::free(block);
  block = filled(40 * mib, 2);
  EXPECT_EQ(address_of(block), start);
  std::free(block);
}

TEST(Malloc, ReallocMovesInAndOutOfTheHeap) {
  char* block = filled(100, 1);
  for (std::size_t size = 100; const std::size_t next : {mib, 3 * mib, 70 * kib, 5 * mib, kib}) {
    block = resized(block, next);
    EXPECT_TRUE(holds_only(block, std::min(size, next), 1));
    EXPECT_EQ(is_shared(block), next >= 64 * kib);
    size = malloc_usable_size(block);
    std::memset(block, 1, size);
  }
  std::free(block);
}

TEST(Malloc, GrowingInSmallStepsSeldomMoves) {
  char* block = nullptr;
  int moves = 0;
  for (std::size_t size = 64 * kib; size < 100 * mib; size += 4 * kib) {
    const std::uintptr_t before = address_of(block);
    moves += address_of(block = resized(block, size)) != before ? 1 : 0;
  }
  EXPECT_LT(moves, 5);
  std::free(block);
}

TEST(Malloc, AHugeBlockGrowsWithoutFillingItsHolesAndShrinksAtOnce) {
  auto* block = static_cast<char*>(std::calloc(100, mib));
  std::memset(block + 10 * mib, 1, 9 * mib);
  block[100 * mib - 1] = 2;
  block = resized(block, 200 * mib);
  EXPECT_LT(bytes_in_heap(), 15 * mib);
  EXPECT_TRUE(holds_only(block + 9 * mib, mib, 0) && holds_only(block + 10 * mib, 9 * mib, 1));
  EXPECT_EQ(block[100 * mib - 1], 2);
  block = resized(block, 11 * mib);
  EXPECT_LT(bytes_in_heap(), 5 * mib);
  EXPECT_TRUE(holds_only(block + 10 * mib, mib, 1));
  std::free(block);
}

TEST(Malloc, FreedMemoryIsGivenBack) {
  std::array<char*, 100> blocks{};
  for (char*& block : blocks) block = filled(mib, 1);
  for (char* block : blocks) std::free(block);
  EXPECT_LE(bytes_in_heap(), 65 * mib);
  EXPECT_EQ(malloc_trim(0), 1);
  EXPECT_LT(bytes_in_heap(), mib);
}

// The heap's own table for such a block is a large block too.
TEST(Malloc, TheHeapsBookkeepingDoesNotEnterIt) {
  void* block = std::malloc(1024 * mib);
  EXPECT_TRUE(is_shared(block));
  std::free(block);
}

TEST(Malloc, TheCLibraryTakesOverWhenTheHeapIsFull) {
  const rlimit limit{3 * mib, 3 * mib};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  char* block = filled(mib, 1);
  EXPECT_TRUE(is_shared(block));
  errno = EDOM;
  block = resized(block, 300 * mib);
  void* zeros = std::calloc(300, mib);
  EXPECT_EQ(errno, EDOM);
  EXPECT_TRUE(!is_shared(block) && holds_only(block, mib, 1));
  EXPECT_TRUE(!is_shared(zeros) && holds_only(zeros, mib, 0));
  std::free(block);
  std::free(zeros);
}

TEST(Malloc, AFileThatTakesTheHeapsDescriptorIsLeftAlone) {
  char* old = filled(mib, 1);
  const int number = heap_descriptor();
  ASSERT_EQ(dup2(memfd_create("the program's", 0), number), number);
  char* fresh = filled(65 * mib, 2);
  EXPECT_TRUE(is_shared(fresh));
  const auto check = [&] {
    EXPECT_TRUE(holds_only(old, mib, 1) && holds_only(fresh, 65 * mib, 2));
    std::memset(old, 3, mib);
    std::free(old);
    std::free(fresh);
    EXPECT_EQ(lseek(number, 0, SEEK_END), 0);
  };
  EXPECT_EQ(status_of_child(check), 0);
  check();
}

TEST(Malloc, NoCallIsACancellationPoint) {
  static std::atomic<bool> finished = false;
  const auto body = [](void*) -> void* {
    pthread_cancel(pthread_self());
    std::free(resized(filled(33 * mib, 1), 100 * mib));
    finished = true;
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, body, nullptr), 0);
  pthread_join(thread, nullptr);
  EXPECT_TRUE(finished);
}

/// Random calls on blocks that pass between threads, each of which is filled with one letter.
class Churn {
 public:
  ~Churn() {
    for (const auto& slot : slots_) std::free(slot.load());
  }

  void run(unsigned seed, int calls) {
    std::minstd_rand random{seed};
    for (int i = 0; i < calls; ++i) {
      const std::size_t size = 1 + random() % (i % 100 == 0 ? 10 * mib : 200 * kib);
      char* block = slots_[random() % slots_.size()].exchange(nullptr);
      const std::size_t held = malloc_usable_size(block);
      const char mark = block != nullptr ? block[0] : '\0';
      EXPECT_TRUE(holds_only(block, held, mark));
      if (const auto choice = random() % 3; choice == 0) {
        EXPECT_TRUE(holds_only(block = resized(block, size), std::min(held, size), mark));
      } else {
        std::free(block);
        block = static_cast<char*>(choice == 1 ? std::calloc(size, 1)
                                               : memalign(16 << random() % 16, size));
        EXPECT_TRUE(choice != 1 || holds_only(block, size, 0));
      }
      std::memset(block, 1 + static_cast<int>(random() % 127), malloc_usable_size(block));
      std::free(slots_[random() % slots_.size()].exchange(block));
    }
  }

 private:
  std::array<std::atomic<char*>, 128> slots_{};
};

TEST(Malloc, ThreadsAllocateWhileOneForks) {
  Churn churn;
  std::array<std::jthread, 3> threads;
  for (unsigned seed = 1; std::jthread & thread : threads) {
    thread = std::jthread{&Churn::run, &churn, seed++, 3000};
  }
  for (unsigned seed = 10; seed < 14; ++seed) {
    EXPECT_EQ(status_of_child([&] { Churn{}.run(seed, 50); }), 0);
  }
}

// The pauses only make the bad order likely: the flush waits for the stream, then the fork for the
// list of streams, and then the stream's holder allocates.
TEST(Malloc, AForkWaitsForStdioWithoutHoldingTheHeap) {
  constexpr std::chrono::milliseconds pause{50};
  FILE* stream = std::fopen("/dev/null", "w");
  ASSERT_NE(stream, nullptr);
  const auto flush_all = [] { std::fflush(nullptr); };
  std::atomic<bool> locked = false;
  alarm(20);
  std::thread holder{[&] {
    flockfile(stream);
    locked = true;
    std::this_thread::sleep_for(3 * pause);
    std::free(std::malloc(64 * kib));
    funlockfile(stream);
  }};
  while (!locked) std::this_thread::yield();
  std::thread flusher{flush_all};
  std::this_thread::sleep_for(pause);
  EXPECT_EQ(status_of_child([&] { std::thread{flush_all}.join(); }), 0);
  holder.join();
  flusher.join();
  std::thread{flush_all}.join();
  std::fclose(stream);
}

// The C library itself leaves the list of streams alone if there is only one thread.
TEST(Malloc, AForkOfOneThreadLeavesStdioUnlocked) {
  const auto flush_on_a_thread = [] {
    alarm(20);
    std::thread{[] { std::fflush(nullptr); }}.join();
  };
  EXPECT_EQ(status_of_child(flush_on_a_thread), 0);
  flush_on_a_thread();
}

TEST(Malloc, AChildAndAGrandchildHaveTheirOwnCopies) {
  char* block = filled(mib, 1);
  char* freed = filled(mib, 1);
  const auto grandchild = [&] {
    EXPECT_TRUE(holds_only(block, mib, 3));
    std::memset(block, 4, mib);
  };
  const auto child = [&] {
    EXPECT_TRUE(holds_only(block, mib, 1) && holds_only(freed, mib, 1));
    std::memset(block, 3, mib);
    EXPECT_EQ(status_of_child(grandchild), 0);
    EXPECT_TRUE(holds_only(block = resized(block, 2 * mib), mib, 3));
  };
  const auto meanwhile = [&] {
    std::memset(block, 2, mib);
    std::free(freed);
    malloc_trim(0);
  };
  EXPECT_EQ(status_of_child(child, meanwhile), 0);
  EXPECT_TRUE(is_shared(block) && holds_only(block, mib, 2));
  std::free(block);
}

TEST(Malloc, AForkCopiesOnlyTouchedPagesAndTheChildGivesThemBack) {
  auto* block = static_cast<char*>(std::calloc(40, mib));
  std::memset(block, 1, mib);
  ASSERT_EQ(mprotect(block, page, PROT_NONE), 0);
  const auto child = [&, start = address_of(block)] {
    EXPECT_LE(resident_pages(block, 40 * mib), 6 * mib / page);
    EXPECT_TRUE(holds_only(block + page, mib - page, 1));
    std::free(block);
    EXPECT_EQ(resident_pages(reinterpret_cast<void*>(start), 40 * mib), 0U);
  };
  EXPECT_EQ(status_of_child(child), 0);
  EXPECT_LT(bytes_in_heap(), 5 * mib);
}

TEST(Malloc, AForkOnAStackInTheHeapSparesTheParent) {
  static int status = 0;
  std::vector<char> stack(mib);
  ucontext_t caller{};
  ucontext_t coroutine{};
  getcontext(&coroutine);
  coroutine.uc_stack = {stack.data(), 0, stack.size()};
  coroutine.uc_link = &caller;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  const auto body = [] { status = status_of_child([] {}); };
  makecontext(&coroutine, body, 0);
  testing::internal::CaptureStderr();
  swapcontext(&caller, &coroutine);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("a stack from malloc"), std::string::npos);
  EXPECT_TRUE(WIFSIGNALED(status));
}

TEST(Ranks, ExchangeBlocksThatOutliveTheJob) {
  const std::vector<char> sent(mib, 1);
  char* received = filled(mib, 0);
  int rank = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int round = 0; round < 2; ++round) {
    MPI_Sendrecv(sent.data(), mib, MPI_CHAR, 1 - rank, 0, received, mib, MPI_CHAR, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_TRUE(holds_only(received, mib, 1));
    std::memset(received, 0, mib);
    EXPECT_EQ(status_of_child([&] { std::memset(received, 2, mib); }), 0);
    EXPECT_TRUE(holds_only(received, mib, 0));
  }
  MPI_Finalize();
  std::free(received);
}

TEST(ClosedHeap, NewBlocksAreNotMistakenForOldOnes) {
  const int number = heap_descriptor();
  const auto exchange = [](int peer, char* sent, char* received) {
    MPI_Sendrecv(sent, mib, MPI_CHAR, peer, 0, received, mib, MPI_CHAR, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  };
  char* old = filled(8 * mib, 1);
  int rank = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  exchange(1 - rank, old, old + mib);

  ASSERT_EQ(dup2(memfd_create("the program's", 0), number), number);
  auto* fresh = static_cast<char*>(std::calloc(65, mib));
  EXPECT_TRUE(is_shared(fresh));
  for (char mark = 2; mark < 6; ++mark) {
    std::memset(fresh, mark, mib);
    exchange(1 - rank, fresh, fresh + mib);
    EXPECT_TRUE(holds_only(fresh + mib, mib, mark));
  }
  MPI_Finalize();
  EXPECT_TRUE(holds_only(old, 8 * mib, 1));
  std::free(old);
  std::free(fresh);
}

}  // namespace
