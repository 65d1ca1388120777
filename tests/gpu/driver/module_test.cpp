// The CUDA module, through gpu::Driver. Each case runs as a job of two ranks.
#include <gtest/gtest.h>
#include <mpi.h>
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <numeric>
#include <thread>

#include "lib/runtime/gpu.hpp"
#include "tests/gpu/gpu_buffer.hpp"

namespace tagwire::test {
namespace {

using gpu::Direction;
using Kind = GpuBuffer::Kind;
using Words = std::vector<int>;

#define NEEDS_MODEL() \
  if (model_fail() == nullptr) GTEST_SKIP() << "only the model injects failures and keeps records"

class Module : public testing::Test {
 protected:
  void SetUp() override {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ASSERT_NE(driver, nullptr);
  }
  void TearDown() override { MPI_Finalize(); }

  gpu::Allocation owner(const GpuBuffer& buffer) { return driver->locate(buffer.data()).value(); }

  std::unique_ptr<gpu::Copy> start(const GpuBuffer& buffer, Direction direction, void* packed) {
    const Rows all{reinterpret_cast<std::uintptr_t>(buffer.data()), buffer.size()};
    return driver->start(owner(buffer), direction, {&all, 1}, static_cast<std::byte*>(packed));
  }

  /// Rank 0's export of `buffer`, from its second word on.
  gpu::Export exported(const GpuBuffer& buffer) {
    gpu::Export it = driver->share(owner(buffer), buffer.data() + sizeof(int));
    MPI_Bcast(&it, sizeof it, MPI_BYTE, 0, MPI_COMM_WORLD);
    return it;
  }

  static ModelRecord record() {
    ModelRecord it{};
    model_record()(&it);
    return it;
  }

  static Words counting(std::size_t count, int first = 0) {
    Words words(count);
    std::iota(words.begin(), words.end(), first);
    return words;
  }

  static void reset_device() {
    must(cuda_api().cuDevicePrimaryCtxReset_v2(0), "cuDevicePrimaryCtxReset");
  }

