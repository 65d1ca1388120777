// Making communicators. The members of each settle its ContextId.
#include "lib/mpi/communicators/comm_creation.hpp"

#include <algorithm>
#include <numeric>

#include "lib/base/hash.hpp"
#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/collectives/forms.hpp"
#include "lib/mpi/environment/error_handler.hpp"

namespace tagwire::mpi {
namespace {

void settle(const void* one, const void* other, void* result, std::size_t /*bytes*/) {
  *static_cast<ContextId*>(result) =
      settled(*static_cast<const ContextId*>(one), *static_cast<const ContextId*>(other));
}

void plan_context_id(Schedule& schedule, Communicator& child) {
  plan_settling(schedule, child.context_id());
  schedule.on_success([&child] { child.take_vci(); });
}

/// `info` is null to keep the parent's hints.
int duplicate(Call call, MPI_Comm comm, const MPI_Info* info, MPI_Comm* newcomm, Form form) {
  Info hints;
  if (!call.enter(comm) || !call.check_pointer(newcomm, "newcomm") ||
      (info != nullptr && !check_hints(call, *info, hints))) {
    return call.error();
  }
  const Communicator& parent = call.communicator();
  Communicator& child =
      derive(parent, ContextId::offer(), parent.own_group(), parent.rank(), parent.remote_group());
  child.topology = parent.topology;
  adopt_hints(child, info != nullptr ? hints : parent.hints);
  *newcomm = child.handle;
  const bool copied = parent.attributes.copy_to(call, comm, child.attributes);
  // Others must not wait for a rank whose callback has failed.
  if (copied || form.kind == Form::Kind::blocking)
    form.run(call, [&](Schedule& it) { plan_context_id(it, child); });
  if (call.error() != MPI_SUCCESS) PMPI_Comm_free(newcomm);
  return call.error();
}

/// Turns the queue's ranks into those of `group`.
bool to_ranks_in(Call& call, const std::vector<Rank>& group, std::vector<int>& ranks) {
  std::vector<int> places(world->size(), MPI_UNDEFINED);
  for (int place = 0; const Rank member : group) places[member] = place++;
  for (int& rank : ranks) rank = places[rank];
  return std::ranges::count(ranks, MPI_UNDEFINED) == 0 ||
         call.reject(MPI_ERR_GROUP, "the group has members that the communicator lacks");
}

/// Only the members of the groups take part, in the parent's context and under `tag`.
Communicator* create(Call& call, Communicator& parent, const Group& group, std::vector<Rank> remote,
                     Tag tag, MPI_Comm* newcomm) {
  if (!call.check_pointer(newcomm, "newcomm")) return nullptr;
  *newcomm = MPI_COMM_NULL;
  const int rank = group.own_rank();
  if (rank == MPI_UNDEFINED) return nullptr;
  std::vector<int> team = remote.empty() ? group.members : both_groups(group.members, remote);
  if (!to_ranks_in(call, parent.own_group(), team)) return nullptr;
  Communicator& child = derive(parent, ContextId::offer(), group.members, rank, std::move(remote));
  child.session = group.session;
  *newcomm = child.handle;
  const Schedule::Owner schedule = Schedule::open(parent, tag);
  schedule->among(team, [&] { plan_context_id(*schedule, child); });
  if (call.check(schedule->finish())) return &child;
  PMPI_Comm_free(newcomm);
  return nullptr;
}

}  // namespace

ContextId settled(const ContextId& one, const ContextId& other) {
  return {std::min(one.id, other.id), std::min(one.vcis, other.vcis)};
}

void plan_settling(Schedule& schedule, ContextId& context_id) {
  const Elements bytes = Elements::of_bytes(&context_id, sizeof context_id);
  plan_allreduce(schedule, Operation{settle}, bytes, bytes);
}

Communicator& derive(const Communicator& parent, const ContextId& context_id,
                     std::vector<Rank> group, int rank, std::vector<Rank> remote) {
  auto* child = new Communicator{context_id, std::move(group), rank, std::move(remote)};
  const Guard guard;
  assign(guard, child->error_handler, parent.error_handler);
  child->session = parent.session;
  child->handle = communicators.add(guard, child).handle;
  return *child;
}

Communicator* split(Call& call, int color, int key, MPI_Comm* newcomm, Groups how,
                    const Status& earlier) {
  if (!call.check_pointer(newcomm, "newcomm")) return nullptr;
  Communicator& all = call.communicator().joint();
  const SplitChoice mine{color, key, ContextId::offer()};
  std::vector<SplitChoice> choices(all.size());
  *newcomm = MPI_COMM_NULL;
  if (!call.check(
          allgather(all, bytes_of(mine), std::as_writable_bytes(std::span{choices}), earlier))) {
    return nullptr;
  }
  return derive_part(call.communicator(), choices, newcomm, how);
}

Communicator* derive_part(const Communicator& parent, std::span<const SplitChoice> choices,
                          MPI_Comm* newcomm, Groups how) {
  Communicator& all = parent.joint();
  const int color = choices[all.rank()].color;
  if (color == MPI_UNDEFINED) return nullptr;
  ContextId context_id = choices[all.rank()].context_id;
  const auto group_among = [&](std::vector<int> ranks) {
    std::erase_if(ranks, [&](int rank) { return choices[rank].color != color; });
    std::ranges::stable_sort(ranks, {}, [&](int rank) { return choices[rank].key; });
    for (int& rank : ranks) {
      context_id = settled(context_id, choices[rank].context_id);
      rank = all.queue_rank(rank);
    }
    return ranks;
  };
  const bool inter = parent.inter() && how == Groups::kept;
  std::vector<int> everyone(all.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  Group own{group_among(inter ? all.sides().near : everyone)};
  std::vector<Rank> remote = inter ? group_among(all.sides().far) : std::vector<Rank>{};
  if (inter && remote.empty()) return nullptr;
  const int rank = own.own_rank();
  Communicator& child = derive(parent, context_id, std::move(own.members), rank, std::move(remote));
  *newcomm = child.handle;
  return &child;
}

int create_from_groups(Call& call, const Group& own, std::vector<Rank> remote,
                       const char* stringtag, MPI_Info info, MPI_Errhandler errhandler,
                       MPI_Comm* newcomm) {
  Info hints;
  if (!call.check_pointer(stringtag, "stringtag") || !check_hints(call, info, hints))
    return call.error();
  const Tag tag{by_string_tag | stable_hash<std::uint64_t>(std::string_view{stringtag})};
  if (Communicator* child = create(call, *world, own, std::move(remote), tag, newcomm)) {
    adopt_hints(*child, hints);
    set_handler(call, *child,
                errhandler == MPI_ERRHANDLER_NULL ? MPI_ERRORS_ARE_FATAL : errhandler);
  }
  return call.error();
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

TAGWIRE_MPI(MPI_Comm_create)(MPI_Comm comm, MPI_Group group, MPI_Comm* newcomm) {
  Call call{__func__};
  const Group* chosen = call.enter(comm) ? check_group(call, group) : nullptr;
  if (chosen == nullptr) return call.error();
  Communicator& parent = call.communicator();
  if (!parent.inter()) {
    create(call, parent, *chosen, {}, Tag{parent.next_collective()}, newcomm);
  } else if (std::vector<int> ranks = chosen->members;
             to_ranks_in(call, parent.own_group(), ranks)) {
    const int rank = chosen->own_rank();
    split(call, rank == MPI_UNDEFINED ? MPI_UNDEFINED : 0, rank, newcomm);
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_create_group)(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* newcomm) {
  Call call{__func__};
  const Group* chosen = call.enter_intra(comm) ? check_group(call, group) : nullptr;
  if (chosen != nullptr && call.check_tag(tag)) {
    create(call, call.communicator(), *chosen, {},
           Tag{by_group_tag | static_cast<std::uint32_t>(tag)}, newcomm);
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_create_from_group)
(MPI_Group group, const char* stringtag, MPI_Info info, MPI_Errhandler errhandler,
 MPI_Comm* newcomm) {
  Call call{__func__};
  const Group* own = check_group(call, group);
  return own != nullptr ? create_from_groups(call, *own, {}, stringtag, info, errhandler, newcomm)
                        : call.error();
}

}  // namespace tagwire::mpi
