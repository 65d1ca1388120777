// What a job on one node promises beyond correct delivery: bounded memory and CPU, progress, and
// life in containers. Each case needs a fresh job, of two ranks unless it says otherwise.
#include <linux/filter.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <deque>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include "child.hpp"
#include "harness.hpp"
#include "payload.hpp"

namespace tagwire::test {
namespace {

using Clock = std::chrono::steady_clock;

void pass_all_sizes_around_ring() {
  for (const std::size_t size : sizes_up_to(4 * mib)) pass_around_ring(size);
}

std::size_t memory_figure(const char* file, std::string_view label) {
  std::ifstream status{file};
  for (std::string word; status >> word && word != label;) {
  }
  std::size_t kibibytes = 0;
  EXPECT_TRUE(status >> kibibytes);
  return kibibytes * kib;
}

TEST(Budget, AGigabyteSentToABusyReceiverFitsIn128Megabytes) {
  std::array<std::uint64_t, kib / 8> message{};
  if (me() == 1) {
    for (const auto end = Clock::now() + 3s; Clock::now() < end;) {
      ASSERT_FALSE(queue().iprobe(0, Tag{2}));
    }
  }
  for (std::uint64_t i = 0; i < mib; ++i) {
    if (me() == 0) message.back() = i;
    ASSERT_TRUE((me() == 0 ? queue().send(1, Tag{1}, std::span{message})
                           : queue().recv(0, Tag{1}, std::span{message}))
                    .ok());
    ASSERT_EQ(message.back(), i);
  }
  EXPECT_LT(memory_figure("/proc/self/status", "VmHWM:"), 128'000'000);
}

TEST(Budget, TwoSecondsInAReceiveCostUnderATenthOfASecond) {
  barrier();
  if (me() == 0) {
    std::this_thread::sleep_for(2s);
    return notify(1);
  }
  const std::clock_t start = std::clock();
  await(0);
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 10);
}

class Backlog : public testing::TestWithParam<std::size_t> {};

TEST_P(Backlog, TheLastOf200000SendsCanBeReceivedFirst) {
  constexpr std::size_t count = 200'000;
  const std::size_t words = GetParam() / 8;
  std::vector<std::uint64_t> numbers(count + words);
  const auto deadline = Clock::now() + 30s;
  if (me() == 0) {
    std::iota(numbers.begin(), numbers.end(), 0);
    std::vector<Request> sends;
    sends.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      sends.push_back(queue().isend(1, Tag{i}, std::span{&numbers[i], words}));
    }
    EXPECT_OK(queue().wait_all(sends));
  } else {
    for (std::size_t i = count; i-- > 0;) {
      EXPECT_OK(queue().recv(any_source, Tag{i}, std::span{numbers.data(), words}));
      ASSERT_EQ(numbers[words - 1], i + words - 1);
    }
  }
  EXPECT_LT(Clock::now(), deadline);
}

// The second size overruns the default budget for unexpected payload.
INSTANTIATE_TEST_SUITE_P(Job, Backlog, testing::Values(8, 512), testing::PrintToStringParamName());

/// The sender stays out of the library until a signal says that the receive has finished.
void receive_while_the_sender_computes() {
  Payload payload{scaled(16 * mib) + 1, static_cast<std::uint64_t>(me())};
  if (me() == 0) {
    sigset_t finished;
    sigemptyset(&finished);
    sigaddset(&finished, SIGUSR1);
    sigprocmask(SIG_BLOCK, &finished, nullptr);
    Request send = queue().isend(1, static_cast<Tag>(getpid()), payload.data());
    const timespec patience{20, 0};
    EXPECT_EQ(sigtimedwait(&finished, nullptr, &patience), SIGUSR1);
    EXPECT_OK(queue().wait(send));
  } else {
    const Status status = queue().recv(0, any_tag(), payload.room());
    ASSERT_TRUE(status.ok() && payload.holds(0));
    kill(static_cast<pid_t>(status.tag), SIGUSR1);
  }
}

