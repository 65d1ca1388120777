// The text of error classes. Each of our error codes is its own class.
#pragma once

#include <mpi.h>

#include <string>
#include <string_view>

namespace tagwire::mpi {

/// The largest that users have added. Under the Guard.
inline constinit int last_error_code = MPI_ERR_LASTCODE;

/// "MPI_ERR_RANK" and so on; empty if there is no such class.
std::string_view error_class_name(int error_class);

/// MPI_Error_string adds `message` to the class's text until this thread's next such error.
void remember_error(int error_class, const std::string& message);

}  // namespace tagwire::mpi
