// One rank's part in a collective, as a list of steps that is written first and run afterwards.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "lib/mpi/collectives/cost_model.hpp"
#include "lib/mpi/collectives/operations.hpp"
#include "lib/mpi/communicators/communicator.hpp"
#include "lib/mpi/datatypes/datatype.hpp"

namespace tagwire::mpi {

inline bool same_memory(const Elements& one, const Elements& other) {
  return one.base() == other.base() && &one.type() == &other.type();
}

/// A rank that has a place in a team, instead of the member that is listed there.
struct StandIn {
  int place = Ranks::absent;
  int rank = Ranks::absent;
};

/// Steps start in order. Copies and reductions finish at once; sends and receives have finished
/// after the next fence, and the list ends with one. A failure is remembered and the remaining
/// steps still run, so that other ranks are not left waiting. Once data is missing, each send
/// passes that failure on in place of its data, so every rank whose result depends on it fails too.
/// Sends, receives and copies may name a GPU's memory. Other steps need Mirrors.
class Schedule {
  struct Recycle {
    void operator()(Schedule* schedule) const;
  };

 public:
  using Owner = std::unique_ptr<Schedule, Recycle>;

  enum class Form : std::uint8_t { blocking, nonblocking, persistent };

  /// A step that brings its own code, and runs once all earlier transfers have finished.
  class Action {
   public:
    /// `wait` follows wait_for(), and has it run again. For `skip`, see skip_to_here().
    enum class Next : std::uint8_t { wait, go_on, skip };
    virtual Next run(Schedule& schedule) = 0;

   protected:
    Action() = default;
    ~Action() = default;

   private:
    friend class Schedule;
    std::size_t skip_to_ = 0;
  };

  enum class Kind : std::uint8_t { send, recv, copy, reduce, fence, action };

  struct Step {
    Step(Kind its_kind, const Elements& its_data) : kind(its_kind), data(its_data) {}

    Kind kind;
    Rank peer = 0;    ///< Of a fence, how many transfers it keeps.
    Elements data;    ///< What is sent or written.
    Elements source;  ///< Of a copy, or the left operand.
    const std::byte* right = nullptr;
    Action* action = nullptr;
  };

  /// An empty schedule for the communicator's next collective. It reuses the memory of old ones.
  static Owner open(Communicator& comm) {
    return open(comm.joint(), Tag{comm.joint().next_collective()});
  }
  /// The same for one that may use a shared segment. Unless it is persistent, it must be started
  /// before the next is opened. A blocking one may run as it is planned.
  static Owner open(Communicator& comm, Form form) {
    Owner schedule = open(comm);
    schedule->form_ = form;
    schedule->may_share = true;
    return schedule;
  }
  /// Not for an inter-communicator.
  static Owner open(Communicator& comm, Tag tag);

  [[nodiscard]] Communicator& communicator() const { return *comm_; }
  [[nodiscard]] Queue& queue() const { return *vci_->queue; }
  [[nodiscard]] Form form() const { return form_; }
  [[nodiscard]] bool empty() const { return steps_.empty(); }
  /// What has been planned, for those who would know its cost without running it.
  [[nodiscard]] std::span<const Step> steps() const { return steps_; }
  /// Those of the communicator, or of the team inside among().
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool whole() const { return team_ == nullptr; }
  /// Whether they are all that the communicator has on this node, and several.
  [[nodiscard]] bool is_whole_node() const {
    if (whole()) return comm_->within_one_node();
    return comm_->nodes() != nullptr && team_ == &comm_->nodes()->local && size_ > 1;
  }
  [[nodiscard]] Rank queue_rank(int rank) const {
    if (whole()) return comm_->queue_rank(rank);
    return comm_->queue_rank(rank == stand_in_.place ? stand_in_.rank : (*team_)[rank]);
  }

  /// Plans a phase for some of the communicator's ranks, if this is one of them, and then a fence.
  template <class Plan>
  void among(const Ranks& team, const Plan& plan, StandIn stand_in = {}) {
    const bool stands_in = comm_->rank() == stand_in.rank;
    const int place = stands_in ? stand_in.place : team.place_of(comm_->rank());
    if (place == Ranks::absent || (place == stand_in.place && !stands_in)) return;
    stand_in_ = stand_in;
    set_team(&team, place, team.size());
    plan();
    set_team(nullptr, comm_->rank(), comm_->size());
    fence();
  }

