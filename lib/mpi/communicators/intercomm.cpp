// The calls that only inter-communicators have.
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/mpi/communicators/meeting.hpp"
#include "lib/mpi/environment/error_handler.hpp"

namespace tagwire::mpi {

TAGWIRE_MPI(MPI_Intercomm_create)
(MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader, int tag,
 MPI_Comm* newintercomm) {
  Call call{__func__};
  if (!call.enter_intra(local_comm) || !call.check_rank(local_leader, "the local leader's") ||
      !call.check_pointer(newintercomm, "newintercomm")) {
    return call.error();
  }
  Communicator& local = call.communicator();
  SwapNotes swap;
  if (local.rank() == local_leader) {
    if (!call.enter(peer_comm) || !call.check_rank(remote_leader, "the remote leader's") ||
        !call.check_tag(tag)) {
      return call.error();
    }
    const Communicator& peer = call.communicator();
    const int other = peer.inter() ? peer.joint().sides().far[remote_leader] : remote_leader;
    const Tag leaders_tag{by_leaders_tag | static_cast<std::uint32_t>(tag)};
    swap = [&peer, other, leaders_tag](const Note& ours) {
      return pass_note(peer.joint(), leaders_tag, other, &ours, true);
    };
    call.set_communicator(&local);
  }
  meet_group(call, {local, local_leader}, swap, newintercomm);
  return call.error();
}

// Every member knows both groups, so the leaders have nothing to do.
TAGWIRE_MPI(MPI_Intercomm_create_from_groups)
(MPI_Group local_group, int /*local_leader*/, MPI_Group remote_group, int /*remote_leader*/,
 const char* stringtag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm* newintercomm) {
  Call call{__func__};
  const GivenHandler given{errhandler};
  const Group* own = check_group(call, local_group);
  const Group* remote = own != nullptr ? check_group(call, remote_group) : nullptr;
  if (remote == nullptr) return call.error();
  if (own->members.empty() || remote->members.empty())
    return call.give(newintercomm, MPI_COMM_NULL, "newintercomm");
  if (!check_apart(call, own->members, remote->members)) return call.error();
  return create_from_groups(call, *own, remote->members, stringtag, info, errhandler, newintercomm);
}

TAGWIRE_MPI(MPI_Intercomm_merge)(MPI_Comm intercomm, int high, MPI_Comm* newintracomm) {
  Call call{__func__};
  if (!call.enter_inter(intercomm) || !call.check_pointer(newintracomm, "newintracomm"))
    return call.error();
  *newintracomm = MPI_COMM_NULL;
  const Communicator& parent = call.communicator();
  const Ranks& own = parent.own_group();
  const Ranks remote = parent.remote_group();
  // Between groups that ask for the same, the order is that of the joint communicator.
  const bool second = parent.joint().sides().near.front() != 0;
  const std::uint64_t order = (high != 0 ? 2 : 0) + (second ? 1 : 0);
  struct {
    ContextId context_id;
    std::uint64_t order;
  } least{ContextId::offer(), order};
  if (!call.check(find_least(parent.joint(), words_of(least)))) return call.error();
  const bool leads = least.order % 2 == order % 2;
  Ranks::Builder both;
  both.add(leads ? own : remote);
  both.add(leads ? remote : own);
  const int rank = parent.rank() + (leads ? 0 : remote.size());
  *newintracomm = derive(parent, least.context_id, both.finish(), rank).handle;
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_remote_size)(MPI_Comm comm, int* size) {
  Call call{__func__};
  return call.enter_inter(comm) ? call.give(size, call.communicator().size(), "size")
                                : call.error();
}

TAGWIRE_MPI(MPI_Comm_remote_group)(MPI_Comm comm, MPI_Group* group) {
  Call call{__func__};
  if (!call.enter_inter(comm)) return call.error();
  return give_group(call, {call.communicator().remote_group(), call.communicator().session}, group);
}

}  // namespace tagwire::mpi
