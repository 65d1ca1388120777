#include "lib/mpi/bindings/fortran/arguments.hpp"

#include <cstring>
#include <string_view>

namespace tagwire::mpi::fortran {

StringIn::StringIn(const char* text, std::size_t length, bool stripped) {
  std::string_view rest{text, length};
  while (rest.ends_with(' ')) rest.remove_suffix(1);
  while (stripped && rest.starts_with(' ')) rest.remove_prefix(1);
  text_ = rest;
}

// What has no null character has not been written.
StringOut::StringOut(char* text, std::size_t length) : text_(text), length_(length) {
  given_.fill(' ');
}

StringOut::~StringOut() {
  const std::size_t size = strnlen(given_.data(), given_.size());
  if (size == given_.size()) return;
  std::fill(std::copy_n(given_.data(), std::min(size, length_), text_), text_ + length_, ' ');
}

MPI_Aint from_attribute(void* value, int keyval) {
  if (keyval == MPI_WIN_SIZE || tagwire_mpi_is_box(value)) return *static_cast<MPI_Aint*>(value);
  const bool is_predefined = keyval >= MPI_TAG_UB && keyval <= MPI_WIN_MODEL;
  return is_predefined && keyval != MPI_WIN_BASE ? *static_cast<int*>(value)
                                                 : reinterpret_cast<MPI_Aint>(value);
}

}  // namespace tagwire::mpi::fortran
