// The collectives that combine data.
#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/shared/shared_plan.hpp"
#include "lib/mpi/collectives/tree.hpp"

namespace tagwire::mpi {
namespace {

// Sharing out the work takes a message per rank, so each share must be worth one.
constexpr std::size_t min_divided_bytes = std::size_t{32} << 10;
constexpr std::size_t min_share = 1024;

bool worth_dividing(const Schedule& schedule, const Elements& data) {
  return data.bytes() >= std::max(min_divided_bytes, min_share * schedule.size());
}

/// Going by nodes keeps rank order only if each node has a run of ranks.
std::optional<Levels> levels_for(const Schedule& schedule, const Operation& operation, int root) {
  auto levels = Levels::of(schedule, root);
  return levels && (operation.commutes || levels->nodes.consecutive()) ? levels : std::nullopt;
}

/// The reduction of a run of consecutive ranks, which grows at either end. It starts as the input,
/// which is never written, and moves to `home` with the first operand.
class Accumulator {
 public:
  Accumulator(Schedule& schedule, const Operation& operation, Elements input, Elements home)
      : schedule_(schedule),
        operation_(operation),
        value_(std::move(input)),
        home_(std::move(home)) {}

  [[nodiscard]] const Elements& value() const { return value_; }

  void absorb(const Elements& operand, bool of_lower_ranks) {
    schedule_.reduce(operation_, of_lower_ranks ? operand : value_,
                     of_lower_ranks ? value_ : operand, home_);
    value_ = home_;
  }

  /// Waits for all transfers, and absorbs what `peer` sent.
  void absorb_from(int peer, const Elements& room, bool of_lower_ranks) {
    schedule_.recv(peer, room);
    schedule_.fence();
    absorb(room, of_lower_ranks);
  }

 private:
  Schedule& schedule_;
  const Operation& operation_;
  Elements value_;
  Elements home_;
};

/// Leaves each rank with the reduction of its own part, sending every other part once. A rank hears
/// from those below it in falling order and then, likewise, from those above. Needs two ranks.
void reduce_scatter(Schedule& schedule, const Operation& operation, const Parts& input,
                    const Elements& result) {
  const int last = schedule.size() - 1;
  const Elements room = schedule.scratch_like(result);
  const Elements from_last = schedule.scratch_like(result);
  Accumulator lower{schedule, operation, input[schedule.rank()], result};
  Accumulator upper{schedule, operation, from_last, from_last};
  for (int distance = 1; distance <= last; ++distance) {
    const int from = schedule.neighbour(-distance);
    schedule.send(schedule.neighbour(distance), input[schedule.neighbour(distance)]);
    if (from == last) {
      schedule.recv(from, from_last);
      schedule.fence();
    } else {
      (from < schedule.rank() ? lower : upper).absorb_from(from, room, true);
    }
  }
  if (schedule.rank() != last) lower.absorb(upper.value(), false);
}

void tree_reduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result, int root) {
  const Tree tree{schedule.rank(), schedule.size(), root};
  if (!tree.is_root() && tree.children().empty()) return schedule.send(tree.parent(), mine);
  const Elements room = schedule.scratch_like(mine);
  Accumulator total{schedule, operation, mine,
                    tree.is_root() ? result : schedule.scratch_like(mine)};
  for (const Subtree& child : tree.children()) {
    total.absorb_from(child.leader, room, child.leader < schedule.rank());
  }
  if (!tree.is_root()) schedule.send(tree.parent(), total.value());
}

/// Partners compute the same expression, so get the same bits.
void recursive_doubling_allreduce(Schedule& schedule, const Operation& operation,
                                  const Elements& mine, const Elements& result) {
  const int rank = schedule.rank();
  const Players players{schedule.size()};
  const bool paired = rank < 2 * players.pairs;
  if (paired && rank % 2 == 0) {
    schedule.send(rank + 1, mine);
    schedule.fence();
    return schedule.recv(rank + 1, result);
  }
  const Elements room = schedule.scratch_like(mine);
  Accumulator total{schedule, operation, mine, result};
  if (paired) total.absorb_from(rank - 1, room, true);
  const int player = players.player_of(rank);
  for (int bit = 1; bit < players.count; bit *= 2) {
    const int partner = players.rank_of(player ^ bit);
    schedule.send(partner, total.value());
    total.absorb_from(partner, room, partner < rank);
  }
  if (paired) schedule.send(rank - 1, result);
}

/// A reduce-scatter and then an allgather, so a rank sends less than twice its data in all.
void rabenseifner_allreduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                            const Elements& result) {
  const int size = schedule.size();
  const Parts output = Parts::dividing(result, size);
  reduce_scatter(schedule, operation, Parts::dividing(mine, size), output[schedule.rank()]);
  plan_allgatherv(schedule, output[schedule.rank()], output);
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
void reduce_scatter_by_nodes(Schedule& schedule, const Levels& levels, const Operation& operation,
                             const Parts& input, const Elements& result) {
  const Ranks& local = levels.nodes.local;
  const Elements whole = input.whole(schedule.size());
  const Elements total = schedule.rank() == local.front() ? schedule.scratch_like(whole) : whole;
  std::vector<Elements> parts(schedule.size());
  for (int rank = 0; Elements & part : parts) part = same_part_of(total, input[rank++], whole);
  std::vector<Elements> runs;
  runs.reserve(levels.nodes.count());
  for (int node = 0; node < levels.nodes.count(); ++node) {
    const Parts from_first = Parts::listed(std::span{parts}.subspan(levels.nodes.firsts()[node]));
    runs.push_back(from_first.whole(levels.nodes.size_of(node)));
  }
  schedule.among(local, [&] { plan_reduce(schedule, operation, whole, total, 0); });
  levels.among_leaders(schedule, [&] {
    plan_reduce_scatter(schedule, operation, Parts::listed(runs), runs[schedule.rank()], true);
  });
  schedule.among(local, [&] {
    plan_scatterv(schedule, result, Parts::listed(std::span{parts}.subspan(local.front())), 0);
  });
}

/// Recursive doubling: in each round a rank hears of the run of ranks just below the one it knows.
void recursive_doubling_scan(Schedule& schedule, const Operation& operation, const Elements& mine,
                             const Elements& result, bool inclusive) {
  const int rank = schedule.rank();
  const Elements room = schedule.scratch_like(mine);
  Accumulator total{schedule, operation, mine, inclusive ? result : schedule.scratch_like(mine)};
  for (int distance = 1; distance < schedule.size(); distance *= 2) {
    if (rank + distance < schedule.size()) schedule.send(rank + distance, total.value());
    if (rank < distance) continue;
    total.absorb_from(rank - distance, room, true);
    if (inclusive) continue;
    distance == 1 ? schedule.copy(room, result) : schedule.reduce(operation, room, result, result);
  }
  if (inclusive && rank == 0) schedule.copy(mine, result);
}

}  // namespace

