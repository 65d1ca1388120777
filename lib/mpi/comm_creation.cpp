// Making communicators. The members of each settle its Naming.
#include "lib/mpi/comm_creation.hpp"

#include <algorithm>

#include "lib/base/hash.hpp"
#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/collectives/forms.hpp"
#include "lib/mpi/error_handler.hpp"
#include "lib/mpi/group.hpp"

namespace tagwire::mpi {
namespace {

// Above the numbers of a communicator's own collectives.
constexpr std::uint64_t by_tag = std::uint64_t{1} << 32;
constexpr std::uint64_t by_string = std::uint64_t{1} << 63;

Communicator& derive(const Communicator& parent, const Naming& naming, std::vector<Rank> members,
                     int rank) {
  auto* child = new Communicator{naming, std::move(members), rank};
  const Guard guard;
  assign(guard, child->error_handler, parent.error_handler);
  child->session = parent.session;
  child->handle = communicators.add(guard, child).handle;
  return *child;
}

Naming settled(const Naming& one, const Naming& other) {
  return {std::min(one.id, other.id), std::min(one.channels, other.channels)};
}

void settle(const void* one, const void* other, void* result, std::size_t /*bytes*/) {
  *static_cast<Naming*>(result) =
      settled(*static_cast<const Naming*>(one), *static_cast<const Naming*>(other));
}

void plan_naming(Schedule& schedule, Communicator& child) {
  const Elements naming = Elements::of_bytes(&child.naming(), sizeof(Naming));
  plan_allreduce(schedule, Operation{settle}, naming, naming);
  schedule.on_success([&child] { child.take_channel(); });
}

/// `info` is null to keep the parent's hints.
int duplicate(Call call, MPI_Comm comm, const MPI_Info* info, MPI_Comm* newcomm, Form form) {
  Info hints;
  if (!call.enter(comm) || !call.check_pointer(newcomm, "newcomm") ||
      (info != nullptr && !check_hints(call, *info, hints))) {
    return call.error();
  }
  const Communicator& parent = call.communicator();
  Communicator& child = derive(parent, Naming::offer(), parent.members(), parent.rank());
  child.topology = parent.topology;
  adopt_hints(child, info != nullptr ? hints : parent.hints);
  *newcomm = child.handle;
  const bool copied = parent.attributes.copy_to(call, comm, child.attributes);
  // Others must not wait for a rank whose callback has failed.
  if (copied || form.kind == Form::Kind::blocking)
    form.run(call, [&](Schedule& it) { plan_naming(it, child); });
  if (call.error() != MPI_SUCCESS) PMPI_Comm_free(newcomm);
  return call.error();
}

/// Only the group's members take part, in the parent's context and under `tag`.
Communicator* create(Call& call, Communicator& parent, MPI_Group handle, Tag tag,
                     MPI_Comm* newcomm) {
  const Group* group = check_group(call, handle);
  if (group == nullptr || !call.check_pointer(newcomm, "newcomm")) return nullptr;
  *newcomm = MPI_COMM_NULL;
  const int rank = group->own_rank();
  if (rank == MPI_UNDEFINED) return nullptr;
  std::vector<int> in_parent(world->size(), MPI_UNDEFINED);
  for (int i = 0; i < parent.size(); ++i) in_parent[parent.queue_rank(i)] = i;
  std::vector<int> team(group->members.size());
  std::ranges::transform(group->members, team.begin(),
                         [&](Rank member) { return in_parent[member]; });
  if (std::ranges::count(team, MPI_UNDEFINED) > 0) {
    call.fail(MPI_ERR_GROUP, "the group has members that the communicator lacks");
    return nullptr;
  }
  Communicator& child = derive(parent, Naming::offer(), group->members, rank);
  child.session = group->session;
  *newcomm = child.handle;
  const Schedule::Owner schedule = Schedule::open(parent, tag);
  schedule->among(team, [&] { plan_naming(*schedule, child); });
  if (call.check(schedule->finish())) return &child;
  PMPI_Comm_free(newcomm);
  return nullptr;
}

/// What each rank tells the others in MPI_Comm_split.
struct Choice {
  int color;
  int key;
  Naming naming;
};

}  // namespace

Communicator* split(Call& call, int color, int key, MPI_Comm* newcomm) {
  if (!call.check_pointer(newcomm, "newcomm")) return nullptr;
  Communicator& parent = call.communicator();
  const Choice mine{color, key, Naming::offer()};
  std::vector<Choice> choices(parent.size());
  *newcomm = MPI_COMM_NULL;
  if (!call.check(allgather(parent, bytes_of(mine), std::as_writable_bytes(std::span{choices}))) ||
      color == MPI_UNDEFINED) {
    return nullptr;
  }

  std::vector<int> ranks;  // In the parent, and then in the queue.
  for (int rank = 0; rank < parent.size(); ++rank) {
    if (choices[rank].color == color) ranks.push_back(rank);
  }
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return choices[rank].key; });
  Naming naming = mine.naming;
  for (const int rank : ranks) naming = settled(naming, choices[rank].naming);
  const auto position = std::ranges::find(ranks, parent.rank()) - ranks.begin();
  for (int& rank : ranks) rank = parent.queue_rank(rank);
  Communicator& child = derive(parent, naming, std::move(ranks), static_cast<int>(position));
  *newcomm = child.handle;
  return &child;
}

