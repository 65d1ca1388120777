// The shared-memory lane, and the inbox's recovery from a writer's death.
#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <deque>
#include <memory>
#include <random>

#include "transports/shm/heap_view.hpp"
#include "transports/shm/ring_review.hpp"
#include "transports/shm/segment.hpp"

namespace tagwire::shm {
namespace {

TEST(Lane, PayloadThatLooksLikeAMarkIsNeverTakenForOne) {
  const auto lane = std::make_unique<Lane>();
  LaneWriter writer{};
  LaneReader reader{*lane};
  std::deque<std::size_t> sizes;
  std::mt19937 random{1};
  while (writer.tail < 300 * lane_capacity) {
    const bool only_small = writer.tail / lane_capacity % 7 > 3;
    const std::size_t size = random() % (only_small || random() % 2 ? 57 : max_body + 1);
    if (std::byte* body = writer.claim(*lane, size)) {
      std::memset(body, Mark::lap_of(writer.tail + lane_capacity), size);
      writer.publish(*lane, EntryType::message, size, 5);
      sizes.push_back(size);
      if (random() % 64 != 0) continue;
    } else {
      ASSERT_FALSE(sizes.empty()) << "an empty lane refused an entry";
    }
    for (; !sizes.empty(); sizes.pop_front()) {
      const auto mark = reader.peek();
      ASSERT_TRUE(mark && mark->size() == sizes.front() && mark->ticket() == 5);
      ASSERT_FALSE(reader.advance(*mark));
    }
    ASSERT_FALSE(reader.peek()) << "at " << writer.tail;
  }
}

TEST(Lane, AWaitingWriterIsWokenOnce) {
  const auto lane = std::make_unique<Lane>();
  LaneWriter writer{};
  while (writer.claim(*lane, 1000) != nullptr) writer.publish(*lane, EntryType::message, 1000, 0);
  lane->writer_waits = true;
  LaneReader reader{*lane};
  int wakes = 0;
  while (const auto mark = reader.peek()) wakes += reader.advance(*mark) ? 1 : 0;
  EXPECT_EQ(wakes, 1);
  EXPECT_NE(writer.claim(*lane, max_body), nullptr);
}

TEST(Lane, TheNextWriterAndReaderGoOnFromTheLast) {
  const auto lane = std::make_unique<Lane>();
  std::mt19937 random{2};
  for (std::uint32_t ticket = 1; ticket < 400; ++ticket) {
    LaneWriter writer = LaneWriter::continuing(*lane);
    LaneReader reader{*lane};
    for (std::uint32_t left = random() % 200; left > 0; --left) {
      ASSERT_FALSE(reader.peek());
      const std::size_t size = ticket % 2 == 0 ? 8 : random() % max_body;
      std::memset(writer.claim(*lane, size), Mark::lap_of(writer.tail + lane_capacity), size);
      writer.publish(*lane, EntryType::message, size, ticket);
      const auto mark = reader.peek();
      ASSERT_TRUE(mark && mark->size() == size && mark->ticket() == ticket);
      ASSERT_FALSE(reader.advance(*mark));
    }
    reader.release();
  }
}

TEST(RingReview, RecallsTheQuietestRingsForMuchBusierSenders) {
  using Rings = std::vector<std::size_t>;
  EXPECT_EQ(rings_to_recall({900, 0, 5000, 10}, {4000, 100}), (Rings{1, 3}));
  EXPECT_EQ(rings_to_recall({900, 0, 5000, 10}, {4000, 30}), Rings{1});
  EXPECT_EQ(rings_to_recall({1000, 1000}, {4000, 3000, 2000}), Rings{});
  EXPECT_EQ(rings_to_recall({}, {4000}), Rings{});
}

TEST(Segment, PrefersItsOwnersNumaNodeWhoeverMapsIt) {
  const Mapping segment{create_segment(1, 2)};
  int policy = -1;
  if (syscall(SYS_get_mempolicy, &policy, nullptr, 0, &segment.rings().back(), MPOL_F_ADDR) != 0) {
    GTEST_SKIP() << "the kernel refuses NUMA calls";
  }
  EXPECT_EQ(policy, MPOL_PREFERRED);
}

TEST(HeapView, EndsWhereThePeersFileDoes) {
  if (madvise(nullptr, 0, MADV_POPULATE_READ) != 0) GTEST_SKIP() << "the kernel is too old to tell";
  constexpr std::size_t size = 3 << 16;
  const Fd file = create_memfd(1);
  ASSERT_TRUE(grow_file(file, size));
  HeapView view;
  view.open(file);
  EXPECT_NE(view.reach(1, size), nullptr);
  EXPECT_EQ(view.reach(2, size), nullptr);
  EXPECT_EQ(view.reach(1, std::size_t{1} << 30), nullptr);
  ASSERT_TRUE(grow_file(file, 2 * size));
  EXPECT_NE(view.reach(2, size), nullptr);
}

class DeadWriter : public testing::TestWithParam<bool> {};

TEST_P(DeadWriter, LeavesTheInboxUsable) {
  const bool published = GetParam();
  const Mapping segment{create_segment(1, 0)};
  LaneWriter& writer = segment->inbox_writer;
  const pid_t child = fork();
  if (child == 0) {
    if (!segment->lock_inbox()) _exit(1);
    std::memset(writer.claim(segment->inbox, 500), Mark::lap_of(0), 500);
    if (published) LaneWriter{writer}.publish(segment->inbox, EntryType::message, 500, 1);
    _exit(0);
  }
  waitpid(child, nullptr, 0);

  ASSERT_TRUE(segment->lock_inbox());
  ASSERT_NE(writer.claim(segment->inbox, 8), nullptr);
  writer.publish(segment->inbox, EntryType::message, 8, 2);
  segment->unlock_inbox();

  std::vector<std::uint32_t> tickets;
  for (LaneReader reader{segment->inbox}; const auto mark = reader.peek();) {
    tickets.push_back(mark->ticket());
    std::ignore = reader.advance(*mark);
  }
  EXPECT_EQ(tickets, (published ? std::vector{1U, 2U} : std::vector{2U}));
}

INSTANTIATE_TEST_SUITE_P(BeforeAndAfterPublishing, DeadWriter, testing::Bool());

}  // namespace
}  // namespace tagwire::shm
