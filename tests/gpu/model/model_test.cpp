// The suite Documented holds what cuda.h promises, so it also runs on a real driver. Strict holds
// what the model makes of the rest. Each case needs a process of its own.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "../gpu_buffer.hpp"

#define OK(...) must(cuda_api().__VA_ARGS__, #__VA_ARGS__)
#define GIVES(error, ...) expect_result(error, cuda_api().__VA_ARGS__, #__VA_ARGS__)

namespace tagwire::test {
namespace {

using cuda::Handle;
using cuda::Pointer;
using Text = std::vector<char>;

constexpr std::size_t length = 64 << 10;
constexpr int invalid_handle = 400;

void expect_result(int expected, int found, const char* call) {
  EXPECT_EQ(found, expected) << call;
}

template <class T>
T attribute_of(Pointer address, int attribute) {
  T value{};
  void* place = &value;
  OK(cuPointerGetAttributes(1, &attribute, &place, address));
  return value;
}

Handle use_device(int device) {
  Handle context = nullptr;
  OK(cuDevicePrimaryCtxRetain(&context, device));
  OK(cuCtxSetCurrent(context));
  return context;
}

Pointer filled_block(char value) {
  Pointer block = 0;
  OK(cuMemAlloc_v2(&block, length));
  OK(cuMemcpyHtoD_v2(block, Text(length, value).data(), length));
  OK(cuStreamSynchronize(nullptr));
  return block;
}

bool holds(Pointer block, char value) {
  Text found(length);
  OK(cuMemcpyDtoH_v2(found.data(), block, length));
  return found == Text(length, value);
}

/// A block of a's, a pinned buffer of zeros, a stream and an event.
struct Bench {
  Bench() {
    OK(cuMemHostRegister_v2(pinned, length, cuda::register_portable));
    OK(cuStreamCreate(&stream, cuda::stream_non_blocking));
    OK(cuEventCreate(&event, cuda::event_without_timing));
  }

  [[nodiscard]] Pointer host() const { return reinterpret_cast<Pointer>(pinned); }
  [[nodiscard]] std::size_t count(char value) const {
    return std::count(pinned, pinned + length, value);
  }
  void start_download() const {
    OK(cuMemcpyAsync(host(), block, length, stream));
    OK(cuEventRecord(event, stream));
  }
  [[nodiscard]] cuda::Copy2D rows(std::size_t width, std::size_t height, std::size_t pitch) const {
    return {{0, 0, cuda::memory_unified, nullptr, block, nullptr, width},
            {0, 0, cuda::memory_unified, nullptr, host(), nullptr, pitch},
            width,
            height};
  }

  Handle context = use_device(0);
  Pointer block = filled_block('a');
  char* pinned = static_cast<char*>(
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  Handle stream = nullptr;
  Handle event = nullptr;
};

/// A process that, at each request, frees its block and exports a new one.
class Exporter {
 public:
  Exporter() {
    must(pipe(requests_) | pipe(answers_), "pipe");
    if (fork() != 0) {
      close(answers_[1]);
      return;
    }
    close(requests_[1]);
    use_device(0);
    Pointer block = 0;
    for (char value = 0; read(requests_[0], &value, 1) == 1;) {
      if (block != 0) OK(cuMemFree_v2(block));
      block = filled_block(value);
      cuda::IpcHandle handle{};
      OK(cuIpcGetMemHandle(&handle, block));
      if (write(answers_[1], &handle, sizeof handle) < 0) break;
    }
    _exit(0);
  }
  ~Exporter() {
    close(requests_[1]);
    wait(nullptr);
  }

  cuda::IpcHandle next(char value) {
    cuda::IpcHandle handle{};
    EXPECT_TRUE(write(requests_[1], &value, 1) > 0 &&
                read(answers_[0], &handle, sizeof handle) > 0);
    return handle;
  }