TAGWIRE_MPI(MPI_Comm_dup)(MPI_Comm comm, MPI_Comm* newcomm) {
  return duplicate(Call{__func__}, comm, nullptr, newcomm, {});
}

TAGWIRE_MPI(MPI_Comm_dup_with_info)(MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm) {
  return duplicate(Call{__func__}, comm, &info, newcomm, {});
}

TAGWIRE_MPI(MPI_Comm_idup)(MPI_Comm comm, MPI_Comm* newcomm, MPI_Request* request) {
  return duplicate(Call{__func__}, comm, nullptr, newcomm, {Form::Kind::nonblocking, request});
}

TAGWIRE_MPI(MPI_Comm_idup_with_info)
(MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm, MPI_Request* request) {
  return duplicate(Call{__func__}, comm, &info, newcomm, {Form::Kind::nonblocking, request});
}

TAGWIRE_MPI(MPI_Comm_split)(MPI_Comm comm, int color, int key, MPI_Comm* newcomm) {
  Call call{__func__};
  if (!call.enter(comm)) return call.error();
  if (color < 0 && color != MPI_UNDEFINED) {
    return call.fail(MPI_ERR_ARG, "color {} is negative and not MPI_UNDEFINED", color);
  }
  split(call, color, key, newcomm);
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_split_type)
(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm* newcomm) {
  Call call{__func__};
  Info hints;
  if (!call.enter(comm) || !check_hints(call, info, hints)) return call.error();
  if (split_type != MPI_UNDEFINED &&
      (split_type < MPI_COMM_TYPE_SHARED || split_type > MPI_COMM_TYPE_RESOURCE_GUIDED)) {
    return call.fail(MPI_ERR_ARG, "{} is no split_type", split_type);
  }
  const std::string* resource = hints.find("mpi_hw_resource_type");
  const bool shared = split_type == MPI_COMM_TYPE_SHARED ||
                      (split_type >= MPI_COMM_TYPE_HW_GUIDED && resource != nullptr &&
                       *resource == "mpi_shared_memory");
  Communicator* child = split(call, shared ? node_of(world->rank()) : MPI_UNDEFINED, key, newcomm);
  if (child != nullptr) adopt_hints(*child, hints);
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_create)(MPI_Comm comm, MPI_Group group, MPI_Comm* newcomm) {
  Call call{__func__};
  if (call.enter(comm))
    create(call, call.communicator(), group, Tag{call.communicator().next_collective()}, newcomm);
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_create_group)(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* newcomm) {
  Call call{__func__};
  if (!call.enter(comm)) return call.error();
  if (tag < 0) return call.fail(MPI_ERR_TAG, "tag {} is negative", tag);
  create(call, call.communicator(), group, Tag{by_tag | static_cast<std::uint32_t>(tag)}, newcomm);
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_create_from_group)
(MPI_Group group, const char* stringtag, MPI_Info info, MPI_Errhandler errhandler,
 MPI_Comm* newcomm) {
  Call call{__func__};
  Info hints;
  if (!call.enter() || !call.check_pointer(stringtag, "stringtag") ||
      !check_hints(call, info, hints))
    return call.error();
  const Tag tag{by_string | stable_hash<std::uint64_t>(std::string_view{stringtag})};
  if (Communicator* child = create(call, *world, group, tag, newcomm)) {
    adopt_hints(*child, hints);
    set_handler(call, *child,
                errhandler == MPI_ERRHANDLER_NULL ? MPI_ERRORS_ARE_FATAL : errhandler);
  }
  return call.error();
}

}  // namespace tagwire::mpi
