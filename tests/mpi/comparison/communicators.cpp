// Duplicating, splitting, comparing and freeing communicators.
#include <algorithm>
#include <array>

#include "suite.hpp"

namespace comparison {
namespace {

int relation(MPI_Comm one, MPI_Comm other) {
  int result = -1;
  MPI_Comm_compare(one, other, &result);
  return result;
}

/// The same tag travels on both communicators, and is received in the opposite order.
void expect_separate(const Ring& one, const Ring& other) {
  const std::array<int, 2> sent{1, 2};
  std::array<MPI_Request, 2> requests{};
  MPI_Isend(&sent[0], 1, MPI_INT, one.next, 0, one.comm, &requests[0]);
  MPI_Isend(&sent[1], 1, MPI_INT, other.next, 0, other.comm, &requests[1]);
  std::array<int, 2> received{};
  MPI_Status status;
  MPI_Recv(&received[1], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, other.comm, &status);
  expect_envelope(status, other.previous, 0, sizeof(int));
  MPI_Recv(&received[0], 1, MPI_INT, one.previous, 0, one.comm, MPI_STATUS_IGNORE);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT(received == sent);
}

/// Splits by functions of the rank, and checks the members and their order.
MPI_Comm split(const Ring& parent, int (*colour)(int), int (*key)(int)) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(parent.comm, colour(parent.rank), key(parent.rank), &comm);
  EXPECT((comm == MPI_COMM_NULL) == (colour(parent.rank) == MPI_UNDEFINED));
  if (comm == MPI_COMM_NULL) return comm;

  std::vector<int> expected;
  for (int rank = 0; rank < parent.size; ++rank) {
    if (colour(rank) == colour(parent.rank)) expected.push_back(rank);
  }
  std::stable_sort(expected.begin(), expected.end(), [&](int a, int b) { return key(a) < key(b); });
  const Ring part(comm);
  std::vector<int> members(part.size);
  MPI_Allgather(&parent.rank, 1, MPI_INT, members.data(), 1, MPI_INT, comm);
  note("split: rank", part.rank, "of", part.size);
  EXPECT(members == expected);
  return comm;
}

int same(int /*rank*/) { return 0; }
int parity(int rank) { return rank % 2; }
int reversed(int rank) { return -rank; }
int all_but_first(int rank) { return rank == 0 ? MPI_UNDEFINED : 2000000000; }

void free_while_pending(const Ring& world) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world.comm, &comm);
  int value = -1;
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 3, comm, &requests[0]);
  MPI_Issend(&world.rank, 1, MPI_INT, world.next, 3, comm, &requests[1]);
  MPI_Comm_free(&comm);
  MPI_Waitall(2, requests.data(), statuses.data());
  expect_envelope(statuses[0], world.previous, 3, sizeof(int));
  EXPECT(value == world.previous && comm == MPI_COMM_NULL);
}

}  // namespace

void communicators(const Ring& world) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(world.comm, &copy);
  MPI_Comm backwards = split(world, same, reversed);
  MPI_Comm half = split(world, parity, same);
  MPI_Comm quarter = split(Ring(half), parity, reversed);
  MPI_Comm rest = split(Ring(backwards), all_but_first, parity);
  // By now the ranks have made different numbers of communicators.
  MPI_Comm late_copy = MPI_COMM_NULL;
  if (rest != MPI_COMM_NULL) {
    MPI_Comm_dup(rest, &late_copy);
    MPI_Comm_free(&late_copy);
  }
  MPI_Comm_dup(world.comm, &late_copy);

  EXPECT(relation(world.comm, world.comm) == MPI_IDENT);
  EXPECT(relation(world.comm, copy) == MPI_CONGRUENT);
  EXPECT(relation(world.comm, backwards) == (world.size > 1 ? MPI_SIMILAR : MPI_CONGRUENT));
  EXPECT(relation(world.comm, half) == (world.size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT));

  for (MPI_Comm comm : {copy, backwards, half, quarter, rest, late_copy}) {
    if (comm == MPI_COMM_NULL) {
      expect_separate(world, Ring(MPI_COMM_SELF));
      continue;
    }
    expect_separate(world, Ring(comm));
    MPI_Comm_free(&comm);
  }
  for (int i = 0; i < (quick() ? 3 : 50); ++i) free_while_pending(world);
}

}  // namespace comparison
