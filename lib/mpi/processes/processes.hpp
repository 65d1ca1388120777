// What the start and the end of MPI have to do for dynamic processes.
#pragma once

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

/// In a spawned job, makes the communicator that MPI_Comm_get_parent gives. It is collective over
/// the job. False is as for Call's checks.
[[nodiscard]] bool meet_parents(Call& call);

/// For those that the program has left behind. They do nothing in a forked child.
void close_all_ports();
void unpublish_all_names();

}  // namespace tagwire::mpi
