#include "lib/mpi/collectives/shared/shared_plan.hpp"

#include "lib/mpi/collectives/shared/moves.hpp"
#include "lib/mpi/collectives/shared/reducing.hpp"

namespace tagwire::mpi {
namespace {

// Setting up costs as much as some hundred short collectives or a few megabytes of long ones, so a
// communicator first has to do that much with messages. MPI_COMM_WORLD pays only once in a job.
constexpr int collectives_before_setup = 256;
constexpr int collectives_before_setup_of_world = 8;
/// It also waits for all ranks, so it is put off this long for a call that does.
constexpr int collectives_to_find_one_that_waits = 24;

/// How many short collectives one of this length stands for.
int weight_of(std::size_t bytes) {
  constexpr std::size_t step = 32 << 10;
  return 1 + 4 * static_cast<int>(std::min<std::size_t>(bytes / step, collectives_before_setup));
}

/// Programs get away with room that the root does not fill, or with a root that has too much. If
/// such lengths counted, the ranks would set up in different calls.
std::size_t unknown_length() { return 0; }

/// With more than two ranks, a tree reads each byte several times.
constexpr std::size_t max_bytes_in_larger_tree = 2 << 10;
static_assert(max_bytes_in_larger_tree <= max_undivided_reduction,
              "a TreeStage has fixed brackets");

/// A kernel's type is predefined or a duplicate of that, so all ranks lay it out alike. With a
/// user's function, no rank can tell that from its own type.
bool can_reduce_in_segment(const Operation& operation) { return operation.kernel != nullptr; }

}  // namespace

template <class Length>
[[gnu::always_inline]] inline bool SharedPlan::find_team(Waits waits, const Length& length) {
  if (!schedule_.may_share || !schedule_.is_whole_node()) return false;
  schedule_.may_share = false;
  suspended_ = true;
  team_ = schedule_.form() == Schedule::Form::persistent ? schedule_.node_team()
                                                         : schedule_.communicator().node_team.get();
  if ((team_ == nullptr || team_->is_out_of_tickets()) && !make_team(waits, length())) return false;
  if (team_->state() == NodeTeam::State::refused) return false;
  if (!team_->has_started() && schedule_.node_team() == nullptr) team_->plan_setup(schedule_);
  return true;
}

bool SharedPlan::make_team(Waits waits, std::size_t bytes) {
  if (schedule_.size() > Segment::max_ranks) return false;
  if (schedule_.form() == Schedule::Form::persistent) {
    auto team = std::make_shared<NodeTeam>(schedule_, NodeTeam::Owner::persistent_request);
    team_ = team.get();
    schedule_.hold(std::move(team));
    return true;
  }
  Communicator& comm = schedule_.communicator();
  const bool is_world = comm.handle == MPI_COMM_WORLD;
  const int enough = (is_world ? collectives_before_setup_of_world : collectives_before_setup) +
                     (waits == Waits::for_all ? 0 : collectives_to_find_one_that_waits);
  if (comm.node_team == nullptr && comm.collectives_without_team < enough) {
    comm.collectives_without_team += is_world ? 1 : weight_of(bytes);
    return false;
  }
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
  return find_team(Waits::for_all, [&] { return nothing.bytes(); }) &&
         add<TreeStage>({}, {}, Operation{}, nothing, nothing, every_rank);
}

bool SharedPlan::bcast(const Elements& data, int root) {
  return find_team(Waits::for_some, unknown_length) &&
         add<MoveStage>(data, {}, MoveStage::Route{root, every_rank, false}, data,
                        Parts::same(data));
}

bool SharedPlan::gather(const Elements& mine, const Parts& all, int root) {
  return find_team(Waits::for_some, unknown_length) &&
         add<MoveStage>(mine, schedule_.rank() == root ? all[root] : Elements{},
                        MoveStage::Route{every_rank, root, false}, mine, all);
}

bool SharedPlan::scatter(const Elements& mine, const Parts& all, int root) {
  const Elements first = schedule_.rank() == root ? all[0] : Elements{};
  return find_team(Waits::for_some, unknown_length) &&
         add<MoveStage>(first, mine, MoveStage::Route{root, every_rank, true}, first,
                        Parts::same(mine));
}

bool SharedPlan::allgather(const Elements& mine, const Parts& all) {
  return find_team(Waits::for_all, [&] { return all.bytes(schedule_.size()); }) &&
         add<MoveStage>(mine, all[0], MoveStage::Route{every_rank, every_rank, false}, mine,
                        lasting(all));
}

bool SharedPlan::alltoall(const Parts& outgoing, const Parts& incoming) {
  return find_team(Waits::for_all, [&] { return incoming[0].bytes() * schedule_.size(); }) &&
         add<MoveStage>(outgoing[0], incoming[0], MoveStage::Route{every_rank, every_rank, true},
                        outgoing[0], incoming);
}

bool SharedPlan::add_reduction(const Operation& operation, Grouping grouping, const Elements& mine,
                               const Elements& result, int root) {
  const int size = schedule_.size();
  if (mine.count() * mine.type().extent <=
      (size == 2 ? TreeStage::max_bytes : max_bytes_in_larger_tree)) {
    return add<TreeStage>(mine, {}, operation, mine, result, root);
  }
  return add<PartitionStage>(mine, {}, operation, grouping, Parts::dividing(mine, size), result,
                             root);
}

bool SharedPlan::reduce(const Operation& operation, Grouping grouping, const Elements& mine,
                        const Elements& result, int root) {
  return can_reduce_in_segment(operation) &&
         find_team(Waits::for_some, [&] { return mine.bytes(); }) &&
         add_reduction(operation, grouping, mine, result, root);
}

bool SharedPlan::allreduce(const Operation& operation, Grouping grouping, const Elements& mine,
                           const Elements& result) {
  return can_reduce_in_segment(operation) &&
         find_team(Waits::for_all, [&] { return mine.bytes(); }) &&
         add_reduction(operation, grouping, mine, result, every_rank);
}

bool SharedPlan::reduce_scatter(const Operation& operation, Grouping grouping, const Parts& input,
                                const Elements& result) {
  return can_reduce_in_segment(operation) &&
         find_team(Waits::for_all, [&] { return input.whole(schedule_.size()).bytes(); }) &&
         add<PartitionStage>(result, {}, operation, grouping, lasting(input), result,
                             PartitionStage::part_owners);
}

}  // namespace tagwire::mpi
