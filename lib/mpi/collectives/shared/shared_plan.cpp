#include "lib/mpi/collectives/shared/shared_plan.hpp"

#include "lib/mpi/collectives/shared/moves.hpp"
#include "lib/mpi/collectives/shared/reducing.hpp"

namespace tagwire::mpi {
namespace {

// Setting up costs as much as some hundred short collectives, which a communicator that is used a
// few times should not pay. It also waits for all ranks, so it is best done in a call that does.
constexpr int collectives_before_setup = 8;
constexpr int collectives_before_setup_in_any_call = 32;

/// With more than two ranks, a tree reads each byte several times.
constexpr std::size_t max_bytes_in_larger_tree = 2 << 10;

/// Ranks may lay out a derived type differently, and one element may be of any length.
bool can_reduce_in_segment(const Elements& data) { return data.type().name != nullptr; }

}  // namespace

[[gnu::always_inline]] inline bool SharedPlan::find_team(Waits waits) {
  if (!schedule_.may_share || !schedule_.is_whole_node()) return false;
  schedule_.may_share = false;
  suspended_ = true;
  team_ = schedule_.form() == Schedule::Form::persistent ? schedule_.node_team()
                                                         : schedule_.communicator().node_team.get();
  if ((team_ == nullptr || team_->is_out_of_tickets()) && !make_team(waits)) return false;
  if (team_->state() == NodeTeam::State::refused) return false;
  if (!team_->has_started() && schedule_.node_team() == nullptr) team_->plan_setup(schedule_);
  return true;
}

bool SharedPlan::make_team(Waits waits) {
  if (schedule_.size() > Segment::max_ranks) return false;
  if (schedule_.form() == Schedule::Form::persistent) {
    auto team = std::make_shared<NodeTeam>(schedule_, NodeTeam::Owner::persistent_request);
    team_ = team.get();
    schedule_.hold(std::move(team));
    return true;
  }
  Communicator& comm = schedule_.communicator();
  const int enough =
      waits == Waits::for_all ? collectives_before_setup : collectives_before_setup_in_any_call;
  if (comm.collectives_without_team++ < enough) return false;
  comm.node_team = std::make_shared<NodeTeam>(schedule_, NodeTeam::Owner::communicator);
  team_ = comm.node_team.get();
  return true;
}

template <class Kind, class... Arguments>
[[gnu::always_inline]] inline bool SharedPlan::add(const Elements& one, const Elements& other,
                                                   const Arguments&... arguments) {
  if (schedule_.form() == Schedule::Form::blocking && schedule_.whole() && schedule_.empty() &&
      team_->is_idle()) [[likely]] {
    Kind stage{arguments...};
    stage.run_now(schedule_, *team_);
    return true;
  }
  Kind& stage = schedule_.act<Kind>(one, other, arguments...);
  stage.team = team_;
  stage.number = schedule_.add_ticket(*team_);
  stage_ = &stage;
  return schedule_.form() != Schedule::Form::persistent &&
         team_->state() == NodeTeam::State::shared;
}

Parts SharedPlan::lasting(const Parts& parts) {
  if (!parts.is_listed()) return parts;
  const std::span copies = schedule_.scratch_array<Elements>(schedule_.size());
  for (int rank = 0; rank < schedule_.size(); ++rank) copies[rank] = parts[rank];
  return Parts::listed(copies);
}

bool SharedPlan::barrier() {
  const Elements nothing = Elements::of_bytes(nullptr, 0);
  return find_team(Waits::for_all) &&
         add<TreeStage>({}, {}, Operation{}, nothing, nothing, every_rank);
}

bool SharedPlan::bcast(const Elements& data, int root) {
  return find_team(Waits::for_some) &&
         add<MoveStage>(data, {}, MoveStage::Route{root, every_rank, false}, data,
                        Parts::same(data));
}

bool SharedPlan::gather(const Elements& mine, const Parts& all, int root) {
  return find_team(Waits::for_some) &&
         add<MoveStage>(mine, schedule_.rank() == root ? all[root] : Elements{},
                        MoveStage::Route{every_rank, root, false}, mine, all);
}

bool SharedPlan::scatter(const Elements& mine, const Parts& all, int root) {
  const Elements first = schedule_.rank() == root ? all[0] : Elements{};
  return find_team(Waits::for_some) &&
         add<MoveStage>(first, mine, MoveStage::Route{root, every_rank, true}, first,
                        Parts::same(mine));
}

bool SharedPlan::allgather(const Elements& mine, const Parts& all) {
  return find_team(Waits::for_all) &&
         add<MoveStage>(mine, all[0], MoveStage::Route{every_rank, every_rank, false}, mine,
                        lasting(all));
}

bool SharedPlan::alltoall(const Parts& outgoing, const Parts& incoming) {
  return find_team(Waits::for_all) &&
         add<MoveStage>(outgoing[0], incoming[0], MoveStage::Route{every_rank, every_rank, true},
                        outgoing[0], incoming);
}

bool SharedPlan::add_reduction(const Operation& operation, Grouping grouping, const Elements& mine,
                               const Elements& result, int root) {
  const int size = schedule_.size();
  if (mine.count() * mine.type().extent <=
      (size == 2 ? TreeStage::max_bytes : max_bytes_in_larger_tree)) {
    return add<TreeStage>({}, {}, operation, mine, result, root);
  }
  return add<PartitionStage>({}, {}, operation, grouping, Parts::dividing(mine, size), result,
                             root);
}

bool SharedPlan::reduce(const Operation& operation, Grouping grouping, const Elements& mine,
                        const Elements& result, int root) {
  return can_reduce_in_segment(mine) && find_team(Waits::for_some) &&
         add_reduction(operation, grouping, mine, result, root);
}

bool SharedPlan::allreduce(const Operation& operation, Grouping grouping, const Elements& mine,
                           const Elements& result) {
  return can_reduce_in_segment(mine) && find_team(Waits::for_all) &&
         add_reduction(operation, grouping, mine, result, every_rank);
}

bool SharedPlan::reduce_scatter(const Operation& operation, Grouping grouping, const Parts& input,
                                const Elements& result) {
  return can_reduce_in_segment(result) && find_team(Waits::for_all) &&
         add<PartitionStage>({}, {}, operation, grouping, lasting(input), result,
                             PartitionStage::part_owners);
}

}  // namespace tagwire::mpi
