// The blocking collectives that move data, with and without MPI_IN_PLACE.
#include <algorithm>

#include "suite.hpp"

namespace comparison {
namespace {

using Ints = std::vector<int>;
constexpr int untouched = -1;

/// What `from` has for `to`.
Ints block(int from, int to, int count) {
  Ints values(count);
  for (int i = 0; i < count; ++i) values[i] = from * 1000003 + to * 1009 + i;
  return values;
}

/// Where each rank's block lies in a buffer.
struct Layout {
  template <class BlockOf>
  [[nodiscard]] Ints filled(const BlockOf& block_of) const {
    Ints buffer(total, untouched);
    for (std::size_t rank = 0; rank < counts.size(); ++rank) {
      const Ints values = block_of(static_cast<int>(rank), counts[rank]);
      std::copy(values.begin(), values.end(), buffer.begin() + offsets[rank]);
    }
    return buffer;
  }

  Ints counts;
  Ints offsets;
  int total = 1;
};

struct Trial {
  /// Uneven blocks differ in size, may be empty, and lie in reverse with gaps between them.
  [[nodiscard]] Layout layout(int skew = 0) const {
    Layout result{Ints(ring.size), Ints(ring.size)};
    for (int i = 0; i < ring.size; ++i) {
      const int rank = uneven ? ring.size - 1 - i : i;
      result.counts[rank] = uneven ? count * ((rank + skew + 1) % 3) : count;
      result.offsets[rank] = result.total - 1;
      result.total += result.counts[rank] + (uneven ? 2 : 0);
    }
    return result;
  }

  [[nodiscard]] bool is_root() const { return ring.rank == root; }

  void check(const char* name, const Ints& found, const Ints& expected) const {
    note(name, uneven ? "uneven" : "even", "count", count, "root", root, "in place", in_place,
         digest(found));
    EXPECT(found == expected);
  }

