// Error handlers, and the record of a thread's latest errors that MPI_Error_string reads.
#pragma once

#include <string>

#include "lib/mpi/communicators/communicator.hpp"

namespace tagwire::mpi {

struct UserHandler {
  UserHandler(MPI_Comm_errhandler_function* its_function, bool is_for_windows)
      : function(its_function), for_windows(is_for_windows) {}

  MPI_Comm_errhandler_function* function;
  bool for_windows;
  std::size_t references = 1;  ///< The user's handles, and communicators.
};

inline constinit HandleTable<MPI_Errhandler, UserHandler> user_handlers;

/// False as for Call's checks.
bool set_handler(Call& call, Communicator& owner, MPI_Errhandler handle, bool is_window = false);

/// Keeps count of the references to the user's handlers.
void assign(const Guard& held, ErrorHandler& place, ErrorHandler handler);

/// Runs the handler of `communicator`, which is null if the error concerns none.
void raise_error(const Communicator* communicator, int error_class, const std::string& message);

}  // namespace tagwire::mpi
