// Processes of other jobs. Each has a number from the job's size up, which means nothing to anyone
// else and so must never be sent or decide an order.
#pragma once

#include <memory>
#include <string>

#include "lib/mpi/runtime.hpp"

namespace tagwire::detail {
class Strangers;
}

namespace tagwire::mpi {

[[nodiscard]] detail::Strangers strangers();

inline bool is_stranger(Rank process) { return process >= runtime.nodes.size(); }

/// While it lives, the strangers of a group keep their numbers and connections.
class StrangerHold;
/// Null if there are none.
std::shared_ptr<const StrangerHold> hold_strangers(const Ranks& group);

/// An order on which all processes agree. Within a job it is that of the ranks.
bool comes_before(Rank one, Rank other);

/// For a group that has strangers.
NodeLayout layout_across_jobs(const Ranks& group);

/// Such as "world rank 3" or "rank 0 of job 2".
std::string name_of_process(Rank process);

}  // namespace tagwire::mpi
