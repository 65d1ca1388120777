// The calls that only inter-communicators have.
#include <algorithm>

#include "lib/base/bytes.hpp"
#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/communicators/comm_creation.hpp"

namespace tagwire::mpi {
namespace {

/// What the leader of a group tells the other, before the list of its members.
struct Introduction {
  ContextId context_id;
  std::uint64_t size;
};

/// The way between the two leaders, which only they know.
struct Bridge {
  Communicator* comm = nullptr;
  int leader = 0;
  Tag tag{};
};

/// The leaders swap, and each tells its own group what it has heard. See run_blocking() for
/// `status`.
Status swap_between_groups(Communicator& local, int leader, const Bridge& bridge, Bytes ours,
                           MutableBytes theirs, Status status) {
  const Elements room = Elements::of_bytes(theirs.data(), theirs.size());
  if (bridge.comm != nullptr) {
    const Schedule::Owner schedule = Schedule::open(*bridge.comm, bridge.tag);
    schedule->inherit(status);
    schedule->send(bridge.leader, Elements::of_bytes(ours.data(), ours.size()));
    schedule->recv(bridge.leader, room);
    status = schedule->finish();
  }
  return run_blocking(
      local, [&](Schedule& it) { plan_tree_bcast(it, room, leader); }, status);
}

bool check_apart(Call& call, const std::vector<Rank>& one, const std::vector<Rank>& other) {
  std::vector<Rank> both = both_groups(one, other);
  std::ranges::sort(both);
  const auto twice = std::ranges::adjacent_find(both);
  return twice == both.end() ||
         call.reject(MPI_ERR_GROUP, "world rank {} is in both groups", *twice);
}

}  // namespace

TAGWIRE_MPI(MPI_Intercomm_create)
(MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader, int tag,
 MPI_Comm* newintercomm) {
  Call call{__func__};
  if (!call.enter_intra(local_comm) || !call.check_rank(local_leader, "the local leader's") ||
      !call.check_pointer(newintercomm, "newintercomm")) {
    return call.error();
  }
  Communicator& local = call.communicator();
  Bridge bridge;
  if (local.rank() == local_leader) {
    if (!call.enter(peer_comm) || !call.check_rank(remote_leader, "the remote leader's") ||
        !call.check_tag(tag)) {
      return call.error();
    }
    const Communicator& peer = call.communicator();
    bridge = {&peer.joint(), peer.inter() ? peer.joint().sides().far[remote_leader] : remote_leader,
              Tag{by_leaders_tag | static_cast<std::uint32_t>(tag)}};
    call.set_communicator(&local);
  }

  const std::vector<Rank>& own = local.own_group();
  Introduction ours{ContextId::offer(), own.size()};
  Introduction theirs{};
  Status status = run_blocking(local, [&](Schedule& it) { plan_settling(it, ours.context_id); });
  status = swap_between_groups(local, local_leader, bridge, bytes_of(ours),
                               std::as_writable_bytes(std::span{&theirs, 1}), status);
  std::vector<Rank> remote(status.ok() ? theirs.size : 0);
  status = swap_between_groups(local, local_leader, bridge, std::as_bytes(std::span{own}),
                               std::as_writable_bytes(std::span{remote}), status);
  if (call.check(status) && check_apart(call, own, remote)) {
    const ContextId context_id = settled(ours.context_id, theirs.context_id);
    *newintercomm = derive(local, context_id, own, local.rank(), std::move(remote)).handle;
  }
  return call.error();
}

// Every member knows both groups, so the leaders have nothing to do.
TAGWIRE_MPI(MPI_Intercomm_create_from_groups)
(MPI_Group local_group, int /*local_leader*/, MPI_Group remote_group, int /*remote_leader*/,
 const char* stringtag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm* newintercomm) {
  Call call{__func__};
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
  if (call.enter_inter(intercomm)) split(call, 0, high != 0 ? 1 : 0, newintracomm, Groups::merged);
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
