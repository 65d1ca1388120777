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

ArgumentsIn::ArgumentsIn(const char* strings, std::size_t length, int programs) {
  if (strings == tagwire_mpi_sentinels_.argv_null || strings == tagwire_mpi_sentinels_.argvs_null)
    return;
  for (int program = 0; program < programs; ++program) {
    std::vector<StringIn>& row = rows_.emplace_back();
    for (const char* next = strings + program * length;; next += programs * length) {
      if (std::string_view{next, length}.find_first_not_of(' ') == std::string_view::npos) break;
      row.emplace_back(next, length, true);
    }
    std::vector<char*>& pointers = pointers_.emplace_back(row.begin(), row.end());
    pointers.push_back(nullptr);
    lists_.push_back(pointers.data());
  }
}

CommandsIn::CommandsIn(const char* strings, std::size_t length, int programs) {
  for (int program = 0; program < programs; ++program)
    commands_.emplace_back(strings + program * length, length, true);
  pointers_.assign(commands_.begin(), commands_.end());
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
