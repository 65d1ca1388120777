// A group: an ordered set of the job's ranks.
#pragma once

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

struct Group {
  /// MPI_UNDEFINED if this process is no member.
  [[nodiscard]] int own_rank() const;

  std::vector<Rank> members;
  MPI_Session session = MPI_SESSION_NULL;  ///< That it stems from.
};

inline constinit HandleTable<MPI_Group, Group> groups;

/// Null after raising an error.
const Group* check_group(Call& call, MPI_Group handle);
/// Ends a call that makes a group.
int give_group(Call& call, Group group, MPI_Group* handle);
/// Two groups that are not empty and do not overlap, in an order that both agree on.
std::vector<Rank> both_groups(std::vector<Rank> one, std::vector<Rank> other);
/// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int compare(std::vector<Rank> one, std::vector<Rank> other);

}  // namespace tagwire::mpi
