// The predefined reduction operations.
#pragma once

#include <mpi.h>

#include <cstddef>

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

/// result[i] = left[i] op right[i]. `result` is one of the operands or overlaps neither.
using Operation = void (*)(const void* left, const void* right, void* result, std::size_t count);

/// Checks that `handle` names a reduction that the standard defines on `type`.
[[nodiscard]] bool check_operation(Call& call, MPI_Op handle, const Datatype& type,
                                   Operation& operation);

}  // namespace tagwire::mpi
