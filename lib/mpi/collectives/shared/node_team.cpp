#include "lib/mpi/collectives/shared/node_team.hpp"

#include "lib/mpi/collectives/algorithms.hpp"

namespace tagwire::mpi {
namespace {

constexpr int max_segments_of_a_kind = 32;

std::atomic<int>& segments_of(NodeTeam::Owner owner) {
  static std::array<std::atomic<int>, 2> counts{};
  return counts.at(static_cast<std::size_t>(owner));
}

template <class Work>
struct SetupAction final : Schedule::Action {
  explicit SetupAction(const Work& its_work) : work(its_work) {}
  Next run(Schedule& /*schedule*/) override { return work() ? Next::go_on : Next::skip; }
  Work work;
};

/// `work` returns false to skip.
template <class Work>
Schedule::Action& plan_work(Schedule& schedule, const Work& work) {
  return schedule.act<SetupAction<Work>>({}, {}, work);
}

}  // namespace

NodeTeam::NodeTeam(const Schedule& schedule, Owner owner)
    : node_(schedule.queue()), members_(schedule.size()), rank_(schedule.rank()), owner_(owner) {
  for (int rank = 0; rank < schedule.size(); ++rank) members_[rank] = schedule.queue_rank(rank);
}

// The messages only say when to look. The answer is in the segment, since a death could make a
// message reach some ranks and not others.
void NodeTeam::plan_setup(Schedule& schedule) {
  Schedule::Action& first =
      plan_work(schedule, [this] { return state() == State::unsettled && (offer(), true); });
  plan_tree_bcast(schedule, Elements::of_bytes(&handle_, sizeof handle_), 0);
  plan_work(schedule, [this] { return join(), true; });
  plan_barrier(schedule);
  plan_work(schedule, [this] { return settle(), true; });
  schedule.skip_to_here(first);
}

bool NodeTeam::make_segment() {
  if (!node_.is_near(members_[rank_ == 0 ? 1 : 0])) return false;
  if (++segments_of(owner_) > max_segments_of_a_kind) return --segments_of(owner_), false;
  segment_ = std::make_unique<Segment>(node_, members_, rank_);
  return true;
}

void NodeTeam::drop_segment() {
  if (segment_) --segments_of(owner_);
  segment_.reset();
}

void NodeTeam::offer() {
  if (rank_ == 0 && make_segment()) handle_ = segment_->create();
}

void NodeTeam::join() {
  const bool mapped =
      handle_.pid != 0 && (rank_ == 0 || (make_segment() && segment_->open(handle_)));
  mapped ? segment_->join() : drop_segment();
}

void NodeTeam::settle() {
  if (segment_ && segment_->settle()) {
    node_.count(Count::collective_segments);
  } else {
    drop_segment();
    members_ = std::vector<Rank>{};
  }
  const bool shared = segment_ != nullptr;
  state_.store(shared ? State::shared : State::refused, std::memory_order_release);
  turn_.store(shared ? 1 : UINT64_MAX, std::memory_order_release);
}

}  // namespace tagwire::mpi
