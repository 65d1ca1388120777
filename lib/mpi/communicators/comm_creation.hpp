// Making communicators.
#pragma once

#include "lib/mpi/call.hpp"
#include "lib/mpi/communicators/group.hpp"

namespace tagwire::mpi {

/// What holds if the two are offered.
ContextId settled(const ContextId& one, const ContextId& other);

/// Makes a communicator with a handle, and with the parent's error handler and session.
Communicator& derive(const Communicator& parent, const ContextId& context_id, Ranks group, int rank,
                     Ranks remote = {});

/// Makes a communicator of the given `ranks` of the call's, of which only those exchange messages.
/// Others may at once give the same ranks, or ranks that do not overlap. Null if this rank is not
/// among them, or after an error. See run_blocking() for `earlier`.
Communicator* create_among(Call& call, const Ranks& ranks, MPI_Comm* newcomm,
                           const Status& earlier = {});

/// What each rank tells the others in a split.
struct SplitChoice {
  int color;
  int key;
  ContextId context_id;
};

/// The local end of a split, given the choice of each rank of `parent.joint()`. If this rank has no
/// part, returns null and leaves `newcomm` alone.
Communicator* derive_part(const Communicator& parent, std::span<const SplitChoice> choices,
                          MPI_Comm* newcomm);

/// Ends a call that makes a communicator of one or two groups, and has no parent.
int create_from_groups(Call& call, const Group& own, Ranks remote, const char* stringtag,
                       MPI_Info info, MPI_Errhandler errhandler, MPI_Comm* newcomm);

}  // namespace tagwire::mpi
