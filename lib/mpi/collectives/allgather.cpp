// Allgathers.
#include <bit>

#include "lib/mpi/collectives/methods.hpp"
#include "lib/mpi/collectives/shared/shared_plan.hpp"

namespace tagwire::mpi {
namespace {

/// Up to here, Bruck's algorithm would rather copy the parts once more than send more messages.
constexpr std::size_t max_rotated_bytes = 16 << 10;

/// Passes each part round the ring. `all` are Parts or Runs.
void ring_allgather(Schedule& schedule, const Elements& mine, const auto& all, int complete) {
  const int steps = schedule.size() - 1;
  const int next = schedule.neighbour(1);
  if (steps == 0) return schedule.copy(mine, all[0]);
  if (next != complete) schedule.send(next, mine);
  const auto receive = [&](int step) {
    if (schedule.rank() == complete) return;
    schedule.recv(schedule.neighbour(-1), all[schedule.neighbour(-step - 1)]);
    if (step == 0) schedule.copy(mine, all[schedule.rank()]);
  };
  slide(schedule, steps, pipeline_window, receive, [&](int step) {
    if (step + 1 < steps && next != complete)
      schedule.send(next, all[schedule.neighbour(-step - 1)]);
  });
}

/// Bruck's algorithm: each round multiplies the run of parts, from its own upwards, that a rank
/// holds. `messages(distance, parts, visit)` visits the messages that carry such a run.
template <class Messages>
void bruck_rounds(Schedule& schedule, int radix, int complete, const Messages& messages) {
  const int size = schedule.size();
  for (int held = 1; held < size; held *= radix) {
    for (int distance = held; distance < std::min(held * radix, size); distance += held) {
      const int parts = std::min(held, size - distance);
      const int to = schedule.neighbour(-distance);
      const int from = schedule.neighbour(distance);
      if (to != complete) messages(0, parts, [&](const Elements& run) { schedule.send(to, run); });
      if (schedule.rank() == complete) continue;
      messages(distance, parts, [&](const Elements& run) { schedule.recv(from, run); });
    }
    schedule.fence();
  }
}

/// The same among a power of two of ranks, whose runs can be aligned. That is recursive doubling.
void doubling_allgather(Schedule& schedule, int radix, const Runs& all, int complete) {
  const int rank = schedule.rank();
  for (int held = 1; held < schedule.size(); held *= radix) {
    for (int bits = held; bits < std::min(held * radix, schedule.size()); bits += held) {
      const int peer = rank ^ bits;
      if (peer != complete) schedule.send(peer, all.run(rank & -held, held));
      if (rank != complete) schedule.recv(peer, all.run(peer & -held, held));
    }
    schedule.fence();
  }
}

/// A run that passes the last rank is two messages.
void bruck_in_place(Schedule& schedule, int radix, const Runs& all, int complete) {
  bruck_rounds(schedule, radix, complete, [&](int distance, int parts, const auto& visit) {
    const int first = schedule.neighbour(distance);
    const int before_end = std::min(parts, schedule.size() - first);
    visit(all.run(first, before_end));
    if (before_end < parts) visit(all.run(0, parts - before_end));
  });
}

/// Gives the parts packed, from the rank's own upwards and round. `start_of(distance)` says where.
template <class StartOf>
Elements bruck_rotated(Schedule& schedule, int radix, const Elements& mine,
                       const StartOf& start_of) {
  const Elements packed = schedule.scratch_bytes(start_of(schedule.size()));
  schedule.copy(mine, packed.slice(0, start_of(1)));
  bruck_rounds(schedule, radix, nobody, [&](int distance, int parts, const auto& visit) {
    visit(packed.slice(start_of(distance), start_of(distance + parts) - start_of(distance)));
  });
  return packed;
}

void bruck_of_listed(Schedule& schedule, int radix, const Elements& mine, const Parts& all) {
  const int size = schedule.size();
  const std::span starts = schedule.scratch_array<std::size_t>(size + 1);
  starts[0] = 0;
  for (int i = 0; i < size; ++i) starts[i + 1] = starts[i] + all[schedule.neighbour(i)].bytes();
  const Elements packed = bruck_rotated(schedule, radix, mine, [&](int i) { return starts[i]; });
  for (int i = 0; i < size; ++i) {
    schedule.copy(packed.slice(starts[i], starts[i + 1] - starts[i]), all[schedule.neighbour(i)]);
  }
}

void bruck_allgather(Schedule& schedule, int radix, const Elements& mine, const Runs& all,
                     int complete) {
  const int rank = schedule.rank();
  const Elements below = all.run(0, rank);
  const Elements above = all.run(rank, schedule.size() - rank);
  const bool aligned = std::has_single_bit(static_cast<unsigned>(schedule.size()));
  if (aligned || complete != nobody || below.bytes() + above.bytes() > max_rotated_bytes) {
    schedule.copy(mine, all[rank]);
    return (aligned ? doubling_allgather : bruck_in_place)(schedule, radix, all, complete);
  }
  const Elements packed = bruck_rotated(schedule, radix, mine, [&](int distance) {
    const int past_end = rank + distance - schedule.size();
    return past_end > 0 ? above.bytes() + all.run(0, past_end).bytes()
                        : all.run(rank, distance).bytes();
  });
  schedule.copy(packed.slice(0, above.bytes()), above);
  schedule.copy(packed.slice(above.bytes(), below.bytes()), below);
}

/// Each node gathers its run of parts, the leaders swap runs, and each node gets the whole.
void allgather_by_nodes(Schedule& schedule, const Elements& mine, const Parts& all) {
  const Levels levels{schedule};
  const Elements whole = all.whole(schedule.size());
  const Parts local = Parts::repeating(all[levels.nodes.local.front()]);
  levels.within_node([&] { plan_gather(schedule, mine, local, 0); });
  levels.among_leaders([&] { allgather_runs(schedule, Runs{all}.by_node(levels.nodes)); });
  levels.within_node([&] { plan_bcast(schedule, whole, 0); });
}

void plan_any_allgather(Schedule& schedule, const Elements& mine, const Parts& all, bool equal) {
  SharedPlan shared{schedule};
  if (shared.allgather(mine, all)) return;
  const Shape shape = equal ? shape_of(schedule) : shape_of(schedule).flat();
  allgather_by(schedule.choose({Collective::allgather, shape, all.bytes(shape.ranks)}), schedule,
               mine, all);
}

}  // namespace

void allgather_runs(Schedule& schedule, const Runs& all, int complete) {
  const Method method = schedule.choose(
      {Collective::allgather, shape_of(schedule).flat(), all.run(0, schedule.size()).bytes()});
  const Elements mine = all[schedule.rank()];
  if (method.algorithm == Algorithm::ring) return ring_allgather(schedule, mine, all, complete);
  bruck_allgather(schedule, method.radix, mine, all, complete);
}

void allgather_by(const Method& method, Schedule& schedule, const Elements& mine,
                  const Parts& all) {
  if (method.algorithm == Algorithm::ring) return ring_allgather(schedule, mine, all, nobody);
  if (method.algorithm == Algorithm::by_nodes) return allgather_by_nodes(schedule, mine, all);
  if (all.is_listed()) return bruck_of_listed(schedule, method.radix, mine, all);
  bruck_allgather(schedule, method.radix, mine, Runs{all}, nobody);
}

void plan_allgather(Schedule& schedule, const Elements& mine, const Parts& all) {
  plan_any_allgather(schedule, mine, all, true);
}

void plan_allgatherv(Schedule& schedule, const Elements& mine, const Parts& all) {
  plan_any_allgather(schedule, mine, all, false);
}

}  // namespace tagwire::mpi
