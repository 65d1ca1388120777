// The algorithms of the collectives. Each writes this rank's steps into a schedule and touches no
// data, so that one description serves every form of a call.
//
// All ranks must choose the same algorithm, so choices depend only on the communicator's size and
// nodes, on whether the job is crowded, on the operation, on lengths in bytes, and on the
// communicator's earlier collectives. They never depend on how a type was made. For MPI_IN_PLACE,
// pass the same memory as input and output. Arguments that matter only at the root are ignored
// elsewhere.
#pragma once

#include "lib/mpi/collectives/parts.hpp"
#include "lib/mpi/collectives/schedule.hpp"

namespace tagwire::mpi {

void plan_barrier(Schedule& schedule);
void plan_bcast(Schedule& schedule, const Elements& data, int root);
/// Its messages are the same at any length, so a rank that has not learnt that can take part.
void plan_tree_bcast(Schedule& schedule, const Elements& data, int root);

/// The forms without a "v" need parts of one length.
void plan_gather(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_gatherv(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_scatter(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_scatterv(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_allgather(Schedule& schedule, const Elements& mine, const Parts& all);
void plan_allgatherv(Schedule& schedule, const Elements& mine, const Parts& all);
/// In place, `outgoing` is the very object `incoming`.
void plan_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming);
void plan_alltoallv(Schedule& schedule, const Parts& outgoing, const Parts& incoming);

/// Operands are combined in rank order, so operations need not commute, and in a grouping that
/// never depends on timing.
void plan_reduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result, int root);
void plan_allreduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                    const Elements& result);
/// With `in_place`, the result may overlap any part of the input.
void plan_reduce_scatter(Schedule& schedule, const Operation& operation, const Parts& input,
                         const Elements& result, bool in_place);
void plan_scan(Schedule& schedule, const Operation& operation, const Elements& mine,
               const Elements& result);
void plan_exscan(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result);

/// The communicator must have a topology.
void plan_neighbor_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming);

}  // namespace tagwire::mpi
