// Keeps memory registered with a device between transfers, for as long as it is the same memory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "lib/base/bytes.hpp"
#include "lib/base/counters.hpp"

namespace tagwire {
struct Settings;
}
namespace tagwire::gpu {
class Driver;
}

namespace tagwire::registration {

/// What the device may do with the memory, beyond reading it. `remote_both` is for memory that
/// stays in place while it is acquired: all its users share one key, which ends with the last.
enum class Access : std::uint8_t {
  local_read,
  local_write,
  remote_read,
  remote_write,
  remote_both
};

/// What a device's library has returned.
struct Keys {
  void* handle;
  std::uint64_t local;
  std::uint64_t remote;
};

class Registrar {
 public:
  /// Nothing, with errno set, if it is refused.
  virtual std::optional<Keys> register_memory(Bytes memory, Access access) = 0;
  /// The same for a GPU's memory, which starts at `offset` in a dma-buf.
  virtual std::optional<Keys> register_dma_buf(Bytes /*memory*/, int /*fd*/,
                                               std::uint64_t /*offset*/, Access /*access*/) {
    return std::nullopt;
  }
  virtual void deregister_memory(const Keys& keys) = 0;

 protected:
  ~Registrar() = default;
};

struct Region {
  Bytes memory;  ///< What the keys cover, which may be more than was asked for.
  Keys keys;
  bool on_gpu = false;
};

/// `ulimit -l` in bytes, or SIZE_MAX if it does not bind this process.
std::size_t locked_memory_limit();

class GpuRegions;
class OwnMemory;

/// What a cache keeps.
struct Keeping {
  const OwnMemory* own_memory = nullptr;
  std::optional<std::size_t> most_idle_bytes{};  ///< Unset is an eighth of the machine's memory.
};

/// One thread at a time calls a cache.
class Cache {
 public:
  /// Why the program's memory is registered for each use, or nothing. The text lasts.
  static std::string_view obstacle(const Settings& settings);

  Cache(Registrar& registrar, Counters& counters, gpu::Driver* gpu = nullptr,
        const Keeping& keeping = {});
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  ~Cache();

  /// Valid until release(). Null if the memory cannot be registered even after evicting, in which
  /// case it has to go through bounce buffers. Even a hit may cost one cheap system call, so
  /// acquire a buffer once and not for each packet.
  const Region* acquire(Bytes memory, Access access);
  void release(const Region& region);

  /// Deregisters the idle regions whose memory has gone. Call every few milliseconds.
  void service();
  /// Deregisters all idle regions, to make room for a registration from elsewhere.
  void evict_idle();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
  gpu::Driver* gpu_;
  std::unique_ptr<GpuRegions> gpu_regions_;  ///< Null without a driver.
};

}  // namespace tagwire::registration
