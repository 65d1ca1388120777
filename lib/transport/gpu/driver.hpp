// What a kind of memory that the processor cannot touch has to offer. A module implements it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/strided.hpp"
#include "lib/base/system.hpp"

namespace tagwire::gpu {

/// Zero, or a driver's error code with any of these flags.
using Fault = std::uint32_t;
inline constexpr Fault while_pinning = 1U << 30;
inline constexpr Fault at_peer = 1U << 31;

/// One block of the program's. It holds for as long as the block does.
struct Allocation {
  std::uintptr_t base = 0;
  std::size_t size = 0;
  std::uint64_t id = 0;     ///< Addresses recur, and this does not.
  void* context = nullptr;  ///< The driver's own.
  int device = -1;
  bool managed = false;
};

/// Seen from the program's buffer.
enum class Direction : std::uint8_t { out, in };

/// Copies under way. The destructor waits for them.
class Copy {
 public:
  virtual ~Copy() = default;
  /// Nothing until they have ended. Once they have, even in failure, no memory is touched.
  [[nodiscard]] virtual std::optional<Fault> poll() = 0;
  [[nodiscard]] virtual Fault wait() = 0;
};

/// How the processes of the node, this one included, reach part of an allocation.
struct Export {
  std::uint64_t process;  ///< Random.
  std::uint64_t id;
  std::uint64_t base;
  std::uint64_t size;
  std::uint64_t offset;
  std::array<std::byte, 64> handle;  ///< Zeros if only its own process can.
};

struct Mapping {
  std::shared_ptr<std::byte> start;  ///< At the export's offset. Null if it was refused.
  bool opened = false;               ///< It was not in the cache.
};

struct DmaBuf {
  Fd fd;
  std::uint64_t offset;  ///< Of the first byte that was asked for.
};

/// Any thread may call it, and that thread's current context stays as it was. Never destroyed.
class Driver {
 public:
  /// As MPI's memory allocation kinds have it.
  [[nodiscard]] virtual std::string_view name() const = 0;
  /// Such as "CUDA_ERROR_OUT_OF_MEMORY (out of memory)". `code` has no flags.
  [[nodiscard]] virtual std::string describe(Fault code) const = 0;
  /// The version and the devices, or why there are none. Only this starts the driver.
  [[nodiscard]] virtual std::string survey() = 0;

  /// Nothing for the host's memory, and for all until the program has started the driver.
  [[nodiscard]] virtual std::optional<Allocation> locate(const void* address) = 0;
  /// Copies between `rows` and as many bytes at `packed`, which may be of any kind. No gap is read
  /// or written. Never null: the result also reports a failure to start.
  [[nodiscard]] virtual std::unique_ptr<Copy> start(const Allocation& owner, Direction direction,
                                                    std::span<const Rows> rows,
                                                    std::byte* packed) = 0;

  /// For whole pages. Cheap if they still are pinned, which a reset of the device undoes.
  [[nodiscard]] virtual Fault pin(MutableBytes memory, const Allocation& user) = 0;
  virtual void unpin(MutableBytes memory) = 0;

  [[nodiscard]] virtual Export share(const Allocation& owner, const void* start) = 0;
  /// For copies of `length` bytes to `user`. It checks what the peer has sent.
  [[nodiscard]] virtual Mapping map(const Export& peers, std::size_t length,
                                    const Allocation& user) = 0;
  /// Closes the cached mappings that nobody holds.
  virtual void unmap_idle() = 0;

  /// Nothing unless an adapter may read and write it with no flush.
  [[nodiscard]] virtual std::optional<DmaBuf> dma_buf(const Allocation& owner, Bytes part) = 0;

 protected:
  ~Driver() = default;
};

/// What a module exports as tagwire_open_gpu. `library` is from dlopen(). Throws Error.
using OpenDriver = Driver*(void* library);

/// Set before the first queue is made; null if there is none. Modules use TransportContext::gpu.
[[gnu::visibility("hidden")]] inline constinit Driver* driver = nullptr;

}  // namespace tagwire::gpu
