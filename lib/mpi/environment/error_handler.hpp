// Error handlers.
#pragma once

#include <memory>
#include <string>

#include "lib/mpi/binding_support.hpp"
#include "lib/mpi/communicators/communicator.hpp"

namespace tagwire::mpi {

struct UserHandler {
  UserHandler(std::shared_ptr<const HandlerFunction> its_function, HandlerKind its_kind)
      : function(std::move(its_function)), kind(its_kind) {}

  std::shared_ptr<const HandlerFunction> function;  ///< Shared, since it may free its own handle.
  HandlerKind kind;
  std::size_t references = 1;  ///< The user's handles, and communicators.
};

inline constinit HandleTable<MPI_Errhandler, UserHandler> user_handlers;

/// False as for Call's checks.
bool set_handler(Call& call, Communicator& owner, MPI_Errhandler handle,
                 HandlerKind kind = HandlerKind::communicator);

/// Keeps count of the references to the user's handlers.
void assign(const Guard& held, MPI_Errhandler& place, MPI_Errhandler handler);

/// For a call that has no parent and is given the handler of what it makes. While this lives, that
/// handler gets the thread's next error that concerns no communicator, and `null_handle` with it.
class GivenHandler {
 public:
  explicit GivenHandler(MPI_Errhandler handle, std::uintptr_t null_handle = bits_of(MPI_COMM_NULL));
  GivenHandler(const GivenHandler&) = delete;
  GivenHandler& operator=(const GivenHandler&) = delete;
  ~GivenHandler();
};

/// Runs the handler of `communicator`, which is null if the error concerns none.
void raise_error(const Communicator* communicator, int error_class, const std::string& message);

}  // namespace tagwire::mpi
