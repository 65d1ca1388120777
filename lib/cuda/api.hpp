// Our declarations of CUDA's driver interface, so that nothing needs the toolkit to build.
#pragma once

#include <dlfcn.h>

#include <cstddef>

// NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming): these are CUDA's names.
#define TAGWIRE_CUDA_CONSTANTS(X)                                                    \
  X(success, CUDA_SUCCESS, 0)                                                        \
  X(invalid_value, CUDA_ERROR_INVALID_VALUE, 1)                                      \
  X(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                      \
  X(not_initialized, CUDA_ERROR_NOT_INITIALIZED, 3)                                  \
  X(invalid_context, CUDA_ERROR_INVALID_CONTEXT, 201)                                \
  X(already_mapped, CUDA_ERROR_ALREADY_MAPPED, 208)                                  \
  X(not_ready, CUDA_ERROR_NOT_READY, 600)                                            \
  X(illegal_address, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                \
  X(context_is_destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                      \
  X(launch_failed, CUDA_ERROR_LAUNCH_FAILED, 719)                                    \
  X(not_supported, CUDA_ERROR_NOT_SUPPORTED, 801)                                    \
  X(pointer_context, CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                \
  X(pointer_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                               \
  X(pointer_sync_memops, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6)                        \
  X(pointer_buffer_id, CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                            \
  X(pointer_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                             \
  X(pointer_device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                          \
  X(pointer_range_start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                  \
  X(pointer_range_size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                         \
  X(memory_host, CU_MEMORYTYPE_HOST, 1)                                              \
  X(memory_device, CU_MEMORYTYPE_DEVICE, 2)                                          \
  X(memory_unified, CU_MEMORYTYPE_UNIFIED, 4)                                        \
  X(device_max_pitch, CU_DEVICE_ATTRIBUTE_MAX_PITCH, 11)                             \
  X(device_write_ordering, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, 118) \
  X(device_dma_buf, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124)                      \
  X(ordered_for_owner, CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER, 100)                \
  X(context_sync_memops, CU_CTX_SYNC_MEMOPS, 0x80)                                   \
  X(stream_non_blocking, CU_STREAM_NON_BLOCKING, 1)                                  \
  X(event_without_timing, CU_EVENT_DISABLE_TIMING, 2)                                \
  X(register_portable, CU_MEMHOSTREGISTER_PORTABLE, 1)                               \
  X(attach_global, CU_MEM_ATTACH_GLOBAL, 1)                                          \
  X(ipc_lazy_peer_access, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                     \
  X(handle_dma_buf, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)

// Each returns one of the codes above. From cuCtxSetCurrent on, only programs call them.
#define TAGWIRE_CUDA_FUNCTIONS(X)                                                        \
  X(cuInit, unsigned)                                                                    \
  X(cuDriverGetVersion, int*)                                                            \
  X(cuGetErrorName, int, const char**)                                                   \
  X(cuGetErrorString, int, const char**)                                                 \
  X(cuDeviceGetCount, int*)                                                              \
  X(cuDeviceGet, int*, int)                                                              \
  X(cuDeviceGetName, char*, int, int)                                                    \
  X(cuDeviceGetAttribute, int*, int, int)                                                \
  X(cuDevicePrimaryCtxRetain, Handle*, int)                                              \
  X(cuDevicePrimaryCtxGetState, int, unsigned*, int*)                                    \
  X(cuCtxPushCurrent_v2, Handle)                                                         \
  X(cuCtxPopCurrent_v2, Handle*)                                                         \
  X(cuCtxGetId, Handle, unsigned long long*)                                             \
  X(cuPointerGetAttributes, unsigned, int*, void**, Pointer)                             \
  X(cuPointerSetAttribute, const void*, int, Pointer)                                    \
  X(cuMemHostRegister_v2, void*, std::size_t, unsigned)                                  \
  X(cuMemHostUnregister, void*)                                                          \
  X(cuStreamCreate, Handle*, unsigned)                                                   \
  X(cuStreamSynchronize, Handle)                                                         \
  X(cuMemcpyAsync, Pointer, Pointer, std::size_t, Handle)                                \
  X(cuMemcpy2DAsync_v2, const Copy2D*, Handle)                                           \
  X(cuEventCreate, Handle*, unsigned)                                                    \
  X(cuEventRecord, Handle, Handle)                                                       \
  X(cuEventQuery, Handle)                                                                \
  X(cuEventSynchronize, Handle)                                                          \
  X(cuIpcGetMemHandle, IpcHandle*, Pointer)                                              \
  X(cuIpcOpenMemHandle_v2, Pointer*, IpcHandle, unsigned)                                \
  X(cuIpcCloseMemHandle, Pointer)                                                        \
  X(cuMemGetHandleForAddressRange, void*, Pointer, std::size_t, int, unsigned long long) \
  X(cuCtxSetCurrent, Handle)                                                             \
  X(cuCtxGetCurrent, Handle*)                                                            \
  X(cuCtxSynchronize, void)                                                              \
  X(cuDevicePrimaryCtxReset_v2, int)                                                     \
  X(cuMemAlloc_v2, Pointer*, std::size_t)                                                \
  X(cuMemAllocManaged, Pointer*, std::size_t, unsigned)                                  \
  X(cuMemAllocAsync, Pointer*, std::size_t, Handle)                                      \
  X(cuMemFree_v2, Pointer)                                                               \
  X(cuMemcpyHtoD_v2, Pointer, const void*, std::size_t)                                  \
  X(cuMemcpyDtoH_v2, void*, Pointer, std::size_t)                                        \
  X(cuMemcpyDtoD_v2, Pointer, Pointer, std::size_t)

// These may be null: a driver for CUDA 12.0 lacks the second.
#define TAGWIRE_CUDA_OPTIONAL_FUNCTIONS(X) \
  X(cuCtxGetFlags, unsigned*)              \
  X(cuCtxSetFlags, unsigned)

namespace tagwire::cuda {

using Pointer = unsigned long long;
using Handle = void*;  ///< A context, a stream or an event.

struct IpcHandle {
  char bytes[64];
};

struct Copy2D {
  struct Side {
    std::size_t x;
    std::size_t y;
    int type;
    const void* host;
    Pointer device;  ///< Also for memory_unified.
    Handle array;
    std::size_t pitch;
  };
  Side from;
  Side to;
  std::size_t width;
  std::size_t height;
};

#define TAGWIRE_CUDA_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
TAGWIRE_CUDA_CONSTANTS(TAGWIRE_CUDA_CONSTANT)
#undef TAGWIRE_CUDA_CONSTANT

inline constexpr const char* library_name = "libcuda.so.1";

struct Api {
  /// Null, or the name of a function that the library lacks.
  const char* load(void* library) {
#define TAGWIRE_CUDA_LOAD(name, ...)                              \
  name = reinterpret_cast<decltype(name)>(dlsym(library, #name)); \
  if (name == nullptr) return #name;
    TAGWIRE_CUDA_FUNCTIONS(TAGWIRE_CUDA_LOAD)
#undef TAGWIRE_CUDA_LOAD
#define TAGWIRE_CUDA_TRY(name, ...) name = reinterpret_cast<decltype(name)>(dlsym(library, #name));
    TAGWIRE_CUDA_OPTIONAL_FUNCTIONS(TAGWIRE_CUDA_TRY)
#undef TAGWIRE_CUDA_TRY
    return nullptr;
  }

#define TAGWIRE_CUDA_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  TAGWIRE_CUDA_FUNCTIONS(TAGWIRE_CUDA_MEMBER)
  TAGWIRE_CUDA_OPTIONAL_FUNCTIONS(TAGWIRE_CUDA_MEMBER)
#undef TAGWIRE_CUDA_MEMBER
};

}  // namespace tagwire::cuda
// NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming)
