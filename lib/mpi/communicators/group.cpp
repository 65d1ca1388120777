#include "lib/mpi/communicators/group.hpp"

#include <algorithm>
#include <unordered_map>

namespace tagwire::mpi {
namespace {

enum class Keep : bool { others, chosen };

std::unordered_map<Rank, int> ranks_in(const Group& group) {
  std::unordered_map<Rank, int> ranks;
  for (const Rank member : group.members) ranks.emplace(member, ranks.size());
  return ranks;
}

bool check_member(Call& call, const Group& group, std::int64_t rank) {
  return (rank >= 0 && rank < std::ssize(group.members)) ||
         call.reject(MPI_ERR_RANK, "rank {} is not in the group, whose size is {}", rank,
                     group.members.size());
}

/// `list` calls its argument with each chosen rank, and stops if that or a check of its own fails.
template <class List>
int choose(Call call, MPI_Group handle, Keep keep, MPI_Group* newgroup, const List& list) {
  const Group* group = check_group(call, handle);
  if (group == nullptr) return call.error();
  Group result{{}, group->session};
  std::vector<bool> chosen(group->members.size());
  const auto take = [&](std::int64_t rank) {
    if (!check_member(call, *group, rank)) return false;
    if (chosen[rank]) return call.reject(MPI_ERR_RANK, "rank {} is given twice", rank);
    if (keep == Keep::chosen) result.members.push_back(group->members[rank]);
    chosen[rank] = true;
    return true;
  };
  if (!list(call, take)) return call.error();
  for (std::size_t rank = 0; keep == Keep::others && rank < chosen.size(); ++rank) {
    if (!chosen[rank]) result.members.push_back(group->members[rank]);
  }
  return give_group(call, std::move(result), newgroup);
}

auto listed(int count, const int* ranks) {
  return [=](Call& call, const auto& take) {
    return call.check_array(ranks, count, "ranks") && std::all_of(ranks, ranks + count, take);
  };
}

auto in_ranges(int count, const int (*ranges)[3]) {
  return [=](Call& call, const auto& take) {
    if (!call.check_array(ranges, count, "ranges")) return false;
    for (const auto& [first, last, stride] : std::span{ranges, static_cast<std::size_t>(count)}) {
      if (stride == 0) return call.reject(MPI_ERR_ARG, "a range has a stride of 0");
      for (std::int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
        if (!take(rank)) return false;
      }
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
  Group result{after_sieve ? other->members : std::vector<Rank>{},
               source->members.empty() ? other->session : source->session};
  const auto in_sieve = ranks_in(*other);
  for (const Rank member : source->members) {
    if (in_sieve.contains(member) == (keep == Keep::chosen)) result.members.push_back(member);
  }
  return give_group(call, std::move(result), newgroup);
}

}  // namespace

int Group::own_rank() const {
  const auto found = std::ranges::find(members, world->rank());
  return found != members.end() ? static_cast<int>(found - members.begin()) : MPI_UNDEFINED;
}

const Group* check_group(Call& call, MPI_Group handle) {
  static const Group empty;
  if (!call.enter()) return nullptr;
  const Group* group = handle == MPI_GROUP_EMPTY ? &empty : groups.find(handle);
  if (group == nullptr) call.reject_handle(MPI_ERR_GROUP, "group", bits_of(handle));
  return group;
}

int give_group(Call& call, Group group, MPI_Group* handle) {
  if (call.check_pointer(handle, "newgroup")) {
    *handle =
        group.members.empty() ? MPI_GROUP_EMPTY : groups.add(Guard{}, std::move(group)).handle;
  }
  return call.error();
}

std::vector<Rank> both_groups(std::vector<Rank> one, std::vector<Rank> other) {
  if (other.front() < one.front()) one.swap(other);
  one.insert(one.end(), other.begin(), other.end());
  return one;
}

int compare(std::vector<Rank> one, std::vector<Rank> other) {
  if (one == other) return MPI_IDENT;
  std::ranges::sort(one);
  std::ranges::sort(other);
  return one == other ? MPI_SIMILAR : MPI_UNEQUAL;
}

TAGWIRE_MPI(MPI_Group_size)(MPI_Group group, int* size) {
  Call call{__func__};
  const Group* it = check_group(call, group);
  return it != nullptr ? call.give(size, static_cast<int>(it->members.size()), "size")
                       : call.error();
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
  const auto ranks = ranks_in(*to);
  for (int i = 0; i < n; ++i) {
    if (ranks1[i] == MPI_PROC_NULL) {
      ranks2[i] = MPI_PROC_NULL;
      continue;
    }
    if (!check_member(call, *from, ranks1[i])) break;
    const auto found = ranks.find(from->members[ranks1[i]]);
    ranks2[i] = found != ranks.end() ? found->second : MPI_UNDEFINED;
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
