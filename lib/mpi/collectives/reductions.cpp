// Reduce, allreduce and reduce-scatter.
#include "lib/mpi/collectives/accumulator.hpp"
#include "lib/mpi/collectives/halving.hpp"
#include "lib/mpi/collectives/shared/shared_plan.hpp"
#include "lib/mpi/collectives/tree.hpp"

namespace tagwire::mpi {
namespace {

Method choose_reduction(Collective collective, Schedule& schedule, const Operation& operation,
                        std::size_t bytes, int root = 0) {
  return schedule.choose(
      {collective, shape_of(schedule), bytes, operation.commutes || root == 0, operation.commutes});
}

Grouping grouping_of(const Method& method) {
  switch (method.algorithm) {
    case Algorithm::tree: return Grouping::tree;
    case Algorithm::pipeline: return Grouping::chain;
    case Algorithm::direct: return Grouping::direct;
    default: return Grouping::recursive_doubling;
  }
}

/// Whether a segment has no need to ask the cost model for the brackets.
bool has_fixed_brackets(const Schedule& schedule, std::size_t bytes) {
  return schedule.size() == 2 || bytes <= max_undivided_reduction;
}

/// Leaves each rank with the reduction of its own part, sending every other part once. A rank hears
/// from those below it in falling order and then, likewise, from those above.
void direct_reduce_scatter(Schedule& schedule, const Operation& operation, const Runs& input,
                           const Elements& result) {
  const int last = schedule.size() - 1;
  const int window = reduction_window(result.bytes());
  const Elements from_last = schedule.scratch_like(result);
  Rooms rooms{schedule, result};
  const auto room_for = [&](int step) {
    return schedule.neighbour(-step - 1) == last ? from_last : rooms.at(step % window, result);
  };
  Accumulator lower{schedule, operation, input[schedule.rank()], result};
  Accumulator upper{schedule, operation, from_last, from_last};
  const auto swap = [&](int step) {
    schedule.send(schedule.neighbour(step + 1), input[schedule.neighbour(step + 1)]);
    schedule.recv(schedule.neighbour(-step - 1), room_for(step));
  };
  slide(schedule, last, window, swap, [&](int step) {
    const int from = schedule.neighbour(-step - 1);
    if (from != last) (from < schedule.rank() ? lower : upper).absorb(room_for(step), true);
  });
  if (schedule.rank() != last) lower.absorb(upper.value(), false);
}

/// Each part goes down the ring and round, and ends at its rank. Only one rank of a node sends to
/// another node.
void ring_reduce_scatter(Schedule& schedule, const Operation& operation, const Runs& input,
                         const Elements& result) {
  const int steps = schedule.size() - 1;
  Elements longest = input[0];
  for (int rank = 1; rank <= steps; ++rank) {
    if (input[rank].count() > longest.count()) longest = input[rank];
  }
  Rooms rooms{schedule, longest};
  const auto part_at = [&](int step) { return input[schedule.neighbour(step + 2)]; };
  const auto room_for = [&](int step) {
    return rooms.at(step % (2 * pipeline_window), part_at(step));
  };
  schedule.send(schedule.neighbour(-1), part_at(-1));
  const auto receive = [&](int step) { schedule.recv(schedule.neighbour(1), room_for(step)); };
  slide(schedule, steps, pipeline_window, receive, [&](int step) {
    const Elements room = room_for(step);
    schedule.reduce(operation, part_at(step), room, step + 1 < steps ? room : result);
    if (step + 1 < steps) schedule.send(schedule.neighbour(-1), room);
  });
  schedule.fence();
}

void tree_reduce(Schedule& schedule, int radix, const Operation& operation, const Elements& mine,
                 const Elements& result, int root) {
  const Tree tree{schedule.rank(), schedule.size(), root, radix};
  if (tree.own().ranks == 1) return schedule.send(tree.parent(), mine);
  Rooms rooms{schedule, mine};
  Accumulator total{schedule, operation, mine,
                    tree.is_root() ? result : schedule.scratch_like(mine)};
  tree.for_each_merger([&](int count, int own, const auto& run_at) {
    total.absorb_all(
        count, own, [&](int place) { return run_at(place).leader; }, rooms);
  });
  if (!tree.is_root()) schedule.send(tree.parent(), total.value());
}

void pipelined_reduce(Schedule& schedule, const Method& method, const Operation& operation,
                      const Elements& mine, const Elements& result, int root) {
  const PipelineTree tree{schedule.rank(), schedule.size(), root, method.radix};
  const int children = tree.children();
  const PipelinePieces pieces{mine, method.piece};
  Rooms rooms{schedule, pieces.of(mine, 0)};
  const auto room_for = [&](int i, int child) {
    return rooms.at(i % (2 * pipeline_window) * children + child, pieces.of(mine, i));
  };
  const auto receive = [&](int i) {
    for (int child = 0; child < children; ++child) {
      schedule.recv(tree.child(child), room_for(i, child));
    }
  };
  slide(schedule, pieces.count(), pipeline_window, receive, [&](int i) {
    Elements total = pieces.of(mine, i);
    for (int child = 0; child < children; ++child) {
      const Elements room = room_for(i, child);
      const Elements home = tree.is_root() && child + 1 == children ? pieces.of(result, i) : room;
      schedule.reduce(operation, std::exchange(total, home), room, home);
    }
    if (!tree.is_root()) schedule.send(tree.parent(), total);
  });
}

/// Those who meet compute the same expression, so get the same bits.
void recursive_doubling_allreduce(Schedule& schedule, int radix, const Operation& operation,
                                  const Elements& mine, const Elements& result) {
  const int rank = schedule.rank();
  const Players players{schedule.size()};
  const bool paired = rank < 2 * players.pairs;
  if (paired && rank % 2 == 0) {
    schedule.send(rank + 1, mine);
    schedule.fence();
    return schedule.recv(rank + 1, result);
  }
  Rooms rooms{schedule, mine};
  Accumulator total{schedule, operation, mine, result};
  if (paired) total.absorb_from(rank - 1, rooms.at(0, mine), true);
  const int player = players.player_of(rank);
  for (int width = 1; width < players.count; width *= radix) {
    const int count = std::min(radix, players.count / width);
    const int own = player / width & (count - 1);
    const auto peer_at = [&](int place) { return players.rank_of(player + (place - own) * width); };
    for (int step = 1; step < count; ++step) schedule.send(peer_at(own ^ step), total.value());
    total.absorb_all(count, own, peer_at, rooms);
  }
  if (paired) schedule.send(rank - 1, result);
}

/// The first rank computes the expression of recursive_doubling_allreduce(), so the bits of a
/// result do not depend on whether the node was crowded.
void allreduce_through_first(Schedule& schedule, const Operation& operation, const Elements& mine,
                             const Elements& result) {
  if (schedule.rank() != 0) {
    schedule.send(0, mine);
    schedule.fence();
    return schedule.recv(0, result);
  }
  const int size = schedule.size();
  const std::span values = schedule.scratch_array<Elements>(size);
  values[0] = mine;
  for (int rank = 1; rank < size; ++rank) {
    schedule.recv(rank, values[rank] = schedule.scratch_like(mine));
  }
  schedule.fence();
  const auto fold = [&](int lower, int upper) {
    schedule.reduce(operation, values[lower], values[upper], values[upper]);
  };
  const Players players{size};
  for (int pair = 0; pair < players.pairs; ++pair) fold(2 * pair, 2 * pair + 1);
  for (int bit = 1; bit < players.count; bit *= 2) {
    for (int last = 2 * bit - 1; last < players.count; last += 2 * bit) {
      fold(players.rank_of(last - bit), players.rank_of(last));
    }
  }
  for (int rank = 1; rank < size; ++rank) schedule.send(rank, values.back());
  schedule.copy(values.back(), result);
}

/// Each node reduces the whole, the leaders keep their nodes' runs of parts, and hand those out.
void reduce_scatter_by_nodes(Schedule& schedule, const Operation& operation, const Runs& input,
                             const Elements& result) {
  const Levels levels{schedule};
  const Elements whole = input.run(0, schedule.size());
  const Elements total = levels.leads ? schedule.scratch_like(whole) : whole;
  const Runs parts = input.in(total);
  levels.within_node([&] { plan_reduce(schedule, operation, whole, total, 0); });
  levels.among_leaders([&] {
    const Runs runs = parts.by_node(levels.nodes);
    reduce_scatter_by(
        choose_reduction(Collective::reduce_scatter, schedule, operation, whole.bytes()), schedule,
        operation, runs, runs[schedule.rank()]);
  });
  levels.within_node(
      [&] { scatter_runs(schedule, result, parts.from(levels.nodes.local.front()), 0); });
}

}  // namespace

void reduce_by(const Method& method, Schedule& schedule, const Operation& operation,
               const Elements& mine, const Elements& result, int root) {
  const bool is_root = schedule.rank() == root;
  switch (method.algorithm) {
    case Algorithm::tree: return tree_reduce(schedule, method.radix, operation, mine, result, root);
    case Algorithm::pipeline:
      return pipelined_reduce(schedule, method, operation, mine, result, root);
    case Algorithm::halving:
      return halving_reduce(schedule, method.radix, operation, mine, result, root);
    case Algorithm::by_nodes: {
      const Levels levels{schedule, root};
      const Elements total = is_root ? result : levels.leads ? schedule.scratch_like(mine) : mine;
      levels.within_node(
          [&] { plan_reduce(schedule, operation, mine, total, levels.local_leader); });
      return levels.among_leaders(
          [&] { plan_reduce(schedule, operation, total, total, levels.root_node); });
    }
    default: {
      const Runs input{Parts::dividing(mine, schedule.size())};
      const Runs output = is_root ? input.in(result) : input;
      const Elements share = is_root ? output[root] : schedule.scratch_like(input[schedule.rank()]);
      reduce_scatter_by(method, schedule, operation, input, share);
      gather_runs(schedule, share, output, root);
    }
  }
}

void allreduce_by(const Method& method, Schedule& schedule, const Operation& operation,
                  const Elements& mine, const Elements& result) {
  switch (method.algorithm) {
    case Algorithm::doubling:
      return recursive_doubling_allreduce(schedule, method.radix, operation, mine, result);
    case Algorithm::halving:
      return halving_allreduce(schedule, method.radix, operation, mine, result);
    case Algorithm::by_nodes: {
      const Levels levels{schedule};
      levels.within_node([&] { plan_reduce(schedule, operation, mine, result, 0); });
      levels.among_leaders([&] { plan_allreduce(schedule, operation, result, result); });
      return levels.within_node([&] { plan_bcast(schedule, result, 0); });
    }
    default: {
      const Parts output = Parts::dividing(result, schedule.size());
      const Elements share = output[schedule.rank()];
      reduce_scatter_by(method, schedule, operation, Runs{output}.in(mine), share);
      plan_allgatherv(schedule, share, output);
    }
  }
}

// Each algorithm ends with its transfers finished.
void reduce_scatter_by(const Method& method, Schedule& schedule, const Operation& operation,
                       const Runs& input, const Elements& result) {
  switch (method.algorithm) {
    case Algorithm::direct: return direct_reduce_scatter(schedule, operation, input, result);
    case Algorithm::ring: return ring_reduce_scatter(schedule, operation, input, result);
    case Algorithm::halving:
      return halving_reduce_scatter(schedule, method.radix, operation, input, result);
    case Algorithm::by_nodes: return reduce_scatter_by_nodes(schedule, operation, input, result);
    default: {
      const Elements whole = input.run(0, schedule.size());
      const Elements total = schedule.scratch_like(whole);
      best_through_first(schedule, whole.bytes())
          ? allreduce_through_first(schedule, operation, whole, total)
          : recursive_doubling_allreduce(schedule, method.radix, operation, whole, total);
      schedule.fence();
      schedule.copy(input.in(total)[schedule.rank()], result);
    }
  }
}

void plan_reduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result, int root) {
  if (schedule.size() == 1) return schedule.copy(mine, result);
  const auto method = [&] {
    return choose_reduction(Collective::reduce, schedule, operation, mine.bytes(), root);
  };
  const Grouping grouping =
      has_fixed_brackets(schedule, mine.bytes()) ? Grouping::tree : grouping_of(method());
  SharedPlan shared{schedule};
  if (shared.reduce(operation, grouping, mine, result, root)) return;
  reduce_by(method(), schedule, operation, mine, result, root);
}

