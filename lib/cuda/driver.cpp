// gpu::Driver on CUDA's driver interface.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/uio.h>

#include <algorithm>
#include <bit>

#include "lib/base/pages.hpp"
#include "lib/base/standard_descriptors.hpp"
#include "lib/cuda/copy.hpp"
#include "lib/cuda/mappings.hpp"
#include "tagwire/types.hpp"

namespace tagwire::cuda {
namespace {

std::string describe_error(int code) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (api.cuGetErrorName(code, &name) != success || api.cuGetErrorString(code, &text) != success ||
      name == nullptr || text == nullptr) {
    return fmt::format("CUDA error {}", code);
  }
  return fmt::format("{} ({})", name, text);
}

/// 0 if the driver does not know it.
int device_attribute(int ordinal, int name) {
  int device = 0;
  int value = 0;
  const bool known = api.cuDeviceGet(&device, ordinal) == success &&
                     api.cuDeviceGetAttribute(&value, name, device) == success;
  return known ? value : 0;
}

/// Null if an adapter may read and write the device's memory.
const char* why_no_dma_buf(int ordinal) {
  if (device_attribute(ordinal, device_dma_buf) == 0) return "it has no dma-buf";
  if (device_attribute(ordinal, device_write_ordering) < ordered_for_owner)
    return "it does not order an adapter's writes";
  return nullptr;
}

bool processor_cannot_read(const void* address) {
  std::byte byte{};
  const iovec to{&byte, 1};
  const iovec from{const_cast<void*>(address), 1};
  return process_vm_readv(cached_pid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

/// cuMemcpy and cuMemset may return before they have written a device's memory, and neither our
/// streams nor an adapter would wait for them. This waits for those under way and makes later ones
/// wait, without waiting for kernels each time.
void make_copies_synchronous(const gpu::Allocation& allocation, Pointer address) {
  const Current current{allocation};
  if (current.error() != success || current.context().synchronous) return;
  const unsigned yes = 1;
  if (api.cuPointerSetAttribute(&yes, pointer_sync_memops, address) == success) return;
  // Memory from cuMemMap lacks that attribute, which leaves the flag for its whole context.
  unsigned flags = 0;
  const bool flagged = api.cuCtxGetFlags != nullptr && api.cuCtxSetFlags != nullptr &&
                       api.cuCtxGetFlags(&flags) == success &&
                       api.cuCtxSetFlags(flags | context_sync_memops) == success;
  api.cuStreamSynchronize(nullptr);
  if (flagged) current.context().synchronous = true;
}

/// Only memory from cuMemAlloc has an IPC handle, and one id for all of its range.
bool is_exportable(const gpu::Allocation& allocation) {
  return !allocation.managed && allocation.context != nullptr && allocation.size > 0;
}

class CudaDriver final : public gpu::Driver {
 public:
  explicit CudaDriver(int version) : version_(version) {}

  [[nodiscard]] std::string_view name() const override { return "cuda"; }
  [[nodiscard]] std::string describe(gpu::Fault code) const override {
    return describe_error(static_cast<int>(code));
  }

  std::string survey() override {
    std::string text = fmt::format("driver for CUDA {}.{}", version_ / 1000, version_ % 1000 / 10);
    int count = 0;
    int error = api.cuInit(0);
    if (error == success) error = api.cuDeviceGetCount(&count);
    if (error != success) return fmt::format("{}\nno devices: {}", text, describe_error(error));
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      int device = 0;
      std::array<char, 256> model{};
      if (api.cuDeviceGet(&device, ordinal) == success)
        api.cuDeviceGetName(model.data(), model.size() - 1, device);
      const char* why = why_no_dma_buf(ordinal);
      text += fmt::format("\ndevice {}: {}; {}", ordinal, model.data(),
                          why == nullptr ? "adapters may reach it by dma-buf"
                                         : fmt::format("staged between nodes, as {}", why));
    }
    return text;
  }

  std::optional<gpu::Allocation> locate(const void* address) override {
    const Attributes found{pointer_to(address)};
    // After a kernel has crashed, any call may fail. A copy then reports that, where the processor
    // would crash.
    if (found.error >= illegal_address && processor_cannot_read(address))
      return gpu::Allocation{.base = pointer_to(address), .device = 0};
    if (found.type != memory_device && found.managed == 0) return std::nullopt;
    const Extent extent{pointer_to(address)};
    const gpu::Allocation allocation{
        extent.base,       extent.size, extent.id, found.context, std::max(found.device, 0),
        found.managed != 0};
    if (extent.sync_memops == 0) make_copies_synchronous(allocation, pointer_to(address));
    return allocation;
  }

  std::unique_ptr<gpu::Copy> start(const gpu::Allocation& owner, gpu::Direction direction,
                                   std::span<const Rows> rows, std::byte* packed) override {
    return start_copy(owner, direction, rows, packed);
  }

  gpu::Fault pin(MutableBytes memory, const gpu::Allocation& user) override {
    const Current current{user};
    if (current.error() != success) return current.error();
    if (Attributes{pointer_to(memory.data())}.type == memory_host) return success;
    return api.cuMemHostRegister_v2(memory.data(), memory.size(), register_portable);
  }

  void unpin(MutableBytes memory) override {
    const Attributes found{pointer_to(memory.data())};
    if (found.type != memory_host) return;  // A reset or the exit has done it.
    const Current current{gpu::Allocation{.context = found.context, .device = found.device}};
    api.cuMemHostUnregister(memory.data());
  }

  gpu::Export share(const gpu::Allocation& owner, const void* start) override {
    gpu::Export ours{process(), owner.id, owner.base, owner.size, pointer_to(start) - owner.base,
                     {}};
    if (!is_exportable(owner)) return ours;
    const Current current{owner};
    IpcHandle handle{};
    if (current.error() == success && api.cuIpcGetMemHandle(&handle, owner.base) == success)
      ours.handle = std::bit_cast<decltype(ours.handle)>(handle);
    return ours;
  }

  gpu::Mapping map(const gpu::Export& peers, std::size_t length,
                   const gpu::Allocation& user) override {
    if (peers.process != process())
      return peers.handle == decltype(peers.handle){} ? gpu::Mapping{}
                                                      : mappings_.map(peers, length, user);
    // A process cannot open its own handles.
    const Pointer start = peers.base + peers.offset;
    const Extent ours{start};
    if (ours.size == 0 || ours.id != peers.id || length > ours.base + ours.size - start) return {};
    return {{std::shared_ptr<void>{}, reinterpret_cast<std::byte*>(start)}};
  }

  void unmap_idle() override { mappings_.close_idle(); }

  std::optional<gpu::DmaBuf> dma_buf(const gpu::Allocation& owner, Bytes part) override {
    if (!is_exportable(owner) || why_no_dma_buf(owner.device) != nullptr) return std::nullopt;
    const Pointer offset = pointer_to(part.data()) % getpagesize();
    const std::size_t size = whole_pages(offset + part.size());
    const Current current{owner};
    reserve_standard_descriptors();
    int fd = -1;
    if (current.error() != success ||
        api.cuMemGetHandleForAddressRange(&fd, pointer_to(part.data()) - offset, size,
                                          handle_dma_buf, 0) != success) {
      return std::nullopt;
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return gpu::DmaBuf{Fd{fd}, offset};
  }

 private:
  /// Process ids recur between containers, and a random word is inherited by a fork.
  [[nodiscard]] std::uint64_t process() const { return random_ + cached_pid(); }

  int version_;
  std::uint64_t random_ = random_word();
  Mappings mappings_;
};

}  // namespace

extern "C" TAGWIRE_API gpu::Driver* tagwire_open_gpu(void* library) {
  if (const char* missing = api.load(library)) {
    throw Error(Errc::gpu, fmt::format("{} lacks {}, and a driver for CUDA 12 or later is needed",
                                       library_name, missing));
  }
  // This needs no cuInit. It fails in the toolkit's stub, which some have on their path.
  int version = 0;
  if (const int error = api.cuDriverGetVersion(&version)) {
    throw Error(Errc::gpu,
                fmt::format("{} is no working driver: {}", library_name, describe_error(error)));
  }
  return new CudaDriver{version};
}

}  // namespace tagwire::cuda
