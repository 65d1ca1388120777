// The model's settings, injected failures, devices and contexts.
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "state.hpp"

namespace tagwire::cuda::model {
namespace {

struct KnownError {
  int code;
  const char* name;
  const char* text;
};

constexpr KnownError known_errors[] = {
    {success, "CUDA_SUCCESS", "no error"},
    {invalid_value, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {out_of_memory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {not_initialized, "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
    {4, "CUDA_ERROR_DEINITIALIZED", "the driver is shutting down"},
    {no_device, "CUDA_ERROR_NO_DEVICE", "there is no device"},
    {invalid_device, "CUDA_ERROR_INVALID_DEVICE", "there is no such device"},
    {invalid_context, "CUDA_ERROR_INVALID_CONTEXT", "no context, or a wrong one"},
    {map_failed, "CUDA_ERROR_MAP_FAILED", "a mapping failed"},
    {already_mapped, "CUDA_ERROR_ALREADY_MAPPED", "already mapped"},
    {invalid_handle, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {not_ready, "CUDA_ERROR_NOT_READY", "not ready"},
    {illegal_address, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal address"},
    {context_is_destroyed, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context is destroyed"},
    {already_registered, "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", "already registered"},
    {not_registered, "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", "not registered"},
    {launch_failed, "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
    {not_supported, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
    {999, "CUDA_ERROR_UNKNOWN", "unknown error"},
};

int describe(int code, const char* KnownError::*part, const char** text) {
  const auto* found = std::ranges::find(known_errors, code, &KnownError::code);
  *text = found == std::end(known_errors) ? nullptr : found->*part;
  return *text != nullptr ? success : invalid_value;
}

double setting(const char* name, double usual) {
  const char* text = std::getenv(name);
  if (text == nullptr) return usual;
  char* end = nullptr;
  const double value = std::strtod(text, &end);
  if (end == text || *end != 0 || !(value >= 0))
    misuse((std::string{name} + " must be a number that is not negative").c_str());
  return value;
}

/// Plain data, since destructors at exit may still call the driver.
thread_local std::array<Context*, 64> context_stack;
thread_local std::size_t context_depth = 0;

Context* current_context() {
  return context_depth > 0 ? context_stack[context_depth - 1] : nullptr;
}

/// Null unless it is a handle that may be made current.
Context* context_of(Handle handle) {
  for (Context& context : state().contexts)
    if (&context == handle && (context.primary || context.id != 0)) return &context;
  return nullptr;
}

int push(Handle handle) {
  Context* context = context_of(handle);
  if (context == nullptr) return handle == nullptr ? invalid_value : invalid_context;
  if (context_depth == context_stack.size()) misuse("contexts are pushed and never popped");
  context_stack[context_depth++] = context;
  return success;
}

void activate(Context& context) {
  if (context.id != 0) return;
  context.id = ++state().last_id;
  context.default_stream = &make_stream(context, true);
}

/// Pooled memory has no context, and so outlives it.
void deactivate(Context& context) {
  destroy_streams_and_events(context);
  for (auto it = state().blocks.begin(); it != state().blocks.end();) {
    Block& block = it++->second;
    if (block.context == &context) release(block);
  }
  context.id = 0;
  context.flags = 0;
}

bool is_device(int device) { return device >= 0 && device < state().devices; }

[[gnu::destructor]] void report_leftovers() {
  const std::lock_guard lock{state().mutex};
  if (state().forked) return;
  std::size_t registered = 0;
  std::size_t mappings = 0;
  for (const auto& [base, block] : state().blocks) {
    if (block.kind == Kind::registered) registered += block.size;
    if (block.kind == Kind::imported) ++mappings;
  }
  if (registered + mappings == 0) return;
  std::fprintf(stderr, "cuda model: left at exit: %zu pinned bytes, %zu IPC mappings\n", registered,
               mappings);
}

}  // namespace

State::State()
    : devices(static_cast<int>(setting("TW_CUDA_DEVICES", 2))),
      rate(setting("TW_CUDA_RATE", 0)),
      has_dma_buf(setting("TW_CUDA_DMABUF", 1) != 0),
      write_ordering(setting("TW_CUDA_ORDERED", 1) != 0 ? ordered_for_owner : 0),
      random(static_cast<unsigned>(setting("TW_CUDA_SEED", 1))) {
  for (int device = 0; device < devices; ++device) contexts.push_back({device, true});
  const char* failures = std::getenv("TW_CUDA_FAIL");
  std::istringstream list{failures != nullptr ? failures : ""};
  for (std::string item; std::getline(list, item, ',');) {
    char function[64];
    Injection it{};
    if (std::sscanf(item.c_str(), "%63[^:]:%d:%d:%d", function, &it.skip, &it.count, &it.error) !=
        4)
      misuse("TW_CUDA_FAIL must be FUNCTION:SKIP:COUNT:ERROR, or several with commas between");
    injections[function] = it;
  }
  pthread_atfork([] { state().mutex.lock(); }, [] { state().mutex.unlock(); },
                 [] {
                   state().forked = state().started;
                   state().mutex.unlock();
                 });
}

State& state() {
  static auto* const only = new State;
  return *only;
}

void misuse(const char* what) {
  std::fprintf(stderr, "cuda model: %s\n", what);
  std::abort();
}

int injected(const char* function) {
  for (const char* name : {function, "any"}) {
    const auto found = state().injections.find(name);
    if (found == state().injections.end() || found->second.count <= 0) continue;
    Injection& it = found->second;
    if (it.skip > 0) {
      --it.skip;
    } else {
      --it.count;
      return it.error;
    }
  }
  return success;
}

Call::Call(const char* function, Needs needs) : context(current_context()) {
  if (state().forked || (needs != Needs::nothing && !state().started)) {
    error = not_initialized;
  } else if (needs == Needs::context && (context == nullptr || context->id == 0)) {
    error = context == nullptr ? invalid_context : context_is_destroyed;
  } else if (function != nullptr) {
    error = injected(function);
  }
}

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
extern "C" {

void cuda_model_fail(const char* function, int skip, int count, int error) {
  const std::lock_guard lock{state().mutex};
  state().injections[function] = {skip, count, error};
}

void cuda_model_record(test::ModelRecord* record) {
  const std::lock_guard lock{state().mutex};
  *record = state().record;
  state().record = {};
  state().record.initialized = record->initialized;
  state().record.pinned_bytes = state().record.most_pinned_bytes = record->pinned_bytes;
}

int cuGetErrorName(int code, const char** name) { return describe(code, &KnownError::name, name); }

int cuGetErrorString(int code, const char** text) {
  return describe(code, &KnownError::text, text);
}

int cuDriverGetVersion(int* version) {
  MODEL_ENTER(nothing);
  *version = 13000;
  return success;
}

int cuInit(unsigned flags) {
  MODEL_ENTER(nothing);
  state().record.initialized = 1;
  if (flags != 0) return invalid_value;
  if (state().devices == 0) return no_device;
  if (!state().started) reserve_addresses();
  state().started = true;
  return success;
}

int cuDeviceGetCount(int* count) {
  MODEL_ENTER(start);
  *count = state().devices;
  return success;
}

int cuDeviceGet(int* device, int ordinal) {
  MODEL_ENTER(start);
  if (!is_device(ordinal)) return invalid_device;
  *device = ordinal;
  return success;
}

int cuDeviceGetName(char* name, int length, int device) {
  MODEL_ENTER(start);
  if (!is_device(device)) return invalid_device;
  if (length <= 0) return invalid_value;
  std::snprintf(name, length, "Model of a GPU");
  return success;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  MODEL_ENTER(start);
  if (!is_device(device)) return invalid_device;
  switch (attribute) {
    case device_max_pitch: *value = max_pitch; return success;
    case device_write_ordering: *value = state().write_ordering; return success;
    case device_dma_buf: *value = state().has_dma_buf ? 1 : 0; return success;
    default: return invalid_value;
  }
}

int cuDevicePrimaryCtxRetain(Handle* handle, int device) {
  MODEL_ENTER(start);
  if (!is_device(device)) return invalid_device;
  Context& context = state().contexts[device];
  activate(context);
  ++context.references;
  *handle = &context;
  return success;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  MODEL_ENTER(start);
  if (!is_device(device)) return invalid_device;
  Context& context = state().contexts[device];
  if (context.references == 0) return invalid_context;
  if (--context.references == 0) deactivate(context);
  return success;
}

int cuDevicePrimaryCtxReset_v2(int device) {
  MODEL_ENTER(start);
  if (!is_device(device)) return invalid_device;
  deactivate(state().contexts[device]);
  return success;
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  MODEL_ENTER(start);
  if (!is_device(device)) return invalid_device;
  if (flags == nullptr || active == nullptr) return invalid_value;
  *flags = state().contexts[device].flags;
  *active = state().contexts[device].id != 0 ? 1 : 0;
  return success;
}

int cuCtxCreate_v2(Handle* handle, unsigned flags, int device) {
  MODEL_ENTER(start);
  if (!is_device(device)) return invalid_device;
  auto& all = state().contexts;
  const auto dead = std::find_if(all.begin() + state().devices, all.end(),
                                 [](const Context& it) { return it.id == 0; });
  Context& context = dead != all.end() ? *dead : all.emplace_back();
  context.device = device;
  context.flags = flags;
  activate(context);
  *handle = &context;
  return push(&context);
}

int cuCtxCreate_v4(Handle* handle, void* parameters, unsigned flags, int device) {
  return parameters == nullptr ? cuCtxCreate_v2(handle, flags, device) : not_supported;
}

int cuCtxDestroy_v2(Handle handle) {
  MODEL_ENTER(start);
  Context* context = context_of(handle);
  if (context == nullptr || context->primary) return invalid_context;
  deactivate(*context);
  if (context == call.context) --context_depth;
  return success;
}

int cuCtxPushCurrent_v2(Handle handle) {
  MODEL_ENTER(start);
  return push(handle);
}

int cuCtxPopCurrent_v2(Handle* handle) {
  MODEL_ENTER(start);
  if (call.context == nullptr) return invalid_context;
  if (handle != nullptr) *handle = call.context;
  --context_depth;
  return success;
}

int cuCtxSetCurrent(Handle handle) {
  MODEL_ENTER(start);
  if (handle != nullptr && context_of(handle) == nullptr) return invalid_context;
  if (context_depth > 0) --context_depth;
  return handle == nullptr ? success : push(handle);
}

int cuCtxGetCurrent(Handle* handle) {
  MODEL_ENTER(start);
  *handle = call.context;
  return success;
}

int cuCtxGetDevice(int* device) {
  MODEL_ENTER(context);
  *device = call.context->device;
  return success;
}

int cuCtxGetFlags(unsigned* flags) {
  MODEL_ENTER(context);
  *flags = call.context->flags;
  return success;
}

/// Unlike the pointer's attribute, it promises nothing about copies that are under way.
int cuCtxSetFlags(unsigned flags) {
  MODEL_ENTER(context);
  if (flags > 0xff) return invalid_value;
  call.context->flags = flags;
  return success;
}

int cuCtxGetId(Handle handle, unsigned long long* id) {
  MODEL_ENTER(start);
  const Context* context = handle == nullptr ? call.context : context_of(handle);
  if (context == nullptr) return invalid_context;
  if (context->id == 0) return context_is_destroyed;
  *id = context->id;
  return success;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tagwire::cuda::model
