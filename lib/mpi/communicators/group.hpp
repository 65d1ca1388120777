// A group: an ordered set of the queue's ranks.
#pragma once

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

struct Group {
  /// MPI_UNDEFINED if this process is no member.
  [[nodiscard]] int own_rank() const;

  Ranks members;
  MPI_Session session = MPI_SESSION_NULL;           ///< That it stems from.
  std::shared_ptr<const StrangerHold> strangers{};  ///< Once it has a handle.
};

inline constinit HandleTable<MPI_Group, Group> groups;

/// Null after raising an error.
const Group* check_group(Call& call, MPI_Group handle);
/// Ends a call that makes a group.
int give_group(Call& call, Group group, MPI_Group* handle);
/// Two groups that are not empty, in an order that both agree on.
Ranks both_groups(const Ranks& one, const Ranks& other);
/// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int compare(const Ranks& one, const Ranks& other);

}  // namespace tagwire::mpi
