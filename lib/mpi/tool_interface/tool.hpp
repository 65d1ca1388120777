// What the functions of the tool interface share. They work before MPI_Init and after MPI_Finalize,
// and return their errors without running a handler.
#pragma once

#include <mpi.h>

#include <mutex>
#include <string_view>

#include "lib/mpi/entry_point.hpp"
#include "lib/mpi/handle_table.hpp"

namespace tagwire::mpi::tool {

inline constinit std::mutex mutex;
/// Calls of MPI_T_init_thread, less those of MPI_T_finalize.
inline constinit int users = 0;

/// Runs the body of a function, one at a time.
template <class Body>
int call(const Body& body) {
  const std::lock_guard lock{mutex};
  return users > 0 ? body() : MPI_T_ERR_NOT_INITIALIZED;
}

/// Only within call(). No handle is given twice, and none is one of the ABI's predefined ones.
template <class Handle>
Handle new_handle() {
  static std::uintptr_t last_number = 4096;
  return handle_from<Handle>(++last_number);
}

/// For a result that the caller need not want.
template <class Result>
void offer(Result* place, std::type_identity_t<Result> value) {
  if (place != nullptr) *place = value;
}

template <class Result>
int give(Result* place, std::type_identity_t<Result> value) {
  offer(place, value);
  return place != nullptr ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

/// `length` counts the null byte. With no room, it is set to what all of `text` would take.
void offer_text(std::string_view text, char* out, int* length);

int control_variable_count();
int performance_variable_count();
/// For the last MPI_T_finalize.
void free_control_handles();
void free_performance_sessions();

}  // namespace tagwire::mpi::tool