  gpu::Driver* driver = detail::find_gpu_driver(Settings::from_environment()).driver;
  int rank = 0;
};

TEST_F(Module, EachKindIsFoundAndCopiedFromAThreadWithNoContext) {
  Words words = counting(1000);
  EXPECT_FALSE(driver->locate(words.data()));
  for (const Kind kind : {Kind::device, Kind::managed, Kind::pooled}) {
    const GpuBuffer buffer(4000, kind);
    EXPECT_EQ(driver->locate(buffer.data() + 3999).value().managed, kind == Kind::managed);
    std::thread([&] {
      EXPECT_EQ(start(buffer, Direction::in, words.data())->wait(), 0);
      cuda::Handle current = &current;
      cuda_api().cuCtxGetCurrent(&current);
      EXPECT_EQ(current, nullptr);
    }).join();
    EXPECT_EQ(buffer.contents<int>(), words);
  }
  EXPECT_FALSE(driver->locate(words.data()));
}

TEST_F(Module, ACopyFollowsTheProgramsSynchronousOnes) {
  for (const Kind kind : {Kind::device, Kind::pooled}) {
    const GpuBuffer buffer(4000, kind);
    cuda::Handle context = nullptr;
    cuda_api().cuDevicePrimaryCtxRetain(&context, 0);
    cuda_api().cuCtxSetCurrent(context);
    for (const int first : {7, 8}) {
      const Words words = counting(1000, first);
      Words read(1000);
      cuda_api().cuMemcpyHtoD_v2(reinterpret_cast<std::uintptr_t>(buffer.data()), words.data(),
                                 4000);
      EXPECT_EQ(start(buffer, Direction::out, read.data())->wait(), 0);
      EXPECT_EQ(read, words);
    }
  }
}

TEST_F(Module, RowsOfAnyStrideLeaveTheirGaps) {
  constexpr int count = 1 << 21;
  GpuBuffer buffer(count * sizeof(int));
  // The last is above the model's largest pitch.
  for (const int step : {2, 5, -3, 600'000}) {
    Words expected(count, -1);
    buffer.upload(expected.data(), buffer.size());
    const int first = step < 0 ? 10 : 1;
    const Rows rows{reinterpret_cast<std::uintptr_t>(buffer.data()) + first * sizeof(int), 8, 3,
                    std::int64_t{step} * 4};
    const auto copy = [&](Direction direction, Words& packed) {
      return driver
          ->start(owner(buffer), direction, {&rows, 1}, reinterpret_cast<std::byte*>(packed.data()))
          ->wait();
    };
    Words packed = counting(6);
    Words back(6);
    EXPECT_EQ(copy(Direction::in, packed) | copy(Direction::out, back), 0);
    for (int i = 0; i < 6; ++i) expected[first + i / 2 * step + i % 2] = i;
    EXPECT_TRUE(buffer.contents<int>() == expected && back == packed) << step;
  }
}

TEST_F(Module, EachFailingCallFailsOnlyItsCopy) {
  NEEDS_MODEL();
  const GpuBuffer buffer(4000);
  const GpuBuffer source(4000);
  for (const char* function : {"cuStreamCreate", "cuEventCreate", "cuMemcpyAsync", "cuEventRecord",
                               "cuEventSynchronize", "copy"}) {
    model_fail()(function, 0, 1, cuda::launch_failed);
    EXPECT_EQ(start(buffer, Direction::in, source.data())->wait(), cuda::launch_failed) << function;
  }
  EXPECT_EQ(start(buffer, Direction::in, source.data())->wait(), 0);
  EXPECT_TRUE(driver->describe(cuda::launch_failed).starts_with("CUDA_ERROR_LAUNCH_FAILED ("));
  EXPECT_EQ(driver->describe(12345), "CUDA error 12345");
}

TEST_F(Module, DeviceMemoryIsNotTakenForTheHostsAfterAKernelHasCrashed) {
  NEEDS_MODEL();
  const GpuBuffer buffer(4);
  int word = 0;
  model_fail()("any", 0, 1000, cuda::illegal_address);
  EXPECT_FALSE(driver->locate(&word));
  EXPECT_EQ(start(buffer, Direction::out, &word)->wait(), cuda::illegal_address);
  model_fail()("any", 0, 0, 0);
}

TEST_F(Module, AResetUnpinsAndOrphansWhatWeKept) {
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const MutableBytes staging{static_cast<std::byte*>(page), 4096};
  std::unique_ptr<gpu::Copy> unpolled;
  for (const int first : {1, 2}) {
    {
      GpuBuffer buffer(4096);
      const Words words = counting(1024, first);
      buffer.upload(words.data(), 4096);
      EXPECT_EQ(driver->pin(staging, owner(buffer)) | driver->pin(staging, owner(buffer)), 0);
      EXPECT_TRUE(model_record() == nullptr || record().pinned_bytes == 4096);
      EXPECT_TRUE(unpolled == nullptr || unpolled->poll().value_or(0) != 0);
      unpolled = start(buffer, Direction::out, page);
      EXPECT_EQ(start(buffer, Direction::out, page)->wait(), 0);
      EXPECT_EQ(std::memcmp(page, words.data(), 4096), 0);
    }
    reset_device();
  }
  driver->unpin(staging);
}

TEST_F(Module, MappingsAreCachedAndCheckedByBufferId) {
  const GpuBuffer room(4);
  for (const int first : {10, 20}) {
    GpuBuffer buffer(4000);
    buffer.upload(counting(1000, first + rank).data(), 4000);
    for (const bool fresh : {true, false}) {
      const gpu::Mapping mapping = driver->map(exported(buffer), 3996, owner(room));
      ASSERT_NE(mapping.start, nullptr);
      EXPECT_EQ(mapping.opened, fresh && rank == 1);
      EXPECT_EQ(start(room, Direction::in, mapping.start.get())->wait(), 0);
      EXPECT_EQ(room.contents<int>(), Words{first + 1});
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  EXPECT_TRUE(model_record() == nullptr || record().ipc_closes == static_cast<unsigned>(rank));
  driver->unmap_idle();
}

TEST_F(Module, WhatCannotBeMappedIsRefused) {
  const GpuBuffer buffer(4000);
  gpu::Export peers = exported(buffer);
  peers.size = 1 << 30;
  EXPECT_EQ(driver->map(peers, 1 << 29, owner(buffer)).start, nullptr);
  peers.offset = -8;
  EXPECT_EQ(driver->map(peers, 16, owner(buffer)).start, nullptr);
  for (const Kind kind : {Kind::managed, Kind::pooled}) {
    const GpuBuffer other(4000, kind);
    EXPECT_EQ(driver->map(exported(other), 4, owner(buffer)).start == nullptr, rank == 1);
    EXPECT_FALSE(driver->dma_buf(owner(other), {other.data(), 4000}));
  }
  driver->unmap_idle();
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(Module, TheCacheIsBoundedAndGivesUpOnARefusedHandle) {
  NEEDS_MODEL();
  const GpuBuffer room(4);
  std::deque<GpuBuffer> buffers;
  const gpu::Mapping held = driver->map(exported(buffers.emplace_back(8)), 4, owner(room));
  for (int i = 0; i < 69; ++i) (void)driver->map(exported(buffers.emplace_back(8)), 4, owner(room));
  EXPECT_EQ(record().ipc_closes, rank * 6);
  EXPECT_EQ(start(room, Direction::in, held.start.get())->wait(), 0);

  model_fail()("cuIpcOpenMemHandle_v2", 0, 1, cuda::already_mapped);
  EXPECT_NE(driver->map(exported(buffers.emplace_back(8)), 4, owner(room)).start, nullptr);
  EXPECT_EQ(record().ipc_closes, rank * 63);

  model_fail()("cuIpcOpenMemHandle_v2", 0, 3, cuda::not_supported);
  const gpu::Export refused = exported(buffers.emplace_back(8));
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(driver->map(refused, 4, owner(room)).start == nullptr, rank == 1);
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace
}  // namespace tagwire::test
