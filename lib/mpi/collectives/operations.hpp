// The reduction operations.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <memory>

#include "lib/mpi/binding_support.hpp"
#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

struct Operation {
  using Kernel = Reduction;
  struct User {
    UserFunction function;
    std::size_t most;  ///< Elements in one call.
  };

  Operation() = default;
  Operation(Kernel* its_kernel) : kernel(its_kernel) {}

  /// Without a kernel, `right` must be the result's own memory.
  void operator()(const std::byte* left, const std::byte* right, const Elements& result) const {
    if (kernel == nullptr) return call_user(left, result);
    kernel(left, right, result.base(), result.count());
  }
  void call_user(const std::byte* left, const Elements& result) const;

  // One of these two is set.
  Kernel* kernel = nullptr;
  std::shared_ptr<const User> user;
  bool commutes = false;
};

inline constinit HandleTable<MPI_Op, Operation> user_operations;

/// Checks that `handle` names a reduction that the standard defines on `type`.
[[nodiscard]] bool check_operation(Call& call, MPI_Op handle, const Datatype& type,
                                   Operation& operation);
/// The same for a one-sided call, which also has MPI_REPLACE and MPI_NO_OP. `type` is predefined.
[[nodiscard]] bool check_accumulate_operation(Call& call, MPI_Op handle, const Datatype& type,
                                              AtomicOp& op);

}  // namespace tagwire::mpi
