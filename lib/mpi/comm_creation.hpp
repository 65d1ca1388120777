// Making communicators.
#pragma once

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

/// MPI_Comm_split of the call's communicator. Null if this rank has no part.
Communicator* split(Call& call, int color, int key, MPI_Comm* newcomm);

}  // namespace tagwire::mpi