void plan_reduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result, int root) {
  const int size = schedule.size();
  if (size == 1) return schedule.copy(mine, result);
  if (const auto levels = levels_for(schedule, operation, root)) {
    const bool leads = levels->nodes.local[levels->local_leader] == schedule.rank();
    const Elements total = schedule.rank() == root ? result
                           : leads                 ? schedule.scratch_like(mine)
                                                   : mine;
    schedule.among(levels->nodes.local,
                   [&] { plan_reduce(schedule, operation, mine, total, levels->local_leader); });
    return levels->among_leaders(
        schedule, [&] { plan_reduce(schedule, operation, total, total, levels->root_leader); });
  }
  const bool by_tree = size == 2 || !worth_dividing(schedule, mine);
  const Grouping grouping = by_tree ? Grouping::tree : Grouping::reduce_scatter;
  SharedPlan shared{schedule};
  if (shared.reduce(operation, grouping, mine, result, root)) return;
  if (by_tree) return tree_reduce(schedule, operation, mine, result, root);
  const Parts input = Parts::dividing(mine, size);
  const Parts output = Parts::dividing(result, size);
  const Elements share =
      schedule.rank() == root ? output[root] : schedule.scratch_like(input[schedule.rank()]);
  reduce_scatter(schedule, operation, input, share);
  plan_gatherv(schedule, share, output, root);
}

void plan_allreduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                    const Elements& result) {
  const int size = schedule.size();
  if (size == 1) return schedule.copy(mine, result);
  if (const auto levels = levels_for(schedule, operation, 0)) {
    schedule.among(levels->nodes.local, [&] { plan_reduce(schedule, operation, mine, result, 0); });
    levels->among_leaders(schedule, [&] { plan_allreduce(schedule, operation, result, result); });
    return schedule.among(levels->nodes.local, [&] { plan_bcast(schedule, result, 0); });
  }
  const bool by_doubling = !worth_dividing(schedule, mine);
  const Grouping grouping = by_doubling ? Grouping::recursive_doubling : Grouping::reduce_scatter;
  SharedPlan shared{schedule};
  if (shared.allreduce(operation, grouping, mine, result)) return;
  if (best_through_first(schedule, mine.bytes())) {
    return allreduce_through_first(schedule, operation, mine, result);
  }
  if (by_doubling) return recursive_doubling_allreduce(schedule, operation, mine, result);
  rabenseifner_allreduce(schedule, operation, mine, result);
}

void plan_reduce_scatter(Schedule& schedule, const Operation& operation, const Parts& input,
                         const Elements& result, bool in_place) {
  const int size = schedule.size();
  if (size == 1) return schedule.copy(input[0], result);
  const Elements whole = input.whole(size);
  const bool by_allreduce = size > 2 && !worth_dividing(schedule, whole);
  if (const auto levels = by_allreduce ? std::nullopt : Levels::of(schedule);
      levels && levels->nodes.consecutive()) {
    return reduce_scatter_by_nodes(schedule, *levels, operation, input, result);
  }
  const Elements share = in_place ? schedule.scratch_like(result) : result;
  const Grouping grouping = by_allreduce ? Grouping::recursive_doubling : Grouping::reduce_scatter;
  if (SharedPlan shared{schedule}; !shared.reduce_scatter(operation, grouping, input, share)) {
    if (by_allreduce) {
      const Elements total = schedule.scratch_like(whole);
      plan_allreduce(schedule, operation, whole, total);
      schedule.fence();
      schedule.copy(same_part_of(total, input[schedule.rank()], whole), share);
    } else {
      reduce_scatter(schedule, operation, input, share);
    }
  }
  schedule.copy(share, result);
}

void plan_scan(Schedule& schedule, const Operation& operation, const Elements& mine,
               const Elements& result) {
  recursive_doubling_scan(schedule, operation, mine, result, true);
}

void plan_exscan(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result) {
  recursive_doubling_scan(schedule, operation, mine, result, false);
}

}  // namespace tagwire::mpi
