#include "lib/mpi/communicators/group.hpp"

#include <algorithm>

namespace tagwire::mpi {
namespace {

enum class Keep : bool { others, chosen };

int or_undefined(int place) { return place != Ranks::absent ? place : MPI_UNDEFINED; }

bool check_member(Call& call, const Group& group, std::int64_t rank) {
  return (rank >= 0 && rank < group.members.size()) ||
         call.reject(MPI_ERR_RANK, "rank {} is not in the group, whose size is {}", rank,
                     group.members.size());
}

/// Adds the members of `from` that are in `sieve`, or the others.
void add_sifted(Ranks::Builder& result, const Ranks& from, const Ranks& sieve, Keep keep) {
  for (const int member : from) {
    if (sieve.contains(member) == (keep == Keep::chosen)) result.add(member);
  }
}

/// `list` adds the chosen ranks of a group to a builder, and is false if one of its checks fails.
template <class List>
int choose(Call call, MPI_Group handle, Keep keep, MPI_Group* newgroup, const List& list) {
  const Group* group = check_group(call, handle);
  Ranks::Builder given;
  if (group == nullptr || !list(call, *group, given)) return call.error();
  Ranks ranks = given.finish();
  if (const std::optional<int> twice = ranks.repeated())
    return call.fail(MPI_ERR_RANK, "rank {} is given twice", *twice);
  if (keep == Keep::others) {
    Ranks::Builder others;
    add_sifted(others, Ranks::range(0, group->members.size()), ranks, keep);
    ranks = others.finish();
  }
  return give_group(call, {group->members.select(ranks), group->session}, newgroup);
}

auto listed(int count, const int* ranks) {
  return [=](Call& call, const Group& group, Ranks::Builder& chosen) {
    if (!call.check_array(ranks, count, "ranks")) return false;
    for (const int rank : std::span{ranks, static_cast<std::size_t>(count)}) {
      if (!check_member(call, group, rank)) return false;
      chosen.add(rank);
    }
    return true;
  };
}

auto in_ranges(int count, const int (*ranges)[3]) {
  return [=](Call& call, const Group& group, Ranks::Builder& chosen) {
    if (!call.check_array(ranges, count, "ranges")) return false;
    for (const auto& [first, last, stride] : std::span{ranges, static_cast<std::size_t>(count)}) {
      if (stride == 0) return call.reject(MPI_ERR_ARG, "a range has a stride of 0");
      if (stride > 0 ? last < first : last > first) continue;
      const std::int64_t steps = (std::int64_t{last} - first) / stride;
      if (!check_member(call, group, first) || !check_member(call, group, first + steps * stride))
        return false;
      chosen.add(Ranks::Range{first, static_cast<int>(steps) + 1, stride});
      if (chosen.size() > group.members.size()) break;  // Some rank has been given twice.
    }
    return true;
  };
}

/// The members of `from` that are in `sieve`, or the others. With `after_sieve` those follow its
/// own.
int sift(Call call, MPI_Group from, MPI_Group sieve, Keep keep, bool after_sieve,
         MPI_Group* newgroup) {
  const Group* source = check_group(call, from);
  const Group* other = source != nullptr ? check_group(call, sieve) : nullptr;
  if (other == nullptr) return call.error();
  Ranks::Builder result;
  if (after_sieve) result.add(other->members);
  add_sifted(result, source->members, other->members, keep);
  return give_group(call,
                    {result.finish(), source->members.empty() ? other->session : source->session},
                    newgroup);
}

}  // namespace

int Group::own_rank() const { return or_undefined(members.place_of(world->rank())); }

const Group* check_group(Call& call, MPI_Group handle) {
  static const Group empty;
  if (!call.enter()) return nullptr;
  const Group* group = handle == MPI_GROUP_EMPTY ? &empty : groups.find(handle);
  if (group == nullptr) call.reject_handle(MPI_ERR_GROUP, "group", bits_of(handle));
  return group;
}

int give_group(Call& call, Group group, MPI_Group* handle) {
  if (call.check_pointer(handle, "newgroup")) {
    group.strangers = hold_strangers(group.members);
    *handle =
        group.members.empty() ? MPI_GROUP_EMPTY : groups.add(Guard{}, std::move(group)).handle;
  }
  return call.error();
}

Ranks both_groups(const Ranks& one, const Ranks& other) {
  const bool in_order = comes_before(one.front(), other.front());
  Ranks::Builder both;
  both.add(in_order ? one : other);
  both.add(in_order ? other : one);
  return both.finish();
}

int compare(const Ranks& one, const Ranks& other) {
  if (one == other) return MPI_IDENT;
  const auto is_in_other = [&](Rank member) { return other.contains(member); };
  return one.size() == other.size() && std::ranges::all_of(one, is_in_other) ? MPI_SIMILAR
                                                                             : MPI_UNEQUAL;
}

TAGWIRE_MPI(MPI_Group_size)(MPI_Group group, int* size) {
  Call call{__func__};
  const Group* it = check_group(call, group);
  return it != nullptr ? call.give(size, it->members.size(), "size") : call.error();
}

TAGWIRE_MPI(MPI_Group_rank)(MPI_Group group, int* rank) {
  Call call{__func__};
  const Group* it = check_group(call, group);
  return it != nullptr ? call.give(rank, it->own_rank(), "rank") : call.error();
}

TAGWIRE_MPI(MPI_Group_translate_ranks)
(MPI_Group group1, int n, const int* ranks1, MPI_Group group2, int* ranks2) {
  Call call{__func__};
  const Group* from = check_group(call, group1);
  const Group* to = from != nullptr ? check_group(call, group2) : nullptr;
  if (to == nullptr || !call.check_array(ranks1, n, "ranks1") ||
      !call.check_array(ranks2, n, "ranks2"))
    return call.error();
  for (int i = 0; i < n; ++i) {
    if (ranks1[i] == MPI_PROC_NULL) {
      ranks2[i] = MPI_PROC_NULL;
      continue;
    }
    if (!check_member(call, *from, ranks1[i])) break;
    ranks2[i] = or_undefined(to->members.place_of(from->members[ranks1[i]]));
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Group_compare)(MPI_Group group1, MPI_Group group2, int* result) {
  Call call{__func__};
  const Group* one = check_group(call, group1);
  const Group* other = one != nullptr ? check_group(call, group2) : nullptr;
  return other != nullptr ? call.give(result, compare(one->members, other->members), "result")
                          : call.error();
}

TAGWIRE_MPI(MPI_Group_incl)(MPI_Group group, int n, const int* ranks, MPI_Group* newgroup) {
  return choose(Call{__func__}, group, Keep::chosen, newgroup, listed(n, ranks));
}

TAGWIRE_MPI(MPI_Group_excl)(MPI_Group group, int n, const int* ranks, MPI_Group* newgroup) {
  return choose(Call{__func__}, group, Keep::others, newgroup, listed(n, ranks));
}

TAGWIRE_MPI(MPI_Group_range_incl)(MPI_Group group, int n, int ranges[][3], MPI_Group* newgroup) {
  return choose(Call{__func__}, group, Keep::chosen, newgroup, in_ranges(n, ranges));
}

TAGWIRE_MPI(MPI_Group_range_excl)(MPI_Group group, int n, int ranges[][3], MPI_Group* newgroup) {
  return choose(Call{__func__}, group, Keep::others, newgroup, in_ranges(n, ranges));
}

TAGWIRE_MPI(MPI_Group_union)(MPI_Group group1, MPI_Group group2, MPI_Group* newgroup) {
  return sift(Call{__func__}, group2, group1, Keep::others, true, newgroup);
}

TAGWIRE_MPI(MPI_Group_intersection)(MPI_Group group1, MPI_Group group2, MPI_Group* newgroup) {
  return sift(Call{__func__}, group1, group2, Keep::chosen, false, newgroup);
}

TAGWIRE_MPI(MPI_Group_difference)(MPI_Group group1, MPI_Group group2, MPI_Group* newgroup) {
  return sift(Call{__func__}, group1, group2, Keep::others, false, newgroup);
}

TAGWIRE_MPI(MPI_Group_free)(MPI_Group* group) {
  Call call{__func__};
  if (!call.check_pointer(group, "group") || check_group(call, *group) == nullptr)
    return call.error();
  if (*group != MPI_GROUP_EMPTY) groups.remove(Guard{}, *group);
  *group = MPI_GROUP_NULL;
  return MPI_SUCCESS;
}

}  // namespace tagwire::mpi
