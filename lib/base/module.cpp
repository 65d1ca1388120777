#include "lib/base/module.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "tagwire/types.hpp"

namespace tagwire {

void* module_symbol(std::string_view name, const char* symbol) {
  static const char here = 0;
  Dl_info library{};
  dladdr(&here, &library);
  const std::string_view own_path = library.dli_fname;
  const std::string path =
      fmt::format("{}libtagwire-{}.so", own_path.substr(0, own_path.rfind('/') + 1), name);
  void* module = dlopen(path.c_str(), RTLD_NOW);
  void* found = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (found != nullptr) return found;
  throw Error(Errc::unreachable, fmt::format("cannot load the {} module: {}", name, dlerror()));
}

}  // namespace tagwire
