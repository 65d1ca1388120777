// Regions that are reached by RDMA.
#include <algorithm>
#include <array>
#include <numeric>

#include "scenario.hpp"
#include "tagwire/region.hpp"

namespace tagwire::test {
namespace {

/// The far end owns the memory. No thread serves it, so only RDMA works between its calls.
class Rdma : public testing::Test {
 protected:
  // The first access fetches the adapter's key.
  void SetUp() override {
    ASSERT_EQ(remote.put(0, data.data(), 1), Errc::ok);
    ASSERT_TRUE(succeeded(*ends.near, flush_with_both()));
    ASSERT_EQ(count_of(*ends.near, "rma_transfers"), 1U);
    std::iota(data.begin(), data.end(), 0);
  }

  Status flush_with_both() {
    const Request flush = remote.iflush();
    ends.run_until([&] { return flush.done(); });
    return flush.status();
  }

  /// Puts or gets all of `data`, in parts of these sizes in turn. Returns how many those were.
  std::uint64_t start_all(std::span<const std::size_t> sizes, bool puts) {
    auto* bytes = reinterpret_cast<std::byte*>(data.data());
    std::uint64_t parts = 0;
    for (std::size_t at = 0, length = 0; at < size; at += length) {
      length = std::min(sizes[parts++ % sizes.size()], size - at);
      EXPECT_EQ(puts ? remote.put(at, bytes + at, length) : remote.get(at, bytes + at, length),
                Errc::ok);
    }
    return parts;
  }

  void expect_both_ways(std::span<const std::size_t> sizes) {
    const std::uint64_t before = count_of(*ends.near, "rma_transfers");
    std::uint64_t parts = start_all(sizes, true);
    EXPECT_TRUE(succeeded(*ends.near, remote.flush()));
    EXPECT_TRUE(memory == data);
    std::ranges::fill(data, 0);
    parts += start_all(sizes, false);
    EXPECT_TRUE(succeeded(*ends.near, remote.flush()));
    EXPECT_TRUE(memory == data);
    EXPECT_EQ(count_of(*ends.near, "rma_transfers") - before, parts);
  }

  static constexpr std::size_t size = 512 * kib;
  std::vector<std::uint32_t> memory = std::vector<std::uint32_t>(size / 4);
  std::vector<std::uint32_t> data = memory;
  BothEnds ends;
  Region region{*ends.far, memory.data(), size, Region::Progress::in_calls};
  RemoteRegion remote{*ends.near, region.key()};
};

TEST_F(Rdma, ManySmallTransfersRegisterNothing) {
  expect_both_ways(std::array<std::size_t, 24>{1, 8, 8, 3, 8, 64, 8, 8, 256, 8, 257, 8,
                                               8, 1, 8, 2, 8, 40, 8, 8, 100, 8, 8,   4097});
  EXPECT_EQ(count_of(*ends.near, "registrations"), 0U);
  EXPECT_EQ(count_of(*ends.far, "registrations"), 1U);
}

TEST_F(Rdma, TransfersOfAnySizeMixWithARendezvous) {
  Payload out{large, 1};
  Payload in{large};
  const Request send = ends.far->isend(BothEnds::other, Tag{}, out.data());
  ends.run_until([&] { return ends.near->iprobe(BothEnds::other, Tag{}).has_value(); });
  const Request receive = ends.near->irecv(BothEnds::other, Tag{}, in.room());
  expect_both_ways(std::array<std::size_t, 6>{16 * kib, 8, 16 * kib + 1, 4096, 150'001, 9000});
  ends.run_until([&] { return send.done() && receive.done(); });
  EXPECT_TRUE(in.holds(1));
}

TEST_F(Rdma, PutsArriveBeforeTheirQueueHasClosed) {
  start_all(std::array<std::size_t, 2>{1000, 3000}, true);
  remote = {};
  ends.near.reset();
  EXPECT_TRUE(memory == data);
}

TEST_F(Rdma, AStaleKeyWritesNothing) {
  region = {};
  const std::uint64_t messages = count_of(*ends.near, "rma_messages");
  ASSERT_EQ(remote.put(0, data.data(), 64), Errc::ok);
  EXPECT_EQ(flush_with_both().error, Errc::peer_failed);
  EXPECT_EQ(count_of(*ends.near, "rma_messages"), messages) << "it did not go by RDMA";
  EXPECT_EQ(std::ranges::count(memory, 0U), std::ssize(memory));
}

}  // namespace
}  // namespace tagwire::test
