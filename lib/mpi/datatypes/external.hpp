// external32, the standard's portable form of data.
#pragma once

#include "lib/mpi/datatypes/datatype.hpp"

namespace tagwire::mpi {

[[nodiscard]] std::size_t external_size(const Datatype& type);

/// Between `count` packed elements, which the first may overwrite, and their external form.
void to_external32(const Datatype& type, std::size_t count, std::byte* native, std::byte* external);
void from_external32(const Datatype& type, std::size_t count, std::byte* native,
                     std::byte* external);

}  // namespace tagwire::mpi
