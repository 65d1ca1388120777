// A session is held as a communicator of this rank alone, which has its error handler and its
// buffer.
#pragma once

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

inline constinit HandleTable<MPI_Session, Communicator*> sessions;

/// As Call::enter() for a communicator.
[[nodiscard]] inline bool enter_session(Call& call, MPI_Session handle) {
  Communicator* const* found = sessions.find(handle);
  if (found == nullptr) return call.reject_handle(MPI_ERR_SESSION, "session", bits_of(handle));
  call.set_communicator(*found);
  return true;
}

}  // namespace tagwire::mpi