void plan_allreduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                    const Elements& result) {
  if (schedule.size() == 1) return schedule.copy(mine, result);
  const auto method = [&] {
    return choose_reduction(Collective::allreduce, schedule, operation, mine.bytes());
  };
  const Grouping grouping = has_fixed_brackets(schedule, mine.bytes())
                                ? Grouping::recursive_doubling
                                : grouping_of(method());
  SharedPlan shared{schedule};
  if (shared.allreduce(operation, grouping, mine, result)) return;
  const Method chosen = method();
  if (chosen.algorithm == Algorithm::doubling && best_through_first(schedule, mine.bytes())) {
    return allreduce_through_first(schedule, operation, mine, result);
  }
  allreduce_by(chosen, schedule, operation, mine, result);
}

void plan_reduce_scatter(Schedule& schedule, const Operation& operation, const Parts& input,
                         const Elements& result, bool in_place) {
  if (schedule.size() == 1) return schedule.copy(input[0], result);
  const Method method = choose_reduction(Collective::reduce_scatter, schedule, operation,
                                         input.bytes(schedule.size()));
  const Elements share = in_place ? schedule.scratch_like(result) : result;
  if (SharedPlan shared{schedule};
      !shared.reduce_scatter(operation, grouping_of(method), input, share)) {
    reduce_scatter_by(method, schedule, operation, Runs{schedule, input}, share);
  }
  schedule.copy(share, result);
}

}  // namespace tagwire::mpi
