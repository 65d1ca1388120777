// The collectives that combine data.
#include <bit>

#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/tree.hpp"

namespace tagwire::mpi {
namespace {

// Sharing out the work takes a message per rank, so each share must be worth one.
constexpr std::size_t min_shared_bytes = std::size_t{32} << 10;
constexpr std::size_t min_share = 1024;

bool worth_sharing(const Schedule& schedule, const Elements& data) {
  return data.bytes() >= std::max(min_shared_bytes, min_share * schedule.size());
}

/// The reduction of a run of consecutive ranks, which grows at either end. It starts as the input,
/// which is never written, and moves to `home` with the first operand.
class Accumulator {
 public:
  Accumulator(Schedule& schedule, Operation operation, Elements input, Elements home)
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
  Operation operation_;
  Elements value_;
  Elements home_;
};

/// Leaves each rank with the reduction of its own part, sending every other part once. A rank hears
/// from those below it in falling order and then, likewise, from those above. Needs two ranks.
void reduce_scatter(Schedule& schedule, Operation operation, const Parts& input,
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

void tree_reduce(Schedule& schedule, Operation operation, const Elements& mine,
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

/// Recursive doubling among a power of two of ranks. To leave that many, the first few odd ranks
/// stand in for their even neighbours. Partners compute the same expression, so get the same bits.
void doubling_allreduce(Schedule& schedule, Operation operation, const Elements& mine,
                        const Elements& result) {
  const int rank = schedule.rank();
  const int players = std::bit_floor(static_cast<unsigned>(schedule.size()));
  const int pairs = schedule.size() - players;
  const bool paired = rank < 2 * pairs;
  if (paired && rank % 2 == 0) {
    schedule.send(rank + 1, mine);
    schedule.fence();
    return schedule.recv(rank + 1, result);
  }
  const Elements room = schedule.scratch_like(mine);
  Accumulator total{schedule, operation, mine, result};
  if (paired) total.absorb_from(rank - 1, room, true);
  const int player = paired ? rank / 2 : rank - pairs;
  for (int bit = 1; bit < players; bit *= 2) {
    const int other = player ^ bit;
    const int partner = other < pairs ? 2 * other + 1 : other + pairs;
    schedule.send(partner, total.value());
    total.absorb_from(partner, room, partner < rank);
  }
  if (paired) schedule.send(rank - 1, result);
}

}  // namespace

void plan_reduce(Schedule& schedule, Operation operation, const Elements& mine,
                 const Elements& result, int root) {
  const int size = schedule.size();
  if (size == 1) return schedule.copy(mine, result);
  if (size == 2 || !worth_sharing(schedule, mine)) {
    return tree_reduce(schedule, operation, mine, result, root);
  }
  const Parts input = Parts::dividing(mine, size);
  const Parts output = Parts::dividing(result, size);
  const Elements share =
      schedule.rank() == root ? output[root] : schedule.scratch_like(input[schedule.rank()]);
  reduce_scatter(schedule, operation, input, share);
  plan_gatherv(schedule, share, output, root);
}

void plan_allreduce(Schedule& schedule, Operation operation, const Elements& mine,
                    const Elements& result) {
  const int size = schedule.size();
  if (size == 1) return schedule.copy(mine, result);
  if (!worth_sharing(schedule, mine)) return doubling_allreduce(schedule, operation, mine, result);
  const Parts output = Parts::dividing(result, size);
  reduce_scatter(schedule, operation, Parts::dividing(mine, size), output[schedule.rank()]);
  plan_allgatherv(schedule, output[schedule.rank()], output);
}

}  // namespace tagwire::mpi
