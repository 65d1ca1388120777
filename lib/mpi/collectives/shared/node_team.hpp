// The ranks that a communicator has on a node: how they agree on a segment, and take turns in it.
#pragma once

#include "lib/mpi/collectives/shared/segment.hpp"

namespace tagwire::mpi {

/// Each use of the segment takes a ticket as its schedule starts, which all ranks do in the same
/// order, and runs when the one before has ended.
class NodeTeam : public std::enable_shared_from_this<NodeTeam> {
 public:
  enum class State : std::uint8_t { unsettled, shared, refused };
  /// A rank has a bounded number of segments for each.
  enum class Owner : std::uint8_t { communicator, persistent_request };

  /// Of the ranks that the schedule is being planned for.
  NodeTeam(const Schedule& schedule, Owner owner);
  NodeTeam(const NodeTeam&) = delete;
  NodeTeam& operator=(const NodeTeam&) = delete;
  ~NodeTeam() { drop_segment(); }

  /// Another thread may be running the schedule that settles it.
  [[nodiscard]] State state() const { return state_.load(std::memory_order_acquire); }
  [[nodiscard]] bool has_started() const { return next_ticket_ > 1; }
  /// Whether it has a segment, and the next ticket would have its turn.
  [[nodiscard]] bool is_idle() const {
    return turn_.load(std::memory_order_acquire) == next_ticket_;
  }
  /// Leaves some for a schedule that has been planned.
  [[nodiscard]] bool is_out_of_tickets() const { return next_ticket_ > Segment::max_ticket - 16; }

  /// Messages that settle the state, alike on all ranks even if some die meanwhile. When they are
  /// run again, they are skipped.
  void plan_setup(Schedule& schedule);

  /// Returns the first.
  std::uint64_t take_tickets(int count) {
    return std::exchange(next_ticket_, next_ticket_ + count);
  }
  /// False after making the schedule wait.
  [[nodiscard]] bool await_turn(Schedule& schedule, std::uint64_t ticket) {
    if (turn_.load(std::memory_order_acquire) >= ticket) return true;
    schedule.wait_for(node_.watch(any_source, schedule.label(), {&turn_, ticket}));
    return false;
  }
  /// Null if the holder of this ticket, whose turn it is, has to use messages.
  [[nodiscard]] Segment* segment(std::uint64_t ticket) const {
    return ticket <= Segment::max_ticket ? segment_.get() : nullptr;
  }
  void end_turn(std::uint64_t ticket) {
    node_.count(Count::shared_collectives);
    turn_.store(ticket < Segment::max_ticket ? ticket + 1 : UINT64_MAX, std::memory_order_release);
  }

  /// A rank that finds every post in place never waits, so this keeps its messages moving. Call it
  /// once for each collective, in the call that starts that.
  void serve_messages() {
    if (--calls_until_poll_ == 0) calls_until_poll_ = node_.progress() ? 1 : calls_per_idle_poll;
  }

 private:
  /// A poll costs about as much as a short collective.
  static constexpr int calls_per_idle_poll = 16;

  bool make_segment();
  void drop_segment();
  void offer();
  void join();
  void settle();

  detail::NodeAccess node_;
  std::vector<Rank> members_;
  int rank_;
  Owner owner_;
  std::atomic<State> state_ = State::unsettled;
  std::uint64_t next_ticket_ = 1;
  int calls_until_poll_ = calls_per_idle_poll;
  std::atomic<std::uint64_t> turn_ = 0;
  detail::MemoryHandle handle_;
  std::unique_ptr<Segment> segment_;
};

/// One rank's part in a collective that works in the segment. Where there is none, it is skipped
/// for the steps that follow it, which do the same with messages.
///
/// `Kind` derives from it, and has two methods. start() comes first in each run. advance() goes on
/// from where it last made the schedule wait, and is true when finished.
template <class Kind>
class SegmentStage : public Schedule::Action {
 public:
  Next run(Schedule& schedule) final {
    const Status waited = schedule.take_wait_status();
    const std::uint64_t ticket = schedule.ticket(number);
    if (segment_ != nullptr) {
      if (!segment_->resume(schedule, waited)) return segment_ = nullptr, Next::skip;
    } else {
      if (!waited.ok()) return schedule.spoil(waited), Next::skip;
      if (schedule.is_revoked()) return Next::skip;
      if (!team->await_turn(schedule, ticket)) return Next::wait;
      if ((segment_ = team->segment(ticket)) == nullptr) return Next::go_on;
      segment_->begin(ticket);
      kind().start(schedule);
      advancing_ = true;
    }
    if (advancing_ && !kind().advance(schedule)) return Next::wait;
    advancing_ = false;
    if (!segment_->end(schedule)) return Next::wait;
    segment_ = nullptr;
    team->end_turn(ticket);
    return Next::skip;
  }

  /// Instead of being a step, which costs as much as a short collective does. The team is idle.
  void run_now(Schedule& schedule, NodeTeam& idle_team) try {
    const std::uint64_t ticket = idle_team.take_tickets(1);
    segment_ = idle_team.segment(ticket);
    segment_->begin(ticket);
    kind().start(schedule);
    const auto wait = [&] {
      schedule.await_transfer();
      if (segment_->resume(schedule, schedule.take_wait_status())) return true;
      while (schedule.has_transfers()) schedule.await_transfer();
      return false;
    };
    while (!kind().advance(schedule)) {
      if (!wait()) return;
    }
    while (!segment_->end(schedule)) {
      if (!wait()) return;
    }
    idle_team.end_turn(ticket);
    idle_team.serve_messages();
  } catch (const std::bad_alloc&) {
    Schedule::abort_for_lack_of_memory();
  }

  NodeTeam* team = nullptr;
  int number = 0;  ///< Among the stages of its schedule.

 protected:
  SegmentStage() = default;
  ~SegmentStage() = default;

  [[nodiscard]] Segment& segment() const { return *segment_; }

 private:
  Kind& kind() { return static_cast<Kind&>(*this); }

  Segment* segment_ = nullptr;  ///< During its turn.
  bool advancing_ = false;
};

}  // namespace tagwire::mpi
