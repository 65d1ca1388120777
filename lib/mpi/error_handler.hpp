// Error handlers, and the record of a thread's latest errors that MPI_Error_string reads.
#pragma once

#include <string>

#include "lib/mpi/communicator.hpp"

namespace tagwire::mpi {

/// Keeps count of the references to the user's handlers.
void assign(const Guard& held, ErrorHandler& place, ErrorHandler handler);

/// Runs the handler of `communicator`, which is null if the error concerns none.
void raise_error(const Communicator* communicator, int error_class, const std::string& message);

}  // namespace tagwire::mpi
