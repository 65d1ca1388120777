// The shared-memory lane, and the inbox's recovery from a writer's death.
#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <deque>
#include <memory>
#include <random>

#include "transports/shm/heap_view.hpp"
#include "transports/shm/ring_review.hpp"
#include "transports/shm/segment_file.hpp"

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
  const SegmentFile file{2, {}};
  const auto segment = map_segment(file.descriptor(), file.own());
  const auto rings = map_rings(file.descriptor(), file.own());
  for (Lane* lane : {&segment->inbox, &rings.items().back()}) {
    int policy = -1;
    if (syscall(SYS_get_mempolicy, &policy, nullptr, 0, lane, MPOL_F_ADDR) != 0) {
      GTEST_SKIP() << "the kernel refuses NUMA calls";
    }
    EXPECT_EQ(policy, MPOL_PREFERRED);
  }
}

TEST(SegmentFile, IsSharedByOneQueueOfEachRankOfAJob) {
  const std::uint64_t job = random_word();
  const SegmentFile first{2, {job, 0, 3}};
  const SegmentFile second{0, {job, 0, 3}};
  const SegmentFile other_queue{2, {job, 1, 3}};
  const SegmentFile other_job{2, {job + 1, 0, 3}};
  const SegmentFile third{5, {job, 0, 3}};
  const SegmentFile one_too_many{2, {job, 0, 3}};
  for (const SegmentFile* apart : {&other_queue, &other_job, &one_too_many}) {
    EXPECT_EQ(first.find(apart->own()), nullptr);
    EXPECT_NE(apart->find(apart->own()), nullptr);
  }
  const std::array sharers{&first, &second, &third};
  for (std::uint32_t number = 1; const SegmentFile* file : sharers) {
    file->find(file->own())->last_ticket = number;
    std::ranges::fill(std::as_writable_bytes(map_stagings(file->descriptor(), file->own()).items()),
                      std::byte(number));
    std::ranges::fill(std::as_writable_bytes(map_rings(file->descriptor(), file->own()).items()),
                      std::byte(number++));
  }
  for (std::uint32_t number = 1; const SegmentFile* file : sharers) {
    ASSERT_NE(second.find(file->own()), nullptr);
    EXPECT_EQ(second.find(file->own())->last_ticket, number);
    const auto stagings = map_stagings(second.descriptor(), file->own());
    const auto rings = map_rings(second.descriptor(), file->own());
    for (const Bytes part : {std::as_bytes(stagings.items()), std::as_bytes(rings.items())}) {
      EXPECT_TRUE(part.empty() ||
                  (part.front() == std::byte(number) && part.back() == part.front()));
    }
    ++number;
  }
}

TEST(SegmentFile, IsAQueuesOwnIfTheSharedOneWouldPassTheLimitOnFiles) {
  const std::uint64_t job = random_word();
  const SegmentFile first{1, {job, 0, 100}};
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{4 << 20, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const SegmentFile second{1, {job, 0, 100}};
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(first.find(second.own()), nullptr);
  EXPECT_NE(second.find(second.own()), nullptr);
}

TEST(SegmentFile, RefusesPartsBeyondItsEndAndADescriptorThatWasReplaced) {
  const SegmentFile file{1, {}};
  SegmentAddress wrong = file.own();
  wrong.slot = wrong.rings = 50;
  EXPECT_EQ(file.find(wrong), nullptr);
  EXPECT_THROW(map_segment(file.descriptor(), wrong), Error);
  EXPECT_THROW(map_rings(file.descriptor(), wrong), Error);
  ASSERT_GE(dup2(create_memfd(1).get(), file.descriptor().get()), 0);
  EXPECT_THROW((void)file.descriptor(), Error);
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
  const SegmentFile file{0, {}};
  Segment* segment = file.find(file.own());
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