  /// The rank `distance` further round the ring; `distance` is at least -size().
  [[nodiscard]] int neighbour(int distance) const {
    const int sum = rank() + distance;
    return sum < 0 ? sum + size() : sum >= size() ? sum - size() : sum;
  }

  [[nodiscard]] Method choose(const Problem& problem) { return chooser_.choose(problem); }

  void send(int to, const Elements& data) { add_transfer(Kind::send, to, data); }
  void recv(int from, const Elements& room) { add_transfer(Kind::recv, from, room); }
  /// Waits for all transfers but the `keep` that were started last, after which came no action.
  void fence(std::uint32_t keep = 0) { add(Kind::fence, {}).peer = static_cast<Rank>(keep); }
  /// It wraps, so only differences mean anything.
  [[nodiscard]] std::uint32_t transfers_planned() const { return planned_; }

  /// Does nothing if both are the same memory, which is how MPI_IN_PLACE is served.
  void copy(const Elements& from, const Elements& to) {
    if (!same_memory(from, to)) add(Kind::copy, to).source = from;
  }

  /// `result` may be either operand. `left` stands for lower ranks than `right`.
  /// A schedule has one operation.
  void reduce(const Operation& operation, const Elements& left, const Elements& right,
              const Elements& result);

  /// Adds an action, which is never destroyed. It may use the types of `one` and `other`.
  template <class Some, class... Arguments>
  Some& act(const Elements& one, const Elements& other, const Arguments&... arguments) {
    Some* action = new (allocate(sizeof(Some))) Some(arguments...);
    Step& step = add(Kind::action, one);
    step.source = other;
    step.action = action;
    return *action;
  }
  void skip_to_here(Action& action) const { action.skip_to_ = steps_.size(); }

  /// Each run takes one more ticket of `team`, which is always the same. Returns its number.
  int add_ticket(NodeTeam& team) {
    node_team_ = &team;
    return tickets_++;
  }
  [[nodiscard]] NodeTeam* node_team() const { return node_team_; }
  void hold(std::shared_ptr<NodeTeam> team) { held_team_ = std::move(team); }

  /// Runs once after the last step, unless one has failed.
  void on_success(std::function<void()> action) { on_success_ = std::move(action); }

  /// Uninitialised room that lives as long as the schedule.
  [[nodiscard]] Elements scratch(std::size_t count, const Datatype& type);
  /// The same, placed so that copies and reductions between it and `model` are fast.
  [[nodiscard]] Elements scratch_like(const Elements& model);
  [[nodiscard]] Elements scratch_bytes(std::size_t bytes) {
    return Elements::of_bytes(allocate(bytes), bytes);
  }

  /// For planning. Its items are never destroyed.
  template <class Item>
  [[nodiscard]] std::span<Item> scratch_array(std::size_t count) {
    auto* first = reinterpret_cast<Item*>(allocate(count * sizeof(Item)));
    std::uninitialized_default_construct_n(first, count);
    return {first, count};
  }

  /// Data is missing from the start, if `earlier` is a failure.
  void inherit(const Status& earlier) {
    if (!earlier.ok()) spoil(earlier);
  }
  /// Goes back to the first step of a schedule that has finished.
  void rewind();
  /// Runs the steps that need no waiting. True when finished. Only the first call of a run that
  /// uses a segment may make progress on the queue, so the others can come from its callbacks.
  [[nodiscard]] bool advance();
  /// Runs to the end and returns the first failure.
  [[nodiscard]] Status finish() {
    while ((!empty() || on_success_) && !advance()) await_transfer();
    return outcome_;
  }
  /// Waits for one of the transfers that hold it up.
  void await_transfer();

  /// After advance() has said no: a transfer to wait for. Pass its status to note().
  [[nodiscard]] Request take_transfer();
  void note(const Status& status) { note(status, taken_receives_); }
  [[nodiscard]] const Status& outcome() const { return outcome_; }
  /// Lets the user free the types and the communicator before the schedule has run.
  void hold_all();

