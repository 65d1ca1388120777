// The collectives of an inter-communicator, whose data goes from each group to the other.
//
// The schedule is that of the joint communicator. Roots and parts are as the user gives them: a
// root is MPI_ROOT, MPI_PROC_NULL or a remote rank, and there is a part for each remote rank.
#pragma once

#include "lib/mpi/collectives/algorithms.hpp"

namespace tagwire::mpi::intercomm {

void plan_bcast(Schedule& schedule, const Elements& data, int root);
void plan_gather(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_scatter(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming);

void plan_reduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result, int root);
void plan_allreduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                    const Elements& result);
/// Here `input` has a part for each rank of the own group.
void plan_reduce_scatter(Schedule& schedule, const Operation& operation, const Parts& input,
                         const Elements& result);

}  // namespace tagwire::mpi::intercomm
