// What large messages are copied with: staging, the kernel, a history of buffers, and huge pages.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <memory>
#include <random>

#include "lib/base/buffer_history.hpp"
#include "transports/shm/huge_pages.hpp"
#include "transports/shm/kernel_copy.hpp"
#include "transports/shm/staging.hpp"

namespace tagwire::shm {
namespace {

TEST(Staging, CarriesWhatWasClaimedWhereverTheReaderCloses) {
  const auto staging = std::make_unique<Staging>();
  std::mt19937 random{1};
  std::vector<std::byte> source(5 * sizeof staging->data);
  for (std::byte& byte : source) byte = static_cast<std::byte>(random() | 1);
  const auto store = [](std::byte* to, Bytes part) { copy_bytes(to, part.data(), part.size()); };
  std::optional<StagingWriter> late;
  for (std::uint32_t generation = 0; generation < 200; ++generation) {
    const Bytes message = Bytes{source}.subspan(generation, 1 + random() % (source.size() - 200));
    std::vector<std::byte> room(message.size() + 1);
    StagingReader reader{*staging, generation, MutableBytes{room}.first(message.size())};
    StagingWriter writer{*staging, generation, message};
    if (late) {
      ASSERT_FALSE(late->fill(store));
      ASSERT_TRUE(late->done());
    }
    const bool interrupted = generation % 2 == 0;
    for (int turns = interrupted ? random() % 16 : 1000; turns > 0 && !reader.done(); --turns) {
      random() % 2 == 0 ? writer.fill(store) : reader.drain();
    }
    const std::size_t staged = reader.close();
    ASSERT_TRUE(interrupted || staged == message.size());
    ASSERT_TRUE(reader.writer_at_rest());
    late = writer;
    ASSERT_FALSE(writer.fill(store));
    while (reader.drain()) continue;
    ASSERT_TRUE(reader.done() && writer.done());
    ASSERT_EQ(std::memcmp(room.data(), message.data(), staged), 0);
    ASSERT_EQ(room[staged], std::byte{0});
  }
}

TEST(KernelCopy, MovesExactlyItsBytesWithOrWithoutABounce) {
  constexpr std::size_t half = 256 << 10;
  constexpr std::size_t size = 150'001;
  std::vector<std::byte> before(2 * half);
  for (std::size_t i = 0; i < before.size(); ++i) before[i] = static_cast<std::byte>(i % 251);
  const auto address = [](const std::byte* it) { return reinterpret_cast<std::uintptr_t>(it); };
  for (const auto run :
       {&KernelCopy::run_straight, &KernelCopy::run_with_bounce, &KernelCopy::run}) {
    for (const std::size_t skew : {0, 8, 23, 2048}) {
      for (const bool pulling : {true, false}) {
        std::vector<std::byte> memory = before;
        std::vector<std::byte> expected = before;
        std::copy_n(&before[5], size, &expected[half + 5 + skew]);
        std::byte* from = &memory[5];
        std::byte* to = from + half + skew;
        KernelCopy copy{getpid(),
                        pulling ? Direction::pull : Direction::push,
                        {pulling ? to : from, size},
                        address(pulling ? from : to)};
        const bool copied = (copy.*run)();
        if (!copied && errno != EFAULT) GTEST_SKIP() << "cross-memory calls are refused here";
        ASSERT_TRUE(copied);
        ASSERT_EQ(std::memcmp(memory.data(), expected.data(), memory.size()), 0) << skew;
        copy.remote %= 4096;
        ASSERT_FALSE((copy.*run)());
        ASSERT_EQ(errno, EFAULT);
      }
    }
  }
}

TEST(BufferHistory, TellsNewDataFromOldForEachPeer) {
  BufferHistory history;
  std::vector<std::byte> buffer(100'001);
  EXPECT_FALSE(history.note(buffer, 1).unchanged);
  EXPECT_TRUE(history.note(buffer, 1).unchanged);
  std::fill_n(&buffer[40'000], 20'000, std::byte{1});
  EXPECT_FALSE(history.note(buffer, 1).unchanged);
  EXPECT_TRUE(history.note(buffer, 1).unchanged);
  EXPECT_FALSE(history.note(buffer, 2).unchanged);
}

TEST(BufferHistory, ABufferEarnsHugePagesOnceAndASmallOneLater) {
  for (const auto& [size, expected] : {std::pair{4 << 20, 32}, std::pair{64 << 10, 1024}}) {
    BufferHistory history;
    const std::vector<std::byte> buffer(size);
    for (int send = 1; send < 3000; ++send) {
      ASSERT_EQ(history.note(buffer, 1).earns_huge_pages, send == expected);
    }
  }
}

TEST(HugePages, AreMadeOnlyOfMemoryThatIsAllResident) {
  constexpr std::size_t huge = 2 << 20;
  void* mapping =
      mmap(nullptr, 4 * huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  auto* start =
      static_cast<std::byte*>(mapping) + -reinterpret_cast<std::uintptr_t>(mapping) % huge;
  const auto page = static_cast<std::size_t>(getpagesize());
  std::memset(start, 7, 3 * huge);
  // The second has a hole, and the third the zero page.
  std::byte* hole = start + huge + 5 * page;
  std::byte* zeros = start + 2 * huge + 5 * page;
  ASSERT_EQ(madvise(hole, page, MADV_DONTNEED) | madvise(zeros, page, MADV_DONTNEED), 0);
  const std::byte zero = *static_cast<volatile std::byte*>(zeros);
  EXPECT_EQ(zero, std::byte{0});

  EXPECT_EQ(collapse_into_huge_pages({start + huge, 2 * huge}), 0);
  const std::size_t collapsed = collapse_into_huge_pages({start + 100, 3 * huge - 100});
  EXPECT_LE(collapsed, 1);
  EXPECT_EQ(std::count(start, start + huge, std::byte{7}), huge);
  munmap(mapping, 4 * huge);
  if (collapsed == 0) GTEST_SKIP() << "the kernel has made no huge page";
}

}  // namespace
}  // namespace tagwire::shm
