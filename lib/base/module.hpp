// The parts that need other libraries, which are loaded only when they are wanted.
#pragma once

#include <string_view>

#include "tagwire/types.hpp"

namespace tagwire {

namespace detail {
/// Loads libtagwire-NAME.so from beside the library, for good. Throws Error.
/// Exported, since the MPI library is in another directory.
TAGWIRE_API void* module_symbol(std::string_view name, const char* symbol);
}  // namespace detail
using detail::module_symbol;

template <class Function>
Function* module_function(std::string_view name, const char* symbol) {
  return reinterpret_cast<Function*>(module_symbol(name, symbol));
}

}  // namespace tagwire