TEST(Job, ALargeReceiveFinishesWhileItsSenderComputes) {
  if (!cross_memory_calls_work()) GTEST_SKIP() << "cross-memory calls are refused here";
  receive_while_the_sender_computes();  // The first message between these ranks.
  barrier();
  receive_while_the_sender_computes();
}

TEST(Job, GoesOnAfterAFork) {
  for (int round = 0; round < 3; ++round) {
    Payload out{4 * mib, 1};
    Payload in{4 * mib};
    std::array requests{queue().isend(next(), Tag{1}, out.data()),
                        queue().irecv(previous(), Tag{1}, in.room())};
    Child{[&] {
      requests = {};
      leave_job();
    }}.expect_success();
    const Child lingering{pause};
    EXPECT_OK(queue().wait_all(requests));
    EXPECT_TRUE(in.holds(1));
    pass_around_ring(100);
  }
}

TEST(Job, CanBeJoinedByAForkedChild) {
  Child{[] {
    pass_all_sizes_around_ring();
    leave_job();
  }}.expect_success();
}

void refuse_system_call(std::uint32_t number, int error) {
  std::array<sock_filter, 4> code{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{code.size(), code.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

struct Block {
  explicit Block(std::size_t size) : bytes(static_cast<char*>(allocate(size)), size) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { deallocate(bytes.data()); }

  static char at(std::size_t index, int seed) { return static_cast<char>(index % 251 + seed); }
  void fill(int seed) const {
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = at(i, seed);
  }
  [[nodiscard]] bool holds(int seed) const {
    std::size_t i = 0;
    return std::ranges::all_of(bytes, [&](char byte) { return byte == at(i++, seed); });
  }

  std::span<char> bytes;
};

TEST(Job, AllocatedBlocksStayApartAndAChildCannotFreeThem) {
  std::array<std::optional<Block>, 8> blocks;
  std::minstd_rand random{1};  // NOLINT(bugprone-random-generator-seed): to be repeatable.
  for (int round = 0; round < 200; ++round) {
    const int slot = static_cast<int>(random() % blocks.size());
    EXPECT_TRUE(!blocks[slot] || blocks[slot]->holds(slot));
    blocks[slot].emplace(random() % (300 * kib)).fill(slot);
    if (round % 50 != 49) continue;
    Child{[&] {
      for (auto& block : blocks) block.emplace(200 * kib).fill(77);
    }}.expect_success();
  }
  EXPECT_EQ(allocate(100, 48), nullptr);
}

// Registering among threads would hold a call up for milliseconds.
TEST(Job, RegistersForMembarrierBeforeItHasThreads) {
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0) < 0) GTEST_SKIP() << "no membarrier";
  Job job = Job::join();
  EXPECT_EQ(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0), 0);
}

// With the fence refused, no lock ever has a favourite.
TEST(Job, ThreadsDriveQueuesOfTheirOwnEvenWhereMembarrierIsRefused) {
  refuse_system_call(SYS_membarrier, EPERM);
  Job job = Job::join({.queues = 2});
  ASSERT_EQ(job.queue_count(), 2);
  EXPECT_THROW((void)job.queue(2), Error);
  const auto drive = [&](int index) {
    for (int round = 0; round < 3000; ++round) {
      Queue& own = job.queue(round < 2900 ? index : 1 - index);
      int got = -1;
      EXPECT_OK(own.send(1 - job.rank(), Tag{std::uint64_t(index)}, {&round, sizeof round}));
      EXPECT_OK(own.recv(1 - job.rank(), Tag{std::uint64_t(index)}, {&got, sizeof got}));
      ASSERT_EQ(got, round);
    }
  };
  const std::jthread other{drive, 1};
  drive(0);
}

class Seccomp : public testing::TestWithParam<std::string> {
 protected:
  static void refuse(int error) {
    if (GetParam() != "writev") refuse_system_call(SYS_process_vm_readv, error);
    if (GetParam() != "readv") refuse_system_call(SYS_process_vm_writev, error);
  }
};

TEST_P(Seccomp, RefusedFromTheStart) {
  refuse(EPERM);
  pass_all_sizes_around_ring();
}

