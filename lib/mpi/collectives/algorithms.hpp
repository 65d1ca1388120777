// The algorithms of the collectives. Each writes this rank's steps into a schedule and touches no
// data, so that one description serves every form of a call.
//
// All ranks must choose the same algorithm, so choices depend only on the communicator's size and
// on lengths in bytes. For MPI_IN_PLACE, pass the same memory as input and output. Arguments that
// matter only at the root are ignored elsewhere.
#pragma once

#include <algorithm>
#include <cstddef>

#include "lib/mpi/collectives/schedule.hpp"

namespace tagwire::mpi {

/// A buffer that has one part for each rank.
class Parts {
 public:
  Parts() = default;

  /// Parts like `first`, one after another.
  static Parts repeating(const Elements& first) { return {first, first.count(), 0}; }

  /// `whole` cut as evenly as it can be.
  static Parts dividing(const Elements& whole, int ranks) {
    return {whole, whole.count() / ranks, whole.count() % ranks};
  }

  /// Displacements count elements from `origin`.
  static Parts listed(const Elements& origin, const int* counts, const int* displacements) {
    Parts parts{origin, 0, 0};
    parts.counts_ = counts;
    parts.displacements_ = displacements;
    return parts;
  }

  [[nodiscard]] Elements operator[](int rank) const {
    if (counts_ != nullptr) return origin_.slice(displacements_[rank], counts_[rank]);
    const auto index = static_cast<std::size_t>(rank);
    return origin_.slice(index * each_ + std::min(index, longer_),
                         index < longer_ ? each_ + 1 : each_);
  }

 private:
  Parts(Elements origin, std::size_t each, std::size_t longer)
      : origin_(std::move(origin)), each_(each), longer_(longer) {}

  Elements origin_;
  std::size_t each_ = 0;
  std::size_t longer_ = 0;  ///< This many parts have one more element.
  const int* counts_ = nullptr;
  const int* displacements_ = nullptr;
};

void plan_barrier(Schedule& schedule);
void plan_bcast(Schedule& schedule, const Elements& data, int root);

/// The forms without a "v" need parts of one length.
void plan_gather(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_gatherv(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_scatter(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_scatterv(Schedule& schedule, const Elements& mine, const Parts& all, int root);
void plan_allgatherv(Schedule& schedule, const Elements& mine, const Parts& all);
/// In place, `outgoing` is the very object `incoming`.
void plan_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming);
void plan_alltoallv(Schedule& schedule, const Parts& outgoing, const Parts& incoming);

/// Operands are combined in rank order, so operations need not commute, and in a grouping that
/// never depends on timing.
void plan_reduce(Schedule& schedule, Operation operation, const Elements& mine,
                 const Elements& result, int root);
void plan_allreduce(Schedule& schedule, Operation operation, const Elements& mine,
                    const Elements& result);

}  // namespace tagwire::mpi
