// Error handlers, and the record of a thread's latest errors that MPI_Error_string reads.
#pragma once

#include <string>

#include "lib/mpi/communicators/communicator.hpp"

namespace tagwire::mpi {

/// What a handler of the user's was made for. Sessions count as communicators.
enum class HandlerKind : std::uint8_t { communicator, window, file };

struct UserHandler {
  UserHandler(MPI_Comm_errhandler_function* its_function, HandlerKind its_kind)
      : function(its_function), kind(its_kind) {}

  MPI_Comm_errhandler_function* function;
  HandlerKind kind;
  std::size_t references = 1;  ///< The user's handles, and communicators.
};

inline constinit HandleTable<MPI_Errhandler, UserHandler> user_handlers;

/// False as for Call's checks.
bool set_handler(Call& call, Communicator& owner, MPI_Errhandler handle,
                 HandlerKind kind = HandlerKind::communicator);

/// Keeps count of the references to the user's handlers.
void assign(const Guard& held, ErrorHandler& place, ErrorHandler handler);

/// Runs the handler of `communicator`, which is null if the error concerns none.
void raise_error(const Communicator* communicator, int error_class, const std::string& message);

}  // namespace tagwire::mpi
