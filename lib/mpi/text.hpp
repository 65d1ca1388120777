// Strings handed back to the user.
#pragma once

#include <string_view>

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

/// Trailing spaces are no part of an object's name.
inline std::string_view as_name(std::string_view text) {
  text = text.substr(0, MPI_MAX_OBJECT_NAME - 1);
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// Ends a call by storing as much of `text` as fits in `capacity` bytes, a null byte included.
inline int return_text(Call& call, std::string_view text, char* out, std::size_t capacity,
                       int* length) {
  if (call.check_pointer(out, "the string") && call.check_pointer(length, "resultlen")) {
    *length = static_cast<int>(text.copy(out, capacity - 1));
    out[*length] = '\0';
  }
  return call.error();
}

}  // namespace tagwire::mpi