  Ring ring;
  int count;
  int root;
  bool in_place;
  bool uneven;
};

void broadcast(const Trial& trial) {
  const Ints expected = block(trial.root, 0, trial.count);
  Ints data = trial.is_root() ? expected : Ints(trial.count, untouched);
  MPI_Bcast(data.data(), trial.count, MPI_INT, trial.root, trial.ring.comm);
  trial.check("bcast", data, expected);
}

void reduce(const Trial& trial, bool to_all) {
  const Ring& ring = trial.ring;
  Ints expected(trial.count);
  for (int rank = 0; rank < ring.size; ++rank) {
    const Ints theirs = block(rank, 0, trial.count);
    for (int i = 0; i < trial.count; ++i) expected[i] += theirs[i];
  }
  const bool receives = to_all || trial.is_root();
  const bool in_place = trial.in_place && receives;
  Ints mine = block(ring.rank, 0, trial.count);
  Ints sums = in_place ? mine : Ints(trial.count, untouched);
  const void* source = in_place ? MPI_IN_PLACE : mine.data();
  if (to_all) {
    MPI_Allreduce(source, sums.data(), trial.count, MPI_INT, MPI_SUM, ring.comm);
  } else {
    void* target = receives ? sums.data() : nullptr;
    MPI_Reduce(source, target, trial.count, MPI_INT, MPI_SUM, trial.root, ring.comm);
  }
  EXPECT(mine == block(ring.rank, 0, trial.count));
  if (receives) trial.check(to_all ? "allreduce" : "reduce", sums, expected);
}

void gather(const Trial& trial, bool to_all) {
  const Ring& ring = trial.ring;
  const Layout layout = trial.layout();
  const bool receives = to_all || trial.is_root();
  const bool in_place = trial.in_place && receives;
  const int count = layout.counts[ring.rank];
  const Ints mine = block(ring.rank, 0, count);
  Ints all =
      layout.filled([&](int rank, int) { return in_place && rank == ring.rank ? mine : Ints{}; });

  const void* source = in_place ? MPI_IN_PLACE : mine.data();
  MPI_Datatype type = in_place ? MPI_DATATYPE_NULL : MPI_INT;
  int* target = receives ? all.data() : nullptr;
  const int* counts = receives ? layout.counts.data() : nullptr;
  const int* offsets = receives ? layout.offsets.data() : nullptr;
  if (to_all && trial.uneven) {
    MPI_Allgatherv(source, count, type, target, counts, offsets, MPI_INT, ring.comm);
  } else if (to_all) {
    MPI_Allgather(source, count, type, target, count, MPI_INT, ring.comm);
  } else if (trial.uneven) {
    MPI_Gatherv(source, count, type, target, counts, offsets, MPI_INT, trial.root, ring.comm);
  } else {
    MPI_Gather(source, count, type, target, count, MPI_INT, trial.root, ring.comm);
  }
  if (!receives) return;
  trial.check(to_all ? "allgather" : "gather", all,
              layout.filled([](int rank, int its_count) { return block(rank, 0, its_count); }));
}

void scatter(const Trial& trial) {
  const Ring& ring = trial.ring;
  const Layout layout = trial.layout();
  const bool in_place = trial.in_place && trial.is_root();
  const int count = layout.counts[ring.rank];
  const auto block_for = [&](int rank, int its_count) {
    return block(trial.root, rank, its_count);
  };
  Ints all = layout.filled(block_for);
  Ints mine(count, untouched);

  const int* source = trial.is_root() ? all.data() : nullptr;
  void* target = in_place ? MPI_IN_PLACE : mine.data();
  if (trial.uneven) {
    MPI_Scatterv(source, layout.counts.data(), layout.offsets.data(), MPI_INT, target, count,
                 MPI_INT, trial.root, ring.comm);
  } else {
    MPI_Scatter(source, count, MPI_INT, target, count, MPI_INT, trial.root, ring.comm);
  }
  EXPECT(all == layout.filled(block_for));
  if (!in_place) trial.check("scatter", mine, block_for(ring.rank, count));
}

void all_to_all(const Trial& trial) {
  const Ring& ring = trial.ring;
  const Layout layout = trial.layout(ring.rank);  // Symmetric, as MPI_IN_PLACE requires.
  const Ints outgoing = layout.filled([&](int to, int n) { return block(ring.rank, to, n); });
  Ints incoming = trial.in_place ? outgoing : Ints(layout.total, untouched);

  const void* source = trial.in_place ? MPI_IN_PLACE : outgoing.data();
  if (trial.uneven) {
    MPI_Alltoallv(source, layout.counts.data(), layout.offsets.data(), MPI_INT, incoming.data(),
                  layout.counts.data(), layout.offsets.data(), MPI_INT, ring.comm);
  } else {
    MPI_Alltoall(source, trial.count, MPI_INT, incoming.data(), trial.count, MPI_INT, ring.comm);
  }
  trial.check("alltoall", incoming,
              layout.filled([&](int from, int n) { return block(from, ring.rank, n); }));
}

void run_trials(const Ring& ring, int count, int root) {
  broadcast({ring, count, root, false, false});
  for (const bool in_place : {false, true}) {
    for (const bool to_all : {false, true}) reduce({ring, count, root, in_place, false}, to_all);
    for (const bool uneven : {false, true}) {
      const Trial trial{ring, count, root, in_place, uneven};
      for (const bool to_all : {false, true}) gather(trial, to_all);
      scatter(trial);
      all_to_all(trial);
    }
  }
}

/// A rank that has left the barrier tells the last rank, which must not hear it before entering.
void barrier_holds_everyone(const Ring& world) {
  const int last = world.size - 1;
  if (world.rank != last) {
    MPI_Barrier(world.comm);
    MPI_Send(nullptr, 0, MPI_BYTE, last, 1, world.comm);
    return;
  }
  int heard = 0;
  for (const double end = MPI_Wtime() + 0.05; !heard && MPI_Wtime() < end;) {
    MPI_Iprobe(MPI_ANY_SOURCE, 1, world.comm, &heard, MPI_STATUS_IGNORE);
  }
  EXPECT(!heard);
  MPI_Barrier(world.comm);
  for (int rank = 0; rank < last; ++rank) {
    MPI_Recv(nullptr, 0, MPI_BYTE, rank, 1, world.comm, MPI_STATUS_IGNORE);
  }
}

}  // namespace

void collectives(const Ring& world) {
  barrier_holds_everyone(world);

  // No collective may feed this receive.
  int value = untouched;
  MPI_Request bystander = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world.comm, &bystander);

  for (int root = 0; root < world.size; ++root) run_trials(world, 1, root);
  for (const int count : {0, 7, 1031}) run_trials(world, count, count % world.size);
  run_trials(world, quick() ? 9001 : 150001, world.size - 1);

  MPI_Comm backwards_half = MPI_COMM_NULL;
  MPI_Comm_split(world.comm, world.rank % 2, -world.rank, &backwards_half);
  run_trials(Ring(backwards_half), 300, 0);
  MPI_Comm_free(&backwards_half);

  MPI_Send(&world.rank, 1, MPI_INT, world.next, 2, world.comm);
  MPI_Wait(&bystander, MPI_STATUS_IGNORE);
  EXPECT(value == world.previous);
}

}  // namespace comparison
