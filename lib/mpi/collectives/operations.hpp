// The reduction operations.
#pragma once

#include <mpi.h>

#include <cstddef>

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

struct Operation {
  /// result[i] = left[i] op right[i]. `result` is one of the operands or overlaps neither.
  using Kernel = void(const void* left, const void* right, void* result, std::size_t count);

  Operation() = default;
  Operation(Kernel* its_kernel) : kernel(its_kernel) {}

  /// Without a kernel, `right` must be the result's own memory.
  void operator()(const std::byte* left, const std::byte* right, const Elements& result) const {
    if (kernel == nullptr) return call_user(left, result);
    kernel(left, right, result.base(), result.count());
  }
  void call_user(const std::byte* left, const Elements& result) const;

  // One of these three is set.
  Kernel* kernel = nullptr;
  MPI_User_function* user = nullptr;
  MPI_User_function_c* wide_user = nullptr;
  bool commutes = false;
};

inline constinit HandleTable<MPI_Op, Operation> user_operations;

/// Checks that `handle` names a reduction that the standard defines on `type`.
[[nodiscard]] bool check_operation(Call& call, MPI_Op handle, const Datatype& type,
                                   Operation& operation);

}  // namespace tagwire::mpi
