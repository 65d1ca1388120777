// The program's contexts, and what we keep in each.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "lib/cuda/api.hpp"
#include "lib/transport/gpu/driver.hpp"

namespace tagwire::cuda {

/// Loaded once, before anything else in this module runs.
inline constinit Api api;

/// One life of a context. A reset keeps the handle and changes the id, and destroys the streams
/// and events, whose use would then crash. So we never destroy them, and check the id first.
struct Context {
  Context(Handle its_handle, unsigned long long its_id) : handle(its_handle), id(its_id) {}

  const Handle handle;
  const unsigned long long id;
  std::atomic<bool> synchronous = false;  ///< It has CU_CTX_SYNC_MEMOPS.

  std::mutex mutex;                 ///< For what follows.
  std::array<Handle, 2> streams{};  ///< By direction.
  std::vector<Handle> spare_events;
};

/// Makes a context current in this thread, above whichever was.
class Current {
 public:
  /// The context that an allocation belongs to, or else its device's primary one.
  explicit Current(const gpu::Allocation& allocation);
  /// Fails if that life has ended.
  explicit Current(Context& context);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

  [[nodiscard]] int error() const { return error_; }
  /// Only if there is no error. It is never freed.
  [[nodiscard]] Context& context() const { return *context_; }

 private:
  Context* context_ = nullptr;
  int error_;
};

/// What the driver knows of an address. All is zero for memory that it does not know.
struct Attributes {
  /// Only what tells the kind of memory, since every buffer pays for this.
  explicit Attributes(Pointer address);

  int error;
  unsigned type = 0;
  unsigned managed = 0;
  int device = 0;
  Handle context = nullptr;
};

/// The allocation around an address that the driver knows. Its size is 0 if it does not say.
struct Extent {
  explicit Extent(Pointer address);

  Pointer base = 0;
  std::size_t size = 0;
  unsigned long long id = 0;
  unsigned sync_memops = 0;
};

inline Pointer pointer_to(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

}  // namespace tagwire::cuda
