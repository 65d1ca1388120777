// Blocking collectives on plain bytes, for the library's own use (such as making communicators).
// Each returns its first failure, for Call::check.
#pragma once

#include "lib/base/bytes.hpp"
#include "tagwire/types.hpp"

namespace tagwire::mpi {

class Communicator;

Status barrier(Communicator& comm);
/// `all` has room for every rank's `mine`, in rank order. See run_blocking() for `earlier`.
Status allgather(Communicator& comm, Bytes mine, MutableBytes all, const Status& earlier = {});

}  // namespace tagwire::mpi
