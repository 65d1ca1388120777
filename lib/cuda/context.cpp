#include "lib/cuda/context.hpp"

#include <map>

namespace tagwire::cuda {
namespace {

struct Contexts {
  std::mutex mutex;
  std::map<unsigned long long, Context> by_id;
  std::map<int, Handle> primaries;  ///< By ordinal.
};

/// Never destroyed, since a queue may be used while the process exits.
Contexts& contexts() {
  static auto& all = *new Contexts;
  return all;
}

/// We keep our reference, since releasing the last one would destroy our streams.
int find_primary(int ordinal, Handle& primary) {
  int device = 0;
  unsigned flags = 0;
  int active = 0;
  if (const int error = api.cuDeviceGet(&device, ordinal)) return error;
  if (const int error = api.cuDevicePrimaryCtxGetState(device, &flags, &active)) return error;
  const std::lock_guard lock{contexts().mutex};
  Handle& retained = contexts().primaries[ordinal];
  const int error = retained != nullptr && active != 0
                        ? success
                        : api.cuDevicePrimaryCtxRetain(&retained, device);
  primary = retained;
  return error;
}

int find_context(const gpu::Allocation& allocation, Context*& context) {
  Handle handle = allocation.context;
  // Memory from a pool or from cuMemMap belongs to no context.
  if (const int error = handle != nullptr ? success : find_primary(allocation.device, handle))
    return error;
  unsigned long long id = 0;
  if (const int error = api.cuCtxGetId(handle, &id)) return error;
  const std::lock_guard lock{contexts().mutex};
  context = &contexts().by_id.try_emplace(id, handle, id).first->second;
  return success;
}

}  // namespace

Current::Current(const gpu::Allocation& allocation) : error_(find_context(allocation, context_)) {
  if (error_ == success) error_ = api.cuCtxPushCurrent_v2(context_->handle);
}

Current::Current(Context& context) : context_(&context) {
  unsigned long long id = 0;
  error_ = api.cuCtxGetId(context.handle, &id);
  if (error_ != success) return;
  error_ = id == context.id ? api.cuCtxPushCurrent_v2(context.handle) : context_is_destroyed;
}

Current::~Current() {
  Handle popped = nullptr;
  if (error_ == success) api.cuCtxPopCurrent_v2(&popped);
}

Attributes::Attributes(Pointer address) {
  std::array names{pointer_type, pointer_managed, pointer_device, pointer_context};
  std::array<void*, names.size()> places{&type, &managed, &device, static_cast<void*>(&context)};
  error = api.cuPointerGetAttributes(names.size(), names.data(), places.data(), address);
  if (error != success) type = managed = 0;
}

Extent::Extent(Pointer address) {
  std::array names{pointer_range_start, pointer_range_size, pointer_buffer_id, pointer_sync_memops};
  std::array<void*, names.size()> places{&base, &size, &id, &sync_memops};
  if (api.cuPointerGetAttributes(names.size(), names.data(), places.data(), address) != success ||
      address - base >= size) {
    base = address;
    size = 0;
  }
}

}  // namespace tagwire::cuda
