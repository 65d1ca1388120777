// Scans, inclusive and exclusive.
#include "lib/mpi/collectives/accumulator.hpp"

namespace tagwire::mpi {
namespace {

/// Recursive doubling: in each round a rank hears of the run of ranks just below the one it knows.
void recursive_doubling_scan(Schedule& schedule, const Operation& operation, const Elements& mine,
                             const Elements& result, bool inclusive) {
  const int rank = schedule.rank();
  const Elements room = schedule.scratch_like(mine);
  Accumulator total{schedule, operation, mine, inclusive ? result : schedule.scratch_like(mine)};
  if (rank + 1 < schedule.size()) schedule.send(rank + 1, mine);
  for (int distance = 1; distance < schedule.size(); distance *= 2) {
    const bool hears = rank >= distance;
    if (hears) total.absorb_from(rank - distance, room, true);
    if (rank + 2 * distance < schedule.size()) schedule.send(rank + 2 * distance, total.value());
    if (inclusive || !hears) continue;
    distance == 1 ? schedule.copy(room, result) : schedule.reduce(operation, room, result, result);
  }
  if (inclusive && rank == 0) schedule.copy(mine, result);
}

/// Each piece passes up the chain of ranks.
void pipelined_scan(Schedule& schedule, std::size_t piece, const Operation& operation,
                    const Elements& mine, const Elements& result, bool inclusive) {
  const int rank = schedule.rank();
  const bool passes_on = rank + 1 < schedule.size();
  const PipelinePieces pieces{mine, piece};
  Rooms arriving{schedule, pieces.of(mine, 0)};
  Rooms leaving{schedule, pieces.of(mine, 0)};
  const auto room_in = [&](Rooms& rooms, int i) {
    return rooms.at(i % pipeline_window, pieces.of(mine, i));
  };
  const auto receive = [&](int i) {
    if (rank > 0) schedule.recv(rank - 1, room_in(arriving, i));
  };
  slide(schedule, pieces.count(), pipeline_window, receive, [&](int i) {
    Elements total = pieces.of(mine, i);
    if (rank > 0 && (inclusive || passes_on)) {
      const Elements home = inclusive ? pieces.of(result, i) : room_in(leaving, i);
      schedule.reduce(operation, room_in(arriving, i), std::exchange(total, home), home);
    }
    if (passes_on) schedule.send(rank + 1, total);
    if (rank > 0 && !inclusive) schedule.copy(room_in(arriving, i), pieces.of(result, i));
    if (rank == 0 && inclusive) schedule.copy(total, pieces.of(result, i));
  });
}

void plan_any_scan(Schedule& schedule, const Operation& operation, const Elements& mine,
                   const Elements& result, bool inclusive) {
  scan_by(schedule.choose({Collective::scan, shape_of(schedule), mine.bytes()}), schedule,
          operation, mine, result, inclusive);
}

/// Each node scans its own ranks. The leaders scan the nodes' totals, and tell their nodes what
/// comes before them.
void scan_by_nodes(Schedule& schedule, const Operation& operation, const Elements& mine,
                   const Elements& result, bool inclusive) {
  const Levels levels{schedule};
  const Ranks& local = levels.nodes.local;
  const bool is_last = schedule.rank() == local.back();
  const Elements before = schedule.scratch_like(mine);
  const Elements total = inclusive ? result : before;
  if (is_last && !inclusive) schedule.copy(mine, total);
  levels.within_node([&] { plan_any_scan(schedule, operation, mine, result, inclusive); });
  if (is_last && !levels.leads) {
    if (!inclusive) schedule.reduce(operation, result, total, total);
    schedule.send(local.front(), total);
  } else if (levels.leads && !is_last) {
    schedule.recv(local.back(), before);
  }
  schedule.fence();
  levels.among_leaders([&] { plan_exscan(schedule, operation, is_last ? total : before, before); });
  if (levels.nodes.own == 0) return;
  levels.within_node([&] { plan_bcast(schedule, before, 0); });
  inclusive || !levels.leads ? schedule.reduce(operation, before, result, result)
                             : schedule.copy(before, result);
}

}  // namespace

void scan_by(const Method& method, Schedule& schedule, const Operation& operation,
             const Elements& mine, const Elements& result, bool inclusive) {
  switch (method.algorithm) {
    case Algorithm::pipeline:
      return pipelined_scan(schedule, method.piece, operation, mine, result, inclusive);
    case Algorithm::by_nodes: return scan_by_nodes(schedule, operation, mine, result, inclusive);
    default: return recursive_doubling_scan(schedule, operation, mine, result, inclusive);
  }
}

void plan_scan(Schedule& schedule, const Operation& operation, const Elements& mine,
               const Elements& result) {
  plan_any_scan(schedule, operation, mine, result, true);
}

void plan_exscan(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result) {
  plan_any_scan(schedule, operation, mine, result, false);
}

}  // namespace tagwire::mpi
