// Making communicators.
#pragma once

#include "lib/mpi/call.hpp"
#include "lib/mpi/communicators/group.hpp"

namespace tagwire::mpi {

/// What holds if the two are offered.
ContextId settled(const ContextId& one, const ContextId& other);

/// Turns each rank's offer into what holds for all.
void plan_settling(Schedule& schedule, ContextId& context_id);

/// Makes a communicator with a handle, and with the parent's error handler and session.
Communicator& derive(const Communicator& parent, const ContextId& context_id,
                     std::vector<Rank> group, int rank, std::vector<Rank> remote = {});

enum class Groups : bool { kept, merged };

/// MPI_Comm_split of the call's communicator. Null if this rank has no part. See
/// run_blocking() for `earlier`.
Communicator* split(Call& call, int color, int key, MPI_Comm* newcomm, Groups how = Groups::kept,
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
                          MPI_Comm* newcomm, Groups how = Groups::kept);

/// Ends a call that makes a communicator of one or two groups, and has no parent.
int create_from_groups(Call& call, const Group& own, std::vector<Rank> remote,
                       const char* stringtag, MPI_Info info, MPI_Errhandler errhandler,
                       MPI_Comm* newcomm);

}  // namespace tagwire::mpi
