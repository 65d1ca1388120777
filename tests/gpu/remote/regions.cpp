// Remote memory with a GPU at either end, and GPU memory that is registered with an adapter.
#include <unistd.h>

#include <cstddef>
#include <deque>
#include <optional>

#include "tests/gpu/gpu_buffer.hpp"
#include "tests/queue/harness.hpp"
#include "tests/queue/region_program.hpp"

namespace tagwire::test {
namespace {

using Data = std::vector<std::byte>;

/// Memory of either kind.
class Block {
 public:
  Block(bool on_gpu, const Data& contents) : host_(contents) {
    if (on_gpu) gpu_.emplace(contents.size());
    if (on_gpu && !contents.empty()) gpu_->upload(contents.data(), contents.size());
  }
  /// Null if it is empty.
  std::byte* data() { return host_.empty() ? nullptr : gpu_ ? gpu_->data() : host_.data(); }
  [[nodiscard]] Data contents() const { return gpu_ && !host_.empty() ? gpu_->contents() : host_; }

 private:
  Data host_;
  std::optional<GpuBuffer> gpu_;
};

enum class Where : std::uint8_t { host, gpu, attached };

/// A region of each rank's, opened by the rank before it and by its owner. A dynamic one has two
/// ranges on the GPU, whose border is in an element.
struct Ring {
  Ring(Where where, const Data& contents) : block(where != Where::host, contents) {
    const std::size_t size = contents.size();
    if (where == Where::attached) {
      region = Region::dynamic(queue());
      const std::size_t cut = size / 4 + 1;
      EXPECT_TRUE(region.attach(block.data(), cut) &&
                  region.attach(block.data() + cut, size - cut));
      own_start = reinterpret_cast<std::uintptr_t>(block.data());
    } else {
      region = Region{queue(), block.data(), size};
    }
    const RegionKey key = region.key();
    RegionKey theirs(key.size());
    Request send = queue().isend(previous(), Tag{own_start}, std::span{key});
    const Status status = queue().recv(next(), any_tag(), std::span{theirs});
    EXPECT_TRUE(status.ok() && queue().wait(send).ok());
    start = static_cast<std::uint64_t>(status.tag);
    remote = RemoteRegion{queue(), theirs};
    own = RemoteRegion{queue(), key};
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() { barrier(); }

  Block block;
  Region region;
  RemoteRegion remote;
  RemoteRegion own;
  std::uint64_t start = 0;
  std::uint64_t own_start = 0;
};

Data pattern(std::size_t size, std::size_t seed) {
  Data data(size);
  for (std::size_t i = 0; i < size; ++i) data[i] = std::byte(i % 251 + seed);
  return data;
}

Errc start_step(RemoteRegion& region, std::uint64_t start, const RegionStep& step, std::byte* data,
                std::byte* result) {
  const std::uint64_t offset = start + step.offset;
  switch (step.kind) {
    case RegionStep::Kind::put: return region.put(offset, data, step.size);
    case RegionStep::Kind::get: return region.get(offset, result, step.size);
    case RegionStep::Kind::accumulate:
      return region.accumulate(offset, step.op, Element::uint32, data, step.size / 4, result);
    default: return region.compare_swap(offset, data, data + step.size, step.size, result);
  }
}

/// Each buffer is on the GPU three times in four. Returns what the region should then hold.
Data run_program(RemoteRegion& region, std::uint64_t start, std::size_t cell_size) {
  RegionProgram program{cell_size, cell_size};
  std::minstd_rand random{static_cast<unsigned>(me() + 1)};
  for (int epoch = 0; epoch < (cell_size < kib ? 8 : 3); ++epoch) {
    const std::vector<RegionStep> steps = program.next_epoch();
    std::deque<Block> operands;
    std::deque<Block> results;
    for (const RegionStep& step : steps) {
      std::byte* data = operands.emplace_back(random() % 4 != 0, step.data).data();
      std::byte* result = results.emplace_back(random() % 4 != 0, step.result).data();
      EXPECT_EQ(start_step(region, start, step, data, result), Errc::ok);
    }
    EXPECT_OK(region.flush_local());
    for (std::size_t i = 0; i < steps.size(); ++i)
      EXPECT_TRUE(results[i].contents() == steps[i].expected) << epoch << " " << i;
    operands.clear();
    EXPECT_OK(region.flush());
  }
  return program.model;
}

using GpuRegions = JobTest;

TEST_F(GpuRegions, RandomProgramsAgreeWithASequentialModel) {
  for (const Where where : {Where::host, Where::gpu, Where::attached}) {
    for (const std::size_t cell_size : {std::size_t{64}, scaled(160 * kib)}) {
      const std::size_t half = RegionProgram::cells * cell_size;
      Ring ring{where, Data(2 * half)};
      EXPECT_EQ(ring.own.mapped() != nullptr, where == Where::host);
      Data expected = run_program(ring.remote, ring.start, cell_size);
      const Data second = run_program(ring.own, ring.own_start + half, cell_size);
      expected.insert(expected.end(), second.begin(), second.end());
      barrier();
      EXPECT_TRUE(ring.block.contents() == expected);
    }
  }
}

/// Puts and gets more than a responder stages at once, at an odd offset.
void copy_there_and_back(Ring& ring, std::size_t seed) {
  const Data sent = pattern(large, seed);
  Block source{true, sent};
  Block room{true, Data(large)};
  EXPECT_EQ(ring.remote.put(ring.start + 5, source.data(), large), Errc::ok);
  EXPECT_OK(ring.remote.flush());
  EXPECT_EQ(ring.remote.get(ring.start + 5, room.data(), large), Errc::ok);
  EXPECT_OK(ring.remote.flush());
  EXPECT_TRUE(room.contents() == sent);
  barrier();
  Data expected(large + 10);
  std::ranges::copy(sent, expected.begin() + 5);
  EXPECT_TRUE(ring.block.contents() == expected);
  barrier();
}

/// TW_WAY says how long copies between GPUs are expected to go: "ipc", "dma-buf" or "staged".
bool goes_by(std::string_view way) {
  const char* expected = std::getenv("TW_WAY");
  return expected != nullptr && way == expected;
}

// The second round's blocks have the addresses of the first's.
TEST_F(GpuRegions, LongCopiesTakeTheDirectWay) {
  for (std::size_t round = 0; round < 2; ++round) {
    Ring ring{Where::gpu, Data(large + 10)};
    const std::uint64_t copies = counter("gpu_ipc_copies");
    const std::uint64_t transfers = counter("rma_transfers");
    copy_there_and_back(ring, round);
    EXPECT_EQ(counter("gpu_ipc_copies") - copies, goes_by("ipc") ? 2U : 0U);
    EXPECT_EQ(counter("rma_transfers") - transfers, goes_by("dma-buf") ? 2U : 0U);
  }
}

TEST_F(GpuRegions, ADynamicRegionMayHaveBothKinds) {
  Ring ring{Where::attached, Data(large + 10)};
  copy_there_and_back(ring, 1);
  std::int64_t word = 1;
  const auto address = reinterpret_cast<std::uintptr_t>(&word);
  ASSERT_TRUE(ring.region.attach(&word, sizeof word));
  const std::int64_t two = 2;
  EXPECT_EQ(ring.own.accumulate(address, AtomicOp::sum, Element::int64, &two, 1), Errc::ok);
  EXPECT_OK(ring.own.flush());
  EXPECT_EQ(word, 3);
  Block room{true, pattern(9, 0)};
  EXPECT_EQ(ring.own.get(address, room.data(), 9), Errc::ok);
  EXPECT_EQ(ring.own.flush().error, Errc::out_of_range);
  EXPECT_TRUE(room.contents() == pattern(9, 0));
}

/// Pairs of a short and an int.
Data pairs(short value, int index, std::byte padding) {
  Data all(8 * 3000, padding);
  for (std::size_t at = 0; at < all.size(); at += 8) {
    std::memcpy(&all[at], &value, sizeof value);
    std::memcpy(&all[at + 4], &index, sizeof index);
  }
  return all;
}

TEST_F(GpuRegions, PaddingIsNeverWritten) {
  for (const Where where : {Where::host, Where::gpu, Where::attached}) {
    Ring ring{where, pairs(1, 10, std::byte{0xa})};
    Block operands{true, pairs(2, 20, std::byte{0xb})};
    EXPECT_EQ(ring.remote.accumulate(ring.start, AtomicOp::max_location, Element::short_int,
                                     operands.data(), 3000, operands.data()),
              Errc::ok);
    EXPECT_OK(ring.remote.flush());
    EXPECT_TRUE(operands.contents() == pairs(1, 10, std::byte{0xb}));
    barrier();
    EXPECT_TRUE(ring.block.contents() == pairs(2, 20, std::byte{0xa}));
  }
}

TEST_F(GpuRegions, AComputingOwnerIsServed) {
  Ring ring{Where::gpu, Data(1)};
  if (me() == 1) {
    for (int naps = 0; naps < 20000 && ring.block.contents() == Data(1); ++naps) usleep(1000);
    EXPECT_TRUE(ring.block.contents() == pattern(1, 7));
  } else if (me() == 0) {
    const std::uint8_t seven = 7;
    EXPECT_EQ(ring.remote.accumulate(0, AtomicOp::sum, Element::uint8, &seven, 1), Errc::ok);
    EXPECT_OK(ring.remote.flush());
  }
}

/// Rank 0 does a step while one copy fails on `failing`, and then again.
void fail_once(Ring& ring, RemoteRegion& region, Rank failing, const RegionStep& step) {
  Block data{failing == 0, Data(2 * step.size)};
  Block result{failing == 0, Data(step.size)};
  const auto attempt = [&] {
    const Errc error = start_step(region, ring.start, step, data.data(), result.data());
    return error != Errc::ok ? Status{error} : region.flush();
  };
  if (me() == failing) model_fail()("copy", 0, 1, cuda::launch_failed);
  barrier();
  if (me() == 0) {
    const Status status = attempt();
    EXPECT_EQ(status.error, Errc::gpu) << failing << " " << static_cast<int>(step.kind);
    if (status.sent_length != 0) {
      const std::string text = queue().explain(status);
      EXPECT_NE(text.find("CUDA_ERROR_LAUNCH_FAILED"), std::string::npos) << text;
      EXPECT_NE(text.find(failing == 0 ? "this rank" : "rank 1"), std::string::npos) << text;
    } else {
      EXPECT_TRUE(region.mapped() != nullptr || step.kind == RegionStep::Kind::compare_swap);
    }
    EXPECT_OK(attempt());
  }
  barrier();
}

TEST_F(GpuRegions, AFailedCopyAtEitherEndIsReportedOnce) {
  if (model_fail() == nullptr) GTEST_SKIP() << "only the model injects failures";
  using Kind = RegionStep::Kind;
  for (const RegionStep& step :
       {RegionStep{Kind::put, 0, 60 * kib}, RegionStep{Kind::get, 0, 60 * kib},
        RegionStep{Kind::accumulate, 0, 60 * kib, AtomicOp::sum},
        RegionStep{Kind::compare_swap, 0, 8}}) {
    Ring on_host{Where::host, Data(step.size)};
    fail_once(on_host, on_host.remote, 0, step);
    fail_once(on_host, on_host.own, 0, step);
    // With dma-bufs, no copy would be made for a region that is not dynamic.
    Ring on_gpu{goes_by("dma-buf") ? Where::attached : Where::gpu, Data(step.size)};
    fail_once(on_gpu, on_gpu.remote, 1, step);
  }
}

using DmaBufs = JobTest;

/// Sends a message round the ring, and returns how many registrations that took.
std::uint64_t exchange(GpuBuffer& source, GpuBuffer& room, std::size_t seed) {
  const std::uint64_t before = counter("gpu_registrations");
  const Data sent = pattern(large, seed);
  source.upload(sent.data(), large, 3);
  barrier();
  Request send = queue().isend(next(), Tag{}, std::span{source.data() + 3, large});
  EXPECT_OK(queue().recv(previous(), Tag{}, std::span{room.data(), large}));
  EXPECT_OK(queue().wait(send));
  EXPECT_TRUE(room.contents() == sent);
  return counter("gpu_registrations") - before;
}

TEST_F(DmaBufs, RegistrationsLastAsLongAsTheirAllocations) {
  const std::uint64_t each_time = goes_by("dma-buf") ? 2 : 0;
  const std::uint64_t staged = counter("gpu_windows_in");
  std::uint64_t dropped = 0;
  for (std::size_t round = 0; round < 2; ++round) {
    GpuBuffer source{large + 3};
    GpuBuffer room{large};
    EXPECT_EQ(exchange(source, room, round), each_time);
    EXPECT_EQ(exchange(source, room, round + 2), 0U);
    dropped = counter("registration_invalidations") + each_time;
  }
  EXPECT_EQ(counter("gpu_windows_in") > staged, goes_by("staged"));
  for (int naps = 0; naps < 10000 && counter("registration_invalidations") < dropped; ++naps) {
    queue().progress();
    usleep(1000);
  }
  EXPECT_GE(counter("registration_invalidations"), dropped);
}

TEST_F(DmaBufs, WhatCannotBeRegisteredIsStaged) {
  if (model_fail() == nullptr) GTEST_SKIP() << "only the model injects failures";
  for (const Rank refusing : {0, 1}) {
    model_fail()("cuMemGetHandleForAddressRange", 0, me() == refusing ? 1000 : 0,
                 cuda::not_supported);
    GpuBuffer source{large + 3};
    GpuBuffer room{large};
    const std::uint64_t staged = counter("gpu_windows_in");
    exchange(source, room, refusing);
    EXPECT_GT(counter("gpu_windows_in"), staged);
    Ring ring{Where::gpu, Data(large + 10)};
    copy_there_and_back(ring, refusing);
  }
  model_fail()("cuMemGetHandleForAddressRange", 0, 0, 0);
}

}  // namespace
}  // namespace tagwire::test
