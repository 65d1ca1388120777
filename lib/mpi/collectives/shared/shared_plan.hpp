// Decides whether a collective works in a shared segment, and plans it so.
#pragma once

#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/shared/fold.hpp"

namespace tagwire::mpi {

/// Each method gives true if the collective is then planned in full. Otherwise the caller plans it
/// with messages while this object lives. Those steps are skipped if the ranks are still to agree
/// on a segment, and then do.
class SharedPlan {
 public:
  explicit SharedPlan(Schedule& schedule) : schedule_(schedule) {}
  SharedPlan(const SharedPlan&) = delete;
  SharedPlan& operator=(const SharedPlan&) = delete;
  ~SharedPlan() {
    if (stage_ != nullptr) schedule_.skip_to_here(*stage_);
    if (suspended_) schedule_.may_share = true;
  }

  [[nodiscard]] bool barrier();
  [[nodiscard]] bool bcast(const Elements& data, int root);
  [[nodiscard]] bool gather(const Elements& mine, const Parts& all, int root);
  [[nodiscard]] bool scatter(const Elements& mine, const Parts& all, int root);
  [[nodiscard]] bool allgather(const Elements& mine, const Parts& all);
  [[nodiscard]] bool alltoall(const Parts& outgoing, const Parts& incoming);
  /// `grouping` is the one that the steps with messages have.
  [[nodiscard]] bool reduce(const Operation& operation, Grouping grouping, const Elements& mine,
                            const Elements& result, int root);
  [[nodiscard]] bool allreduce(const Operation& operation, Grouping grouping, const Elements& mine,
                               const Elements& result);
  /// `result` must not overlap the input.
  [[nodiscard]] bool reduce_scatter(const Operation& operation, Grouping grouping,
                                    const Parts& input, const Elements& result);

 private:
  /// Whether a collective makes each rank wait for all others.
  enum class Waits : std::uint8_t { for_some, for_all };

  /// `length` gives the collective's bytes, alike on all ranks. It is called only while there is no
  /// team.
  template <class Length>
  bool find_team(Waits waits, const Length& length);
  bool make_team(Waits waits, std::size_t bytes);
  template <class Kind, class... Arguments>
  bool add(const Elements& one, const Elements& other, const Arguments&... arguments);
  bool add_reduction(const Operation& operation, Grouping grouping, const Elements& mine,
                     const Elements& result, int root);
  /// A copy that lives as long as the schedule.
  Parts lasting(const Parts& parts);

  Schedule& schedule_;
  bool suspended_ = false;  ///< The steps with messages must not try again for their parts.
  NodeTeam* team_ = nullptr;
  Schedule::Action* stage_ = nullptr;
};

}  // namespace tagwire::mpi