 private:
  int requests_[2]{};
  int answers_[2]{};
};

TEST(Documented, NothingWorksBeforeInit) {
  cuda::Api api;
  ASSERT_EQ(api.load(cuda_library()), nullptr);
  int type = 0;
  int attribute = cuda::pointer_type;
  void* place = &type;
  EXPECT_EQ(api.cuPointerGetAttributes(1, &attribute, &place, 4096), cuda::not_initialized);
  EXPECT_EQ(api.cuDeviceGetCount(&type), cuda::not_initialized);
}

TEST(Documented, EachThreadHasItsOwnContexts) {
  Handle context = use_device(0);
  std::thread{[&] {
    Pointer block = 0;
    Handle popped = nullptr;
    GIVES(cuda::invalid_context, cuMemAlloc_v2(&block, 8));
    OK(cuCtxPushCurrent_v2(context));
    GIVES(cuda::invalid_value, cuMemAlloc_v2(&block, 0));
    OK(cuMemAlloc_v2(&block, 8));
    OK(cuCtxPopCurrent_v2(&popped));
    EXPECT_EQ(popped, context);
    GIVES(cuda::invalid_context, cuCtxPopCurrent_v2(&popped));
  }}.join();
}

TEST(Documented, AttributesTellTheKindsApart) {
  const Bench it;
  Pointer managed = 0;
  OK(cuMemAllocManaged(&managed, 8, cuda::attach_global));
  *reinterpret_cast<volatile char*>(managed) = 1;
  EXPECT_EQ(attribute_of<int>(it.block + 9, cuda::pointer_type), cuda::memory_device);
  EXPECT_EQ(attribute_of<Handle>(it.block + 9, cuda::pointer_context), it.context);
  EXPECT_EQ(attribute_of<Pointer>(it.block + 9, cuda::pointer_range_start), it.block);
  EXPECT_EQ(attribute_of<std::size_t>(it.block + 9, cuda::pointer_range_size), length);
  EXPECT_EQ(attribute_of<int>(it.host() + 9, cuda::pointer_type), cuda::memory_host);
  EXPECT_EQ(attribute_of<int>(reinterpret_cast<Pointer>(&it), cuda::pointer_type), 0);
  EXPECT_EQ(attribute_of<int>(managed, cuda::pointer_managed), 1);
  GIVES(712, cuMemHostRegister_v2(it.pinned, length, 0));
  OK(cuMemHostUnregister(it.pinned));
  GIVES(713, cuMemHostUnregister(it.pinned));
}

TEST(Documented, AStreamKeepsItsOrder) {
  const Bench it;
  const Pointer other = filled_block('b');
  GIVES(cuda::success, cuEventQuery(it.event));
  OK(cuMemcpyAsync(it.host(), it.block, length, it.stream));
  OK(cuMemcpyAsync(it.block, other, length, it.stream));
  OK(cuMemcpyAsync(other, it.host(), length, it.stream));
  OK(cuStreamSynchronize(it.stream));
  EXPECT_TRUE(holds(it.block, 'b') && holds(other, 'a'));
}

TEST(Documented, RowsLeaveTheirGaps) {
  const Bench it;
  const cuda::Copy2D good = it.rows(3, 100, 8);
  const cuda::Copy2D overlapping = it.rows(8, 100, 3);
  GIVES(cuda::invalid_value, cuMemcpy2DAsync_v2(&overlapping, it.stream));
  OK(cuMemcpy2DAsync_v2(&good, it.stream));
  OK(cuStreamSynchronize(it.stream));
  EXPECT_TRUE(it.count('a') == 300 && it.count(0) == length - 300 && it.pinned[794] == 'a');
}

TEST(Documented, AResetFreesAllButPooledMemory) {
  const Bench it;
  Pointer pooled = 0;
  unsigned long long ids[2]{};
  OK(cuMemAllocAsync(&pooled, length, nullptr));
  OK(cuMemcpyDtoD_v2(pooled, it.block, length));
  OK(cuCtxSynchronize());
  OK(cuCtxGetId(it.context, &ids[0]));
  OK(cuDevicePrimaryCtxReset_v2(0));
  GIVES(cuda::context_is_destroyed, cuMemAlloc_v2(&pooled, 8));
  OK(cuCtxGetId(use_device(0), &ids[1]));
  EXPECT_NE(ids[0], ids[1]);
  EXPECT_EQ(attribute_of<int>(it.block, cuda::pointer_type), 0);
  EXPECT_EQ(attribute_of<int>(it.host(), cuda::pointer_type), 0);
  EXPECT_EQ(attribute_of<Handle>(pooled, cuda::pointer_context), nullptr);
  EXPECT_TRUE(holds(pooled, 'a'));
}

TEST(Documented, AnotherProcessOpensAHandle) {
  Exporter peer;
  use_device(0);
  for (const char value : {'x', 'y'}) {
    const cuda::IpcHandle handle = peer.next(value);
    Pointer mapped[2]{};
    for (Pointer& each : mapped)
      OK(cuIpcOpenMemHandle_v2(&each, handle, cuda::ipc_lazy_peer_access));
    EXPECT_EQ(mapped[0], mapped[1]);
    OK(cuIpcCloseMemHandle(mapped[0]));
    EXPECT_TRUE(holds(mapped[1], value));
    OK(cuIpcCloseMemHandle(mapped[1]));
  }
}

TEST(Strict, AStaleMappingIsWrongAndInTheWay) {
  Exporter peer;
  use_device(0);
  const int flags = cuda::ipc_lazy_peer_access;
  const cuda::IpcHandle old = peer.next('x');
  Pointer mapped = 0;
  OK(cuIpcOpenMemHandle_v2(&mapped, old, flags));
  cuda::IpcHandle handle = peer.next('y');
  EXPECT_FALSE(holds(mapped, 'y'));
  GIVES(cuda::already_mapped, cuIpcOpenMemHandle_v2(&mapped, handle, flags));
  OK(cuIpcCloseMemHandle(mapped));
  GIVES(invalid_handle, cuIpcOpenMemHandle_v2(&mapped, old, flags));
  GIVES(cuda::invalid_value, cuIpcOpenMemHandle_v2(&mapped, handle, 0));

  Pointer own = filled_block('a');
  GIVES(cuda::invalid_value, cuIpcGetMemHandle(&handle, own + 1));
  OK(cuIpcGetMemHandle(&handle, own));
  GIVES(cuda::invalid_context, cuIpcOpenMemHandle_v2(&mapped, handle, flags));
  OK(cuMemAllocAsync(&own, 8, nullptr));
  GIVES(cuda::invalid_value, cuIpcGetMemHandle(&handle, own));
}

TEST(Strict, TheKernelCannotReadDeviceMemory) {
  const Bench it;
  const iovec to{it.pinned, 1};
  const iovec from{reinterpret_cast<void*>(it.block), 1};
  EXPECT_TRUE(process_vm_readv(getpid(), &to, 1, &from, 1, 0) == -1 && errno == EFAULT);
}

TEST(Strict, AddressesRecurWithNewIds) {
  const Bench it;
  filled_block('b');
  const auto id = attribute_of<std::uint64_t>(it.block, cuda::pointer_buffer_id);
  OK(cuMemFree_v2(it.block));
  EXPECT_EQ(filled_block('c'), it.block);
  EXPECT_NE(attribute_of<std::uint64_t>(it.block, cuda::pointer_buffer_id), id);
}

TEST(Strict, ACopyIsLateAndReadsItsSourceLast) {
  const Bench it;
  it.start_download();
  GIVES(cuda::not_ready, cuEventQuery(it.event));
  OK(cuMemcpyHtoD_v2(it.block, Text(length, 'b').data(), length));
  OK(cuStreamSynchronize(nullptr));
  EXPECT_EQ(it.count('a') + it.count('b') + it.count(0), 0U);
  while (cuda_api().cuEventQuery(it.event) == cuda::not_ready) continue;
  EXPECT_EQ(it.count('b'), length);
}

TEST(Strict, ASynchronousUploadIsLateUnlessToldNotToBe) {
  const Bench it;
  const auto arrived = [&](char value) {
    it.start_download();
    OK(cuEventSynchronize(it.event));
    return it.count(value) == length;
  };
  const unsigned yes = 1;
  OK(cuMemcpyHtoD_v2(it.block, Text(length, 'b').data(), length));
  EXPECT_FALSE(arrived('b'));
  OK(cuCtxSetFlags(cuda::context_sync_memops));
  EXPECT_FALSE(arrived('b'));
  OK(cuMemcpyHtoD_v2(it.block, Text(length, 'd').data(), length));
  EXPECT_TRUE(arrived('d'));
  OK(cuCtxSetFlags(0));
  OK(cuMemcpyHtoD_v2(it.block, Text(length, 'b').data(), length));
  OK(cuPointerSetAttribute(&yes, cuda::pointer_sync_memops, it.block));
  EXPECT_TRUE(arrived('b'));
  OK(cuMemcpyHtoD_v2(it.block, Text(length, 'c').data(), length));
  EXPECT_TRUE(arrived('c'));
}

TEST(Strict, WrongCopiesAreRefused) {
  const Bench it;
  cuda::Copy2D within = it.rows(3, 100, 8);
  within.to.device = filled_block('b');
  const cuda::Copy2D too_high = it.rows(1, 3, length / 2);
  const cuda::Copy2D too_wide = it.rows(1, 1, 4 << 20);
  for (const cuda::Copy2D& copy : {within, too_high, too_wide})
    GIVES(cuda::invalid_value, cuMemcpy2DAsync_v2(&copy, it.stream));
  GIVES(cuda::invalid_value, cuMemcpyAsync(it.host(), it.block + 1, length, it.stream));
  GIVES(cuda::invalid_value, cuMemcpyDtoH_v2(it.pinned, reinterpret_cast<Pointer>(&it), 1));
  use_device(1);
  GIVES(invalid_handle, cuEventRecord(it.event, nullptr));
  OK(cuCtxSetCurrent(nullptr));
  GIVES(cuda::invalid_context, cuMemcpyAsync(it.host(), it.block, 1, it.stream));
}

TEST(Strict, MisuseAborts) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A forked child has no driver.
  const Bench it;
  it.start_download();
  EXPECT_DEATH(cuda_api().cuMemFree_v2(it.block), "under an unfinished copy");
  EXPECT_DEATH(cuda_api().cuMemHostUnregister(it.pinned), "under an unfinished copy");
  OK(cuDevicePrimaryCtxReset_v2(0));
  use_device(0);
  EXPECT_DEATH(cuda_api().cuEventQuery(it.event), "was destroyed");
  EXPECT_DEATH(cuda_api().cuStreamSynchronize(it.stream), "was destroyed");
}

TEST(Strict, AnInjectedFailureHitsTheChosenCopy) {
  const Bench it;
  model_fail()("copy", 1, 1, cuda::launch_failed);
  for (const int result : {cuda::success, cuda::launch_failed, cuda::success}) {
    it.start_download();
    GIVES(result, cuEventSynchronize(it.event));
    EXPECT_EQ(it.count('a'), result == cuda::success ? length : 0);
  }
}

TEST(Strict, CopiesOfOneDirectionTakeTurnsAtTheRate) {
  setenv("TW_CUDA_RATE", "65536e2", 1);
  const Bench it;
  const auto start = std::chrono::steady_clock::now();
  for (Handle stream : {it.stream, Handle{}})
    OK(cuMemcpyAsync(it.host(), it.block, length, stream));
  OK(cuCtxSynchronize());
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds{20});
  ModelRecord record{};
  model_record()(&record);
  EXPECT_TRUE(record.to_host.copies == 2 && record.to_host.most_at_once == 2);
  EXPECT_TRUE(record.to_host.busy == 20'000'000 && record.pinned_bytes == length);
}

TEST(Strict, ADmaBufHoldsWholePagesOfOneBlock) {
  const Bench it;
  const std::size_t page = getpagesize();
  int file = -1;
  const int type = cuda::handle_dma_buf;
  GIVES(cuda::invalid_value, cuMemGetHandleForAddressRange(&file, it.block + 8, page, type, 0));
  GIVES(cuda::invalid_value, cuMemGetHandleForAddressRange(&file, it.block, 2 * length, type, 0));
  OK(cuMemGetHandleForAddressRange(&file, it.block, length, type, 0));
  EXPECT_TRUE(read(file, it.pinned, length) > 0 && it.count('a') == length);
}

}  // namespace
}  // namespace tagwire::test
