// Inter-communicators between every third rank and the others.
#include <numeric>

#include "suite.hpp"

namespace comparison {
namespace {

using Ints = std::vector<int>;

struct Across {
  Across(MPI_Comm its_comm, bool is_first) : comm(its_comm), own(its_comm), first(is_first) {
    MPI_Comm_remote_size(comm, &remote);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  }

  /// `count` numbers that no other rank has.
  [[nodiscard]] Ints numbers(int count) const {
    Ints all(count);
    std::iota(all.begin(), all.end(), 1000 * (world_rank + 1));
    return all;
  }

  /// The root's argument, if the last rank of the first group is the root, or of the second.
  [[nodiscard]] int root(bool in_first) const {
    if (in_first != first) return remote - 1;
    return own.rank == own.size - 1 ? MPI_ROOT : MPI_PROC_NULL;
  }

  MPI_Comm comm;
  Ring own;
  bool first;
  int remote = 0;
  int world_rank = 0;
};

void talk_across(const Across& it) {
  std::vector<MPI_Request> sends(it.remote);
  for (int peer = 0; peer < it.remote; ++peer)
    MPI_Isend(&it.world_rank, 1, MPI_INT, peer, 5, it.comm, &sends[peer]);
  Ints heard(it.remote, -1);
  for (int left = it.remote; left > 0; --left) {
    MPI_Status status;
    int number = 0;
    MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 5, it.comm, &status);
    heard.at(status.MPI_SOURCE) = number;
  }
  MPI_Waitall(it.remote, sends.data(), MPI_STATUSES_IGNORE);

  MPI_Group groups[2];
  MPI_Comm_remote_group(it.comm, &groups[0]);
  MPI_Comm_group(MPI_COMM_WORLD, &groups[1]);
  for (int peer = 0, in_world = 0; peer < it.remote; ++peer) {
    MPI_Group_translate_ranks(groups[0], 1, &peer, groups[1], &in_world);
    EXPECT(heard[peer] == in_world);
  }
  for (MPI_Group& group : groups) MPI_Group_free(&group);
  note("rank", it.own.rank, "of", it.own.size, "hears", digest(heard));
  MPI_Barrier(it.comm);
}

void rooted_across(const Across& it, int root, int count) {
  const Ints mine = it.numbers(count * it.remote);
  const Ints counts(it.remote, count);
  Ints places(it.remote);
  for (int i = 0; i < it.remote; ++i) places[i] = (it.remote - 1 - i) * count;
  std::vector<Ints> got(6, Ints(mine.size(), -1));
  got[0] = mine;
  MPI_Bcast(got[0].data(), count, MPI_INT, root, it.comm);
  MPI_Gather(mine.data(), count, MPI_INT, got[1].data(), count, MPI_INT, root, it.comm);
  MPI_Gatherv(mine.data(), count, MPI_INT, got[2].data(), counts.data(), places.data(), MPI_INT,
              root, it.comm);
  MPI_Scatter(mine.data(), count, MPI_INT, got[3].data(), count, MPI_INT, root, it.comm);
  MPI_Scatterv(mine.data(), counts.data(), places.data(), MPI_INT, got[4].data(), count, MPI_INT,
               root, it.comm);
  MPI_Reduce(mine.data(), got[5].data(), count, MPI_INT, MPI_SUM, root, it.comm);
  for (const Ints& each : got) note("rooted", digest(each));
}

void all_across(const Across& it, int count) {
  const Ints mine = it.numbers(count * it.remote * it.own.size);
  const Ints shares(it.own.size, count * it.remote);
  std::vector<Ints> got(5, Ints(mine.size(), -1));
  MPI_Allgather(mine.data(), count, MPI_INT, got[0].data(), count, MPI_INT, it.comm);
  MPI_Alltoall(mine.data(), count, MPI_INT, got[1].data(), count, MPI_INT, it.comm);
  MPI_Allreduce(mine.data(), got[2].data(), count, MPI_INT, MPI_SUM, it.comm);
  MPI_Reduce_scatter(mine.data(), got[3].data(), shares.data(), MPI_INT, MPI_SUM, it.comm);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(mine.data(), got[4].data(), count, MPI_INT, MPI_SUM, it.comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(got[4] == got[2]);
  for (const Ints& each : got) note("all", digest(each));
}

void made_from(const Across& it) {
  MPI_Comm made[3];
  MPI_Comm_dup(it.comm, &made[0]);
  MPI_Comm_split(it.comm, it.own.rank % 2, -it.own.rank, &made[1]);
  MPI_Group own = MPI_GROUP_NULL;
  MPI_Group last = MPI_GROUP_NULL;
  const int chosen = it.own.size - 1;
  MPI_Comm_group(it.comm, &own);
  MPI_Group_incl(own, 1, &chosen, &last);
  MPI_Comm_create(it.comm, last, &made[2]);
  MPI_Group_free(&last);
  MPI_Group_free(&own);
  for (MPI_Comm& comm : made) {
    note("made", comm != MPI_COMM_NULL);
    if (comm == MPI_COMM_NULL) continue;
    int likeness = 0;
    MPI_Comm_compare(it.comm, comm, &likeness);
    note("congruent", likeness == MPI_CONGRUENT);
    talk_across({comm, it.first});
    MPI_Comm_free(&comm);
  }
  for (const bool first_is_high : {false, true}) {
    MPI_Comm merged = MPI_COMM_NULL;
    MPI_Intercomm_merge(it.comm, it.first == first_is_high, &merged);
    EXPECT(Ring(merged).rank == it.own.rank + (it.first == first_is_high ? it.remote : 0));
    int sum = 0;
    MPI_Allreduce(&it.world_rank, &sum, 1, MPI_INT, MPI_SUM, merged);
    note("merged", sum);
    MPI_Comm_free(&merged);
  }
}

}  // namespace

void two_groups(const Ring& world) {
  if (world.size < 2) return;
  const bool first = world.rank % 3 == 1;
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(world.comm, first, -world.rank, &own);
  // The leaders are the last of their groups, and so ranks 0 and 1 of the world.
  MPI_Intercomm_create(own, Ring(own).size - 1, world.comm, first ? 0 : 1, 9, &comm);
  MPI_Comm_free(&own);
  int inter = 0;
  MPI_Comm_test_inter(comm, &inter);
  EXPECT(inter != 0);

  const Across it{comm, first};
  talk_across(it);
  for (const int count : {1, quick() ? 100 : 20000}) {
    for (const bool in_first : {false, true}) rooted_across(it, it.root(in_first), count);
    all_across(it, count);
  }
  made_from(it);
  MPI_Comm_free(&comm);
}

}  // namespace comparison
