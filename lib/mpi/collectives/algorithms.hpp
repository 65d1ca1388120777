// The algorithms of the collectives. Each writes this rank's steps into a schedule and touches no
// data, so that one description serves every form of a call.
//
// All ranks must choose the same algorithm, so choices depend only on the communicator's size and
// nodes, on whether the job is crowded, on the operation, on lengths in bytes, and on the
// communicator's earlier collectives. They never depend on how a type was made. For MPI_IN_PLACE,
// pass the same memory as input and output. Arguments that matter only at the root are ignored
// elsewhere.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <optional>

#include "lib/mpi/collectives/schedule.hpp"

namespace tagwire::mpi {

/// A buffer that has one part for each rank.
class Parts {
 public:
  Parts() = default;

  /// Parts like `first`, one after another.
  static Parts repeating(const Elements& first) { return {first, first.count(), 0}; }

  /// The same part for everyone.
  static Parts same(const Elements& part) {
    Parts all = repeating(part);
    all.same_ = true;
    return all;
  }

  /// `whole` cut as evenly as it can be.
  static Parts dividing(const Elements& whole, int ranks) {
    return {whole, whole.count() / ranks, whole.count() % ranks};
  }

  /// `parts` must outlive the result.
  static Parts listed(std::span<const Elements> parts) {
    Parts all;
    all.listed_ = parts.data();
    return all;
  }

  [[nodiscard]] bool is_listed() const { return listed_ != nullptr; }

  [[nodiscard]] Elements operator[](int rank) const {
    if (listed_ != nullptr) return listed_[rank];
    if (same_) return origin_;
    const auto index = static_cast<std::size_t>(rank);
    return origin_.slice(index * each_ + std::min(index, longer_),
                         index < longer_ ? each_ + 1 : each_);
  }

  /// The first `ranks` parts, which must follow each other, as one.
  [[nodiscard]] Elements whole(int ranks) const {
    std::size_t count = 0;
    for (int rank = 0; rank < ranks; ++rank) count += (*this)[rank].count();
    return (*this)[0].slice(0, count);
  }

 private:
  Parts(Elements origin, std::size_t each, std::size_t longer)
      : origin_(std::move(origin)), each_(each), longer_(longer) {}

  Elements origin_;
  std::size_t each_ = 0;
  std::size_t longer_ = 0;  ///< This many parts have one more element.
  const Elements* listed_ = nullptr;
  bool same_ = false;
};

/// What is to `copy` as `part` is to `original`.
inline Elements same_part_of(const Elements& copy, const Elements& part, const Elements& original) {
  return {copy.at(part.base() - original.base()), part.count(), part.type()};
}

/// Where ranks take turns on the cores, each round of an algorithm costs a turn of every rank. It
/// is then quickest for all to talk to the first, as long as the `bytes` of each are few.
inline bool best_through_first(const Schedule& schedule, std::size_t bytes) {
  return runtime.crowded && schedule.size() > 2 && bytes <= 1024;
}

/// Recursive doubling needs a power of two of players. To leave that many, the first few odd ranks
/// stand in for their even neighbours.
struct Players {
  explicit Players(int ranks)
      : count(std::bit_floor(static_cast<unsigned>(ranks))), pairs(ranks - count) {}

  [[nodiscard]] int rank_of(int player) const {
    return player < pairs ? 2 * player + 1 : player + pairs;
  }
  [[nodiscard]] int first_rank_of(int player) const { return player + std::min(player, pairs); }
  [[nodiscard]] int player_of(int rank) const { return rank < 2 * pairs ? rank / 2 : rank - pairs; }

  int count;
  int pairs;
};

void plan_barrier(Schedule& schedule);
void plan_bcast(Schedule& schedule, const Elements& data, int root);
/// Its messages are the same at any length, so a rank that has not learnt that can take part.
void plan_tree_bcast(Schedule& schedule, const Elements& data, int root);

/// The forms without a "v" need parts of one length.
void plan_gather(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_gatherv(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_scatter(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_scatterv(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_allgather(Schedule& schedule, const Elements& mine, const Parts& all);
void plan_allgatherv(Schedule& schedule, const Elements& mine, const Parts& all);
/// In place, `outgoing` is the very object `incoming`.
void plan_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming);
void plan_alltoallv(Schedule& schedule, const Parts& outgoing, const Parts& incoming);

/// Operands are combined in rank order, so operations need not commute, and in a grouping that
/// never depends on timing.
void plan_reduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result, int root);
void plan_allreduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                    const Elements& result);
/// With `in_place`, the result may overlap any part of the input.
void plan_reduce_scatter(Schedule& schedule, const Operation& operation, const Parts& input,
                         const Elements& result, bool in_place);
void plan_scan(Schedule& schedule, const Operation& operation, const Elements& mine,
               const Elements& result);
void plan_exscan(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result);

/// The communicator must have a topology.
void plan_neighbor_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming);

/// The two levels of a collective: within each node, and between a leader from each.
struct Levels {
  /// Nothing if there is only one level, or the schedule is at one already. `root` leads its node.
  static std::optional<Levels> of(const Schedule& schedule, int root = 0);

  template <class Plan>
  void among_leaders(Schedule& schedule, const Plan& plan) const {
    schedule.among(nodes.firsts(), plan, {root_leader, root});
  }

  const Nodes& nodes;
  int root;
  int local_leader;  ///< Its place in `nodes.local`.
  int root_leader;   ///< The root's place among the leaders.
};

}  // namespace tagwire::mpi
