#include "lib/runtime/gpu.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>

#include "lib/base/module.hpp"
#include "lib/base/standard_descriptors.hpp"

namespace tagwire::detail {
namespace {

struct GpuKind {
  std::string_view module;
  const char* library;
};

constexpr std::array gpu_kinds{GpuKind{"cuda", "libcuda.so.1"}};

/// A driver is loaded even if the program has not loaded it, since the program may do so later.
/// That does not start it.
FoundDriver search_for_driver(const Settings& settings) {
  if (!settings.gpu) return {nullptr, "TAGWIRE_GPU is 0"};
  reserve_standard_descriptors();
  std::string reasons;
  for (const GpuKind& kind : gpu_kinds) {
    if (!reasons.empty()) reasons += "; ";
    void* library = dlopen(kind.library, RTLD_NOW);
    if (library == nullptr) {
      reasons += dlerror();
      continue;
    }
    try {
      return {module_function<gpu::OpenDriver>(kind.module, "tagwire_open_gpu")(library), {}};
    } catch (const Error& error) {
      warn(fmt::format("GPU buffers cannot be used: {} (TAGWIRE_GPU=0 silences this)",
                       error.what()));
      reasons += error.what();
    }
  }
  return {nullptr, reasons};
}

}  // namespace

const FoundDriver& find_gpu_driver(const Settings& settings) {
  static const auto& found = *new FoundDriver{search_for_driver(settings)};
  return found;
}

}  // namespace tagwire::detail
