// Data representations other than the native one: external32, and those that programs register.
#pragma once

#include <map>

#include "lib/mpi/files/file.hpp"

namespace tagwire::mpi {

/// `datarep` becomes null for the native one. False as for Call's checks.
[[nodiscard]] bool check_file_datarep(Call& call, const char* name, const Datarep*& datarep);

/// Serves one call, which it fails if a function of the program's does. Its results then mean
/// nothing.
class Converter {
 public:
  Converter(FileCall& call, const Datarep& datarep) : call_(call), datarep_(datarep) {}

  [[nodiscard]] std::size_t size_in_file(const Datatype& type);
  /// The type with the sizes and extents that it has in the file.
  [[nodiscard]] TypeHold in_file(const Datatype& type);

  /// As transfer_through_view(), a bounded part at a time. The result counts bytes of memory.
  [[nodiscard]] Moved transfer(Direction direction, std::size_t position, const Elements& data);

 private:
  class Stream;

  std::size_t size_of_predefined(const Datatype& type);
  TypeHold rebuilt(const Derived& type);

  FileCall& call_;
  const Datarep& datarep_;
  std::map<const Datatype*, std::size_t> sizes_;
  std::map<const Datatype*, TypeHold> types_;
};

}  // namespace tagwire::mpi