TEST_P(Seccomp, RefusedMidwayOnOneRankAndThenOnBoth) {
  pass_around_ring(8 * mib);
  for (const Rank rank : {0, 1}) {
    if (me() == rank) refuse(rank == 0 ? EPERM : ENOSYS);
    for (const std::size_t size : {16 * mib, large, 16 * mib + 1}) pass_around_ring(size);
  }
}

TEST_P(Seccomp, ARegionInAProgramsOwnMemoryIsReachedAllTheSame) {
  refuse(EPERM);
  Payload out{large, static_cast<std::uint64_t>(me())};
  Payload memory{large, 8};
  Payload back{large, 9};
  const Region region{queue(), memory.room().base, large};
  const RegionKey own = region.key();
  RegionKey key(own.size());
  EXPECT_OK(queue().send(previous(), Tag{}, std::span{own}));
  EXPECT_OK(queue().recv(next(), Tag{}, std::span{key}));
  RemoteRegion remote{queue(), key};
  EXPECT_TRUE(remote.put(0, out.data().base, large) == Errc::ok && remote.flush().ok());
  EXPECT_TRUE(remote.get(0, back.room().base, large) == Errc::ok && remote.flush().ok());
  barrier();
  EXPECT_TRUE(memory.holds(previous()) && back.holds(me()));
  EXPECT_GT(counter("rma_messages"), 0U);
}

TEST_P(Seccomp, AllocatedMemoryIsCopiedThroughAMapping) {
  refuse(EPERM);
  const Rank sender = previous();
  for (const std::size_t size : {large, 9 * mib + 1, 100 * kib, 40 * mib}) {
    const Block out{size + 1};
    const Block in{size + 7};
    out.fill(me());
    in.fill(9);
    std::array requests{queue().isend(next(), Tag{1}, {&out.bytes[1], size}),
                        queue().irecv(previous(), Tag{1}, {&in.bytes[3], size})};
    EXPECT_OK(queue().wait_all(requests));
    for (std::size_t i = 0; i < size + 7; ++i) {
      const bool received = i >= 3 && i < size + 3;
      const char expected = received ? Block::at(i - 2, sender) : Block::at(i, 9);
      if (in.bytes[i] != expected) FAIL() << "byte " << i << " of " << size << " is wrong";
    }
  }
  // In an exchange, the peer may make both copies. New data that goes one way starts out direct.
  const Block out{200 * kib};
  out.fill(50 + me());
  const auto send = [&] {
    EXPECT_OK(queue().send(next(), Tag{2}, {out.bytes.data(), out.bytes.size()}));
  };
  if (me() == 0) send();
  const auto copies = counter("shm_mapped_copies");
  const Block in{200 * kib};
  EXPECT_OK(queue().recv(sender, Tag{2}, {in.bytes.data(), in.bytes.size()}));
  EXPECT_TRUE(in.holds(50 + sender));
  EXPECT_GT(counter("shm_mapped_copies"), copies);
  if (me() != 0) send();
  EXPECT_EQ(counter("tid_sessions"), 0);
}

INSTANTIATE_TEST_SUITE_P(Job, Seccomp, testing::Values("readv", "writev", "both"),
                         [](const auto& named) { return named.param; });

