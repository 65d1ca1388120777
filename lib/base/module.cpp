#include "lib/base/module.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <array>
#include <csignal>
#include <string>

#include "lib/base/standard_descriptors.hpp"
#include "tagwire/types.hpp"

namespace tagwire {
namespace {

/// libinfinipath, which comes with libfabric, takes these over as it is loaded.
constexpr std::array seized{SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT};

void* load_leaving_signals_alone(const std::string& path) {
  std::array<struct sigaction, seized.size()> before{};
  for (std::size_t i = 0; i < seized.size(); ++i) sigaction(seized[i], nullptr, &before[i]);
  void* module = dlopen(path.c_str(), RTLD_NOW);
  for (std::size_t i = 0; i < seized.size(); ++i) sigaction(seized[i], &before[i], nullptr);
  return module;
}

}  // namespace

void* detail::module_symbol(std::string_view name, const char* symbol) {
  reserve_standard_descriptors();
  static const char here = 0;
  Dl_info place{};
  link_map* library = nullptr;
  dladdr1(&here, &place, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP);
  // A program that has this code in itself has no name here, and so finds modules by its run path.
  const std::string_view own_path = library->l_name;
  const std::string path =
      fmt::format("{}libtagwire-{}.so", own_path.substr(0, own_path.rfind('/') + 1), name);
  void* module = load_leaving_signals_alone(path);
  void* found = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (found != nullptr) return found;
  throw Error(Errc::unreachable, fmt::format("cannot load the {} module: {}", name, dlerror()));
}

}  // namespace tagwire
