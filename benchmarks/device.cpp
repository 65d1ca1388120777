#include "device.hpp"

#include <mpi.h>

#include <stdexcept>
#include <string>

#include "../lib/cuda/api.hpp"
#include "benchmark.hpp"
#include "mailbox.hpp"

namespace bench {
namespace {

namespace cuda = tagwire::cuda;

cuda::Api driver;
cuda::Handle copy_stream = nullptr;

void check_cuda(int result, const std::string& action) {
  if (result == cuda::success) return;
  const char* name = nullptr;
  driver.cuGetErrorName(result, &name);
  throw std::runtime_error("cannot " + action + ": " +
                           (name != nullptr ? name : "CUDA error " + std::to_string(result)));
}

int rank_on_node() {
  MPI_Comm node = MPI_COMM_NULL;
  int rank = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &rank);
  MPI_Comm_free(&node);
  return rank;
}

/// What bounds a message: the driver's own copy, by rank 0, with pinned memory on the host.
class BareCopy final : public Kernel {
 public:
  BareCopy(const Setup& setup, bool from_device, bool to_device)
      : setup_(setup),
        from_(setup.size, 1, true, setup.offsets.send, from_device ? Memory::device : Memory::heap),
        to_(setup.size, 1, true, setup.offsets.receive, to_device ? Memory::device : Memory::heap) {
    if ((from_device && to_device) || setup.size == 0) return;
    pinned_ = (from_device ? to_ : from_).slot(0);
    check_cuda(driver.cuMemHostRegister_v2(pinned_, setup.size, 0), "pin memory");
  }
  BareCopy(const BareCopy&) = delete;
  BareCopy& operator=(const BareCopy&) = delete;
  ~BareCopy() override {
    if (pinned_ != nullptr) driver.cuMemHostUnregister(pinned_);
  }

  void step() override {
    if (setup_.validate) from_.write(0, ++steps_);
    copy_with_device(to_.slot(0), from_.slot(0), setup_.size);
    if (setup_.validate && !to_.holds(0, steps_)) ++damaged_;
  }
  [[nodiscard]] bool takes_part() const override { return setup_.rank == 0; }
  [[nodiscard]] std::int64_t damaged() const override { return damaged_; }

 private:
  Setup setup_;
  Mailbox from_;
  Mailbox to_;
  void* pinned_ = nullptr;
  std::uint64_t steps_ = 0;
  std::int64_t damaged_ = 0;
};

template <bool from_device, bool to_device>
std::unique_ptr<Kernel> prepare_copy(const Setup& setup) {
  return std::make_unique<BareCopy>(setup, from_device, to_device);
}

double copy_bandwidth(const Setup& setup, double seconds) { return setup.size / seconds / 1e6; }

}  // namespace

void choose_device() {
  const int rank = rank_on_node();
  void* library = dlopen(cuda::library_name, RTLD_NOW);
  if (library == nullptr)
    throw std::runtime_error(std::string{"--device needs CUDA's driver: "} + dlerror());
  if (const char* missing = driver.load(library))
    throw std::runtime_error(std::string{"--device needs a driver that has "} + missing);
  int count = 0;
  int device = 0;
  cuda::Handle context = nullptr;
  check_cuda(driver.cuInit(0), "start CUDA");
  check_cuda(driver.cuDeviceGetCount(&count), "count the devices");
  check_cuda(driver.cuDeviceGet(&device, count > 0 ? rank % count : 0), "find a device");
  check_cuda(driver.cuDevicePrimaryCtxRetain(&context, device), "make a context");
  check_cuda(driver.cuCtxSetCurrent(context), "enter a context");
  check_cuda(driver.cuStreamCreate(&copy_stream, cuda::stream_non_blocking), "make a stream");
}

std::shared_ptr<unsigned char> allocate_on_device(std::size_t size) {
  cuda::Pointer start = 0;
  check_cuda(driver.cuMemAlloc_v2(&start, size),
             "allocate " + std::to_string(size) + " bytes on the device");
  return {reinterpret_cast<unsigned char*>(start), [start](void*) { driver.cuMemFree_v2(start); }};
}

void copy_with_device(void* to, const void* from, std::size_t size) {
  if (size == 0) return;
  const int result =
      driver.cuMemcpyAsync(reinterpret_cast<std::uintptr_t>(to),
                           reinterpret_cast<std::uintptr_t>(from), size, copy_stream);
  check_cuda(result != cuda::success ? result : driver.cuStreamSynchronize(copy_stream), "copy");
}

std::vector<Benchmark> copy_benchmarks() {
  const auto row = [](auto name, auto title, auto* kernel) {
    const Metric metric{"mb_per_s", "Bandwidth (MB/s)", copy_bandwidth};
    Benchmark benchmark{name, title, Axis::bytes, Ranks::any, some, fewest, {metric}, kernel};
    benchmark.device = Device::needed;
    return benchmark;
  };
  return {
      row("copy-to-host", "Bare Copy from the Device", prepare_copy<true, false>),
      row("copy-to-device", "Bare Copy to the Device", prepare_copy<false, true>),
      row("copy-on-device", "Bare Copy within the Device", prepare_copy<true, true>),
  };
}

}  // namespace bench