  // For actions, as they run.
  [[nodiscard]] std::uint64_t ticket(int number) const { return first_ticket_ + number; }
  [[nodiscard]] Label label() const { return {tag_, context_}; }
  /// The request's failure is not the schedule's, but only what take_wait_status() gives.
  void wait_for(Request request) {
    transfers_.push_back({std::move(request), false});
    action_waits_ = true;
  }
  [[nodiscard]] Status take_wait_status() {
    if (!std::exchange(action_waits_, false)) return {};
    return std::exchange(wait_status_, {});
  }
  /// Makes `request` one of the schedule's own sends or receives.
  void adopt(Request request, bool receives);
  /// Whether one of those is unfinished, which is then as after wait_for().
  [[nodiscard]] bool has_transfers() const { return !transfers_.empty(); }
  /// A collective that has begun cannot be given up.
  [[noreturn]] static void abort_for_lack_of_memory();
  /// Data is missing.
  void spoil(const Status& failure);
  /// Zero, or else what another rank gives to spoil() to learn why data is missing.
  [[nodiscard]] std::uint32_t failure_code() const { return failure_ >> failure_shift; }
  void spoil(std::uint32_t failure_code);
  /// Fails a run whose communicator another rank has found revoked, or this one.
  [[gnu::cold]] void revoke();
  /// Whether it has failed, and its communicator is revoked. The other ranks then need no more of
  /// it.
  [[nodiscard]] bool is_revoked() const { return failure_ != 0 && context_is_revoked(); }

  bool may_share = false;  ///< Whether what is planned next may use a shared segment.

 private:
  struct InFlight {
    Request request;
    bool receives;
    std::uint32_t number = 0;  ///< `started_`, just after it started.
  };

  struct Scratch {
    std::unique_ptr<std::byte[]> memory;
    std::size_t capacity = 0;
  };

  Step& add(Kind kind, const Elements& data) { return steps_.emplace_back(kind, data); }
  void add_transfer(Kind kind, int peer, const Elements& data) {
    add(kind, data).peer = queue_rank(peer);
    ++planned_;
  }
  std::byte* allocate(std::size_t bytes);
  [[nodiscard]] std::size_t footprint() const;
  [[gnu::cold, nodiscard]] bool context_is_revoked() const;
  bool run_steps();
  void track(Request request, bool receives);
  void note(const Status& status, bool received) {
    if (!status.ok() || (static_cast<std::uint64_t>(status.tag) & failure_bits) != 0) [[unlikely]]
      note_failure(status, received);
  }
  void note_failure(const Status& status, bool received);
  bool run_action(Action& action);
  void run_copy(const Step& step);
  bool transfers_finished();
  bool older_transfers_finished(std::uint32_t keep);
  void set_team(const Ranks* team, int rank, int size) {
    team_ = team;
    rank_ = rank;
    size_ = size;
  }

  Communicator* comm_ = nullptr;  ///< The call or the request holds it.
  Vci* vci_ = nullptr;
  Context context_{};
  Rank own_rank_ = 0;
  const Ranks* team_ = nullptr;
  StandIn stand_in_;
  int rank_ = 0;
  int size_ = 0;
  Operation operation_;
  std::vector<TypeHold> types_;
  Tag tag_{};
  std::vector<Step> steps_;
  std::size_t next_step_ = 0;
  std::vector<InFlight> transfers_;
  std::uint32_t planned_ = 0;
  std::uint32_t started_ = 0;
  bool taken_receives_ = false;
  std::uint64_t failure_ = 0;  ///< The bits that sends carry once data is missing.
  Status outcome_;
  Form form_ = Form::nonblocking;
  bool action_waits_ = false;
  Status wait_status_;
  NodeTeam* node_team_ = nullptr;
  std::shared_ptr<NodeTeam> held_team_;
  int tickets_ = 0;
  std::uint64_t first_ticket_ = 0;  ///< Zero until this run has taken them.
  std::function<void()> on_success_;
  std::vector<Scratch> scratch_;
  std::size_t scratch_used_ = 0;
  std::size_t scratch_capacity_ = 0;
  std::size_t footprint_ = sizeof(Schedule);  ///< When it last had steps.
  std::size_t spare_bytes_ = 0;  ///< The footprint of this spare and of all that follow it.
  Schedule* next_spare_ = nullptr;
  Chooser chooser_;
};

/// Runs a collective in its blocking form. `plan` writes the steps. A call with several collectives
/// runs them all, even after a failure, and gives each the status of the one before.
template <class Plan>
Status run_blocking(Communicator& comm, const Plan& plan, const Status& earlier = {}) {
  const Schedule::Owner schedule = Schedule::open(comm, Schedule::Form::blocking);
  schedule->inherit(earlier);
  plan(*schedule);
  return schedule->finish();
}

}  // namespace tagwire::mpi
