// Blocking collectives on plain bytes, for the library's own use (such as making communicators).
// They fail as the MPI calls of the same names do.
#pragma once

#include "lib/base/bytes.hpp"

namespace tagwire::mpi {

class Communicator;

void barrier(Communicator& comm);
void bcast(Communicator& comm, MutableBytes data, int root);
/// `all` has room for every rank's `mine`, in rank order.
void allgather(Communicator& comm, Bytes mine, MutableBytes all);

}  // namespace tagwire::mpi