// Run with many ranks.
TEST(Crowd, EveryRankTalksToEveryOther) {
  for (const std::size_t size : {8UL, 3000UL, 100'001UL, 8UL}) {
    Payload out{size, size + me()};
    std::deque<Payload> ins;
    std::vector<Request> requests;
    for (Rank peer = 0; peer < ranks(); ++peer) {
      requests.push_back(queue().isend(peer, Tag{size}, out.data()));
      requests.push_back(queue().irecv(peer, Tag{size}, ins.emplace_back(size).room()));
    }
    EXPECT_OK(queue().wait_all(requests));
    for (Rank peer = 0; peer < ranks(); ++peer) EXPECT_TRUE(ins[peer].holds(size + peer));
  }
}

// Run with 64 ranks or more. Shared pages are split between those who map them.
TEST(FullNode, AnAllToAllTakesLittleMemoryAndFewPageTablesAndDescriptors) {
  const auto page_tables = [] { return memory_figure("/proc/self/status", "VmPTE:"); };
  const auto memory = [&] {
    return memory_figure("/proc/self/smaps_rollup", "Pss_Anon:") +
           memory_figure("/proc/self/smaps_rollup", "Pss_Shmem:") + page_tables();
  };
  const std::size_t before = memory();
  const std::size_t page_tables_before = page_tables();
  for (int distance = 1; distance < ranks(); ++distance) {
    const Rank from = (me() + ranks() - distance) % ranks();
    Payload out{kib, static_cast<std::uint64_t>(me())};
    Payload in{kib};
    std::array requests{queue().isend((me() + distance) % ranks(), Tag{1}, out.data()),
                        queue().irecv(from, Tag{1}, in.room())};
    EXPECT_OK(queue().wait_all(requests));
    EXPECT_TRUE(in.holds(from));
  }
  barrier();
  if (me() == 1) std::printf("%zu KiB\n", (memory() - before) / kib);
  EXPECT_LT(memory() - before, 4 * mib);
  EXPECT_LT(page_tables() - page_tables_before, ranks() * getpagesize() / 2);
  EXPECT_LT(std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}), 40);
  barrier();
}

// Run with three ranks or more, whose segments are then in one file.
TEST(Outsider, ReachesRanksThatShareAFile) {
  Queue outsider;
  const Address own = queue().address();
  Address theirs(own.size());
  EXPECT_OK(queue().send(previous(), Tag{}, std::span{own}));
  EXPECT_OK(queue().recv(next(), Tag{}, std::span{theirs}));
  const Rank peer = outsider.connect(theirs);
  for (std::size_t round = 0; round < 50; ++round) {
    const std::size_t size = round < 45 ? 100 : large;
    Payload out{size, round};
    Payload in{size};
    const std::array requests{outsider.isend(peer, Tag{1}, out.data()),
                              queue().irecv(any_source, Tag{1}, in.room())};
    while (!requests[0].done() || !requests[1].done()) outsider.progress(), queue().progress();
    EXPECT_EQ(requests[1].status().source, ranks());
    EXPECT_TRUE(in.holds(round));
  }
  EXPECT_EQ(counter("shm_rings", outsider), 1);
  barrier();
}

TEST(Protocols, CountersShowWhichOneCarriedAMessage) {
  const char* setting = std::getenv("TAGWIRE_RENDEZVOUS");
  const bool by_session = setting != nullptr && std::string_view{setting} == "tid";
  if (!by_session && !cross_memory_calls_work()) GTEST_SKIP() << "cross-memory calls are refused";
  barrier();
  const auto growth = [](std::string_view name, std::size_t size) {
    const std::uint64_t before = counter(name);
    pass_around_ring(size);
    return counter(name) - before;
  };
  EXPECT_EQ(growth("injected", 8), 1);
  EXPECT_EQ(growth("rendezvous_sends", 2000), 0);
  EXPECT_EQ(growth("rendezvous_sends", large), 1);
  EXPECT_EQ(growth("eager_sends", large), 0);
  EXPECT_EQ(growth("tid_sessions", large) > 0, by_session);
  EXPECT_EQ(growth("reads", large) > 0, !by_session);
  EXPECT_TRUE(setting == nullptr || counter("shm_staged_reads") + counter("shm_takeovers") == 0);
}

TEST(Huge, MoreThanFourGibibytesArriveIntact) {
  constexpr std::size_t size = 4'400'000'001;
  Payload payload{size, static_cast<std::uint64_t>(me())};
  if (me() == 0) {
    EXPECT_OK(queue().send(1, Tag{1}, payload.data()));
  } else {
    const Status status = queue().recv(0, Tag{1}, payload.room());
    EXPECT_OK(status);
    EXPECT_EQ(status.length, size);
    EXPECT_TRUE(payload.holds(0));
  }
}

}  // namespace
}  // namespace tagwire::test
