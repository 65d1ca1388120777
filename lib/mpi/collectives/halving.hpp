// Reductions by recursive halving, at any radix. Near ranks meet first, which keeps rank order and
// sends the longest messages within a node. The brackets are those of recursive doubling.
#pragma once

#include "lib/mpi/collectives/parts.hpp"

namespace tagwire::mpi {

/// Rabenseifner's algorithms: the halving, and then its way back. All need two ranks.
void halving_reduce(Schedule& schedule, int radix, const Operation& operation, const Elements& mine,
                    const Elements& result, int root);
void halving_allreduce(Schedule& schedule, int radix, const Operation& operation,
                       const Elements& mine, const Elements& result);
void halving_reduce_scatter(Schedule& schedule, int radix, const Operation& operation,
                            const Runs& input, const Elements& result);

}  // namespace tagwire::mpi
