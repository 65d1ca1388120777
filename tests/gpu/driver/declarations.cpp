// Compiles only if lib/cuda/api.hpp agrees with the toolkit's cuda.h.
#include "lib/cuda/api.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <string_view>
#include <type_traits>

namespace ours = tagwire::cuda;
using ours::Copy2D, ours::Handle, ours::IpcHandle, ours::Pointer;

#define CHECK_CONSTANT(name, theirs, value) static_assert(ours::name == theirs, #theirs);
TAGWIRE_CUDA_CONSTANTS(CHECK_CONSTANT)

/// Whether they are passed alike. Our Handle stands for any pointer to an incomplete type.
template <class Ours, class Theirs>
constexpr bool alike() {
  if constexpr (std::is_void_v<Ours> || std::is_void_v<Theirs>) {
    return std::is_void_v<Ours> && (std::is_void_v<Theirs> || !requires { sizeof(Theirs); });
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  }
}

template <class... Ours, class... Theirs>
constexpr bool alike(int (*)(Ours...), CUresult (*)(Theirs...)) {
  return sizeof(CUresult) == sizeof(int) && (alike<Ours, Theirs>() && ...);
}

// cuda.h turns the name of an older version into that of the current one.
#define EXPANDED(name) #name
#define CHECK_FUNCTION(name, ...)                                                 \
  static_assert(std::string_view{#name} == EXPANDED(name), #name " is outdated"); \
  static_assert(alike(static_cast<int (*)(__VA_ARGS__)>(nullptr), &::name), #name);
TAGWIRE_CUDA_FUNCTIONS(CHECK_FUNCTION)
TAGWIRE_CUDA_OPTIONAL_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_FIELD(field, theirs)                                                  \
  static_assert(offsetof(ours::Copy2D, field) == offsetof(CUDA_MEMCPY2D, theirs) && \
                    sizeof(ours::Copy2D{}.field) == sizeof(CUDA_MEMCPY2D{}.theirs), \
                #theirs);
#define CHECK_SIDE(side, prefix)             \
  CHECK_FIELD(side.x, prefix##XInBytes)      \
  CHECK_FIELD(side.y, prefix##Y)             \
  CHECK_FIELD(side.type, prefix##MemoryType) \
  CHECK_FIELD(side.host, prefix##Host)       \
  CHECK_FIELD(side.device, prefix##Device)   \
  CHECK_FIELD(side.array, prefix##Array)     \
  CHECK_FIELD(side.pitch, prefix##Pitch)
CHECK_SIDE(from, src)
CHECK_SIDE(to, dst)
CHECK_FIELD(width, WidthInBytes)
CHECK_FIELD(height, Height)
#endif
