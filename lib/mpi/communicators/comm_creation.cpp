// Making communicators. The members of each settle its ContextId.
#include "lib/mpi/communicators/comm_creation.hpp"

#include <algorithm>

#include "lib/base/hash.hpp"
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/collectives/forms.hpp"
#include "lib/mpi/environment/error_handler.hpp"
#include "lib/mpi/faults/recovery.hpp"

namespace tagwire::mpi {
namespace {

void plan_context_id(Schedule& schedule, Communicator& child) {
  plan_least(schedule, words_of(child.context_id()));
  // A revocation cannot be meant for it before it has its id.
  recovery_of(child).unlist(child);
  schedule.on_success([&child] {
    child.take_vci();
    recovery_of(child).list(child);
  });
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

/// Its members as ranks of `parent`. Nothing after raising an error.
std::optional<Ranks> check_subgroup(Call& call, const Communicator& parent, const Ranks& group) {
  std::optional<Ranks> ranks = parent.own_group().places_of(group);
  if (!ranks) call.fail(MPI_ERR_GROUP, "the group has members that the communicator lacks");
  return ranks;
}

/// Settles the id of `child` among its `ranks` in the schedule's communicator, or else frees it.
Communicator* settle_among(Call& call, Schedule& schedule, const Ranks& ranks, Communicator& child,
                           MPI_Comm* newcomm) {
  *newcomm = child.handle;
  if (ranks.size() == schedule.size()) {
    plan_context_id(schedule, child);
  } else {
    schedule.among(ranks, [&] { plan_context_id(schedule, child); });
  }
  if (call.check(schedule.finish())) return &child;
  PMPI_Comm_free(newcomm);
  return nullptr;
}

/// Only the members of the groups take part, in the parent's context and under `tag`.
Communicator* create(Call& call, Communicator& parent, const Group& group, Ranks remote, Tag tag,
                     MPI_Comm* newcomm) {
  if (!call.check_pointer(newcomm, "newcomm")) return nullptr;
  *newcomm = MPI_COMM_NULL;
  const int rank = group.own_rank();
  if (rank == MPI_UNDEFINED) return nullptr;
  const std::optional<Ranks> ranks = check_subgroup(
      call, parent, remote.empty() ? group.members : both_groups(group.members, remote));
  if (!ranks) return nullptr;
  Communicator& child = derive(parent, ContextId::offer(), group.members, rank, std::move(remote));
  child.session = group.session;
  return settle_among(call, *Schedule::open(parent, tag), *ranks, child, newcomm);
}

/// MPI_Comm_split of the call's communicator.
int split(Call& call, int color, int key, MPI_Comm* newcomm) {
  if (!call.check_pointer(newcomm, "newcomm")) return call.error();
  Communicator& all = call.communicator().joint();
  const SplitChoice mine{color, key, ContextId::offer()};
  std::vector<SplitChoice> choices(all.size());
  *newcomm = MPI_COMM_NULL;
  if (call.check(allgather(all, bytes_of(mine), std::as_writable_bytes(std::span{choices}))))
    derive_part(call.communicator(), choices, newcomm);
  return call.error();
}

}  // namespace

ContextId settled(const ContextId& one, const ContextId& other) {
  return {std::min(one.id, other.id), std::min(one.vcis, other.vcis)};
}

Communicator& derive(const Communicator& parent, const ContextId& context_id, Ranks group, int rank,
                     Ranks remote) {
  auto* child = group == parent.own_group() && remote == parent.remote_group()
                    ? new Communicator{context_id, parent}
                    : new Communicator{context_id, std::move(group), rank, std::move(remote)};
  const Guard guard;
  assign(guard, child->error_handler, parent.error_handler);
  child->session = parent.session;
  child->handle = communicators.add(guard, child).handle;
  recovery_of(*child).list(*child);
  return *child;
}

Communicator* create_among(Call& call, const Ranks& ranks, MPI_Comm* newcomm,
                           const Status& earlier) {
  if (!call.check_pointer(newcomm, "newcomm")) return nullptr;
  *newcomm = MPI_COMM_NULL;
  Communicator& parent = call.communicator();
  const Schedule::Owner schedule = Schedule::open(parent);
  const int rank = ranks.place_of(parent.rank());
  if (rank == Ranks::absent) return nullptr;
  schedule->inherit(earlier);
  Communicator& child = derive(parent, ContextId::offer(), parent.own_group().select(ranks), rank);
  return settle_among(call, *schedule, ranks, child, newcomm);
}

Communicator* derive_part(const Communicator& parent, std::span<const SplitChoice> choices,
                          MPI_Comm* newcomm) {
  Communicator& all = parent.joint();
  const int color = choices[all.rank()].color;
  if (color == MPI_UNDEFINED) return nullptr;
  ContextId context_id = choices[all.rank()].context_id;
  const auto group_among = [&](const Ranks& candidates) {
    std::vector<int> ranks;
    for (const int rank : candidates) {
      if (choices[rank].color != color) continue;
      ranks.push_back(rank);
      context_id = settled(context_id, choices[rank].context_id);
    }
    std::ranges::stable_sort(ranks, {}, [&](int rank) { return choices[rank].key; });
    return all.own_group().select(Ranks{ranks});
  };
  const Group own{group_among(parent.inter() ? all.sides().near : Ranks::range(0, all.size()))};
  Ranks remote = group_among(all.sides().far);
  if (parent.inter() && remote.empty()) return nullptr;
  Communicator& child = derive(parent, context_id, own.members, own.own_rank(), std::move(remote));
  *newcomm = child.handle;
  return &child;
}

int create_from_groups(Call& call, const Group& own, Ranks remote, const char* stringtag,
                       MPI_Info info, MPI_Errhandler errhandler, MPI_Comm* newcomm) {
  Info hints;
  if (!call.check_pointer(stringtag, "stringtag") || !check_hints(call, info, hints))
    return call.error();
  if (own.own_rank() == MPI_UNDEFINED) return call.give(newcomm, MPI_COMM_NULL, "newcomm");
  // MPI_COMM_WORLD would not do: it lacks the members from other jobs, and may have been revoked.
  const Ranks all = remote.empty() ? own.members : both_groups(own.members, remote);
  const CommunicatorReference parent{
      new Communicator{parentless_id, all, all.place_of(world->rank())}};
  const Tag tag{by_string_tag | stable_hash<std::uint64_t>(std::string_view{stringtag})};
  if (Communicator* child = create(call, *parent, own, std::move(remote), tag, newcomm)) {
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
  return split(call, color, key, newcomm);
}

TAGWIRE_MPI(MPI_Comm_create)(MPI_Comm comm, MPI_Group group, MPI_Comm* newcomm) {
  Call call{__func__};
  const Group* chosen = call.enter(comm) ? check_group(call, group) : nullptr;
  if (chosen == nullptr) return call.error();
  Communicator& parent = call.communicator();
  if (!parent.inter()) {
    create(call, parent, *chosen, {}, Tag{parent.next_collective()}, newcomm);
  } else if (check_subgroup(call, parent, chosen->members)) {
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
  const GivenHandler given{errhandler};
  const Group* own = check_group(call, group);
  return own != nullptr ? create_from_groups(call, *own, {}, stringtag, info, errhandler, newcomm)
                        : call.error();
}

}  // namespace tagwire::mpi
