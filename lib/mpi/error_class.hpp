// The text of error classes. Every error code is its own class.
#pragma once

#include <string>
#include <string_view>

namespace tagwire::mpi {

/// "MPI_ERR_RANK" and so on; empty if there is no such class.
std::string_view error_class_name(int error_class);

/// MPI_Error_string adds `message` to the class's text until this thread's next such error.
void remember_error(int error_class, const std::string& message);

}  // namespace tagwire::mpi
