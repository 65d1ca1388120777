#include "lib/mpi/collectives/schedule.hpp"

#include <utility>

#include "lib/mpi/collectives/shared/node_team.hpp"
#include "lib/mpi/datatypes/any_memory.hpp"
#include "lib/mpi/faults/recovery.hpp"

namespace tagwire::mpi {
namespace {

/// What the spare schedules of a VCI may hold together.
constexpr std::size_t max_spare_bytes = std::size_t{33} << 20;

// A failure in a tag is its Errc above the portable rank that caused it.
constexpr int culprit_width = 24;
constexpr std::uint64_t culprit_mask = (std::uint64_t{1} << culprit_width) - 1;

std::uint64_t failure_in_tag(const Communicator& comm, const Status& failure) {
  return (static_cast<std::uint64_t>(failure.error) << culprit_width |
          (static_cast<std::uint64_t>(comm.portable_rank(failure.source)) & culprit_mask))
         << failure_shift;
}

Status failure_from(const Communicator& comm, Tag tag) {
  const std::uint64_t bits = (static_cast<std::uint64_t>(tag) & failure_bits) >> failure_shift;
  return {static_cast<Errc>(bits >> culprit_width),
          comm.from_portable_rank(static_cast<int>(bits & culprit_mask))};
}

}  // namespace

Schedule::Owner Schedule::open(Communicator& comm, Tag tag) {
  Owner schedule;
  Schedule*& spares = comm.vci().spare_schedules;
  if (const Vci::Lock lock{comm.vci()}; spares != nullptr) {
    schedule.reset(std::exchange(spares, spares->next_spare_));
  } else {
    schedule.reset(new Schedule);
    schedule->vci_ = &comm.vci();
    schedule->own_rank_ = comm.queue_rank(comm.rank());
  }
  schedule->comm_ = &comm;
  schedule->set_team(nullptr, comm.rank(), comm.size());
  schedule->context_ = comm.collective_context();
  schedule->tag_ = Tag{static_cast<std::uint64_t>(tag) & ~failure_bits};
  if (comm.faults.is_revoked()) [[unlikely]] {
    schedule->revoke();
    schedule->fence();  // Or it might run as it is planned.
  }
  return schedule;
}

void Schedule::Recycle::operator()(Schedule* schedule) const {
  schedule->rewind();
  schedule->on_success_ = nullptr;
  schedule->may_share = false;
  if (!schedule->empty() || schedule->scratch_used_ > 0 || schedule->held_team_) {
    schedule->steps_.clear();
    schedule->types_.clear();
    schedule->operation_ = {};
    schedule->node_team_ = nullptr;
    schedule->held_team_.reset();
    schedule->tickets_ = 0;
    schedule->scratch_used_ = 0;
    schedule->footprint_ = schedule->footprint();
  }
  {
    const Vci::Lock lock{*schedule->vci_};
    Schedule*& spares = schedule->vci_->spare_schedules;
    schedule->spare_bytes_ = schedule->footprint_ + (spares != nullptr ? spares->spare_bytes_ : 0);
    if (schedule->spare_bytes_ <= max_spare_bytes) {
      schedule->next_spare_ = std::exchange(spares, schedule);
      return;
    }
  }
  delete schedule;
}

std::size_t Schedule::footprint() const {
  const auto bytes_of = [](const auto& list) { return list.capacity() * sizeof list[0]; };
  return sizeof *this + scratch_capacity_ + bytes_of(scratch_) + bytes_of(steps_) +
         bytes_of(types_) + bytes_of(transfers_);
}

Elements Schedule::scratch(std::size_t count, const Datatype& type) {
  if (type.name != nullptr) return {allocate(count * type.extent), count, type};
  const BlockLayout block{count, type};
  return {block.base_in(allocate(block.bytes)), count, type};
}

Elements Schedule::scratch_like(const Elements& model) {
  constexpr std::size_t page = 4096;
  const Datatype& type = model.type();
  if (type.name == nullptr || model.bytes() < page) return scratch(model.count(), type);
  // Half a page from the model, so that no load from one is held up by a store to the other, and at
  // the same place in a cache line, so that one vector loop is aligned for both.
  std::byte* room = allocate(model.count() * type.extent + page);
  const std::uintptr_t place = (bits_of(model.base()) + page / 2) & -type.alignment;
  return {room + (place - bits_of(room)) % page, model.count(), type};
}

void Schedule::reduce(const Operation& operation, const Elements& left, const Elements& right,
                      const Elements& result) {
  operation_ = operation;
  if (operation.kernel != nullptr || result.base() == right.base()) {
    Step& step = add(Kind::reduce, result);
    step.source = left;
    step.right = right.base();
    return;
  }
  // A user's function writes over its right operand.
  const Elements target = result.base() == left.base() ? scratch_like(result) : result;
  copy(right, target);
  reduce(operation, left, target, target);
  copy(target, result);
}

void Schedule::hold_all() {
  if (node_team_ != nullptr) hold(node_team_->shared_from_this());
  for (const Step& step : steps_) {
    types_.push_back(step.data.hold_type());
    types_.push_back(step.source.hold_type());
  }
}

Request Schedule::take_transfer() {
  Request last = std::move(transfers_.back().request);
  taken_receives_ = transfers_.back().receives;
  transfers_.pop_back();
  return last;
}

std::byte* Schedule::allocate(std::size_t bytes) {
  if (scratch_used_ == scratch_.size()) scratch_.emplace_back();
  Scratch& scratch = scratch_[scratch_used_++];
  if (scratch.capacity < bytes) {
    scratch.memory = std::make_unique_for_overwrite<std::byte[]>(bytes);
    scratch_capacity_ += bytes - std::exchange(scratch.capacity, bytes);
  }
  return scratch.memory.get();
}

void Schedule::rewind() {
  next_step_ = 0;
  outcome_ = {};
  failure_ = 0;
  first_ticket_ = 0;
}

[[gnu::always_inline]] inline void Schedule::track(Request request, bool receives) {
  ++started_;
  if (request.done()) return note(request.status(), receives);
  transfers_.push_back({std::move(request), receives, started_});
}

[[gnu::always_inline]] inline bool Schedule::transfers_finished() {
  for (; !transfers_.empty() && transfers_.back().request.done(); transfers_.pop_back()) {
    note(transfers_.back().request.status(), transfers_.back().receives);
  }
  return transfers_.empty();
}

// One that has not is left last, where take_transfer() and await_transfer() look.
bool Schedule::older_transfers_finished(std::uint32_t keep) {
  for (std::size_t i = transfers_.size(); i-- > 0;) {
    if (started_ - transfers_[i].number < keep) continue;
    if (i + 1 < transfers_.size()) std::swap(transfers_[i], transfers_.back());
    if (!transfers_.back().request.done()) return false;
    note(transfers_.back().request.status(), transfers_.back().receives);
    transfers_.pop_back();
  }
  return true;
}

void Schedule::adopt(Request request, bool receives) { track(std::move(request), receives); }

// Transfers point into the steps, so a schedule that has begun cannot be given up.
bool Schedule::advance() {
  try {
    if (tickets_ > 0 && first_ticket_ == 0) {
      node_team_->serve_messages();
      first_ticket_ = node_team_->take_tickets(tickets_);
    }
    return run_steps();
  } catch (const std::bad_alloc&) {
    abort_for_lack_of_memory();
  }
}

void Schedule::abort_for_lack_of_memory() {
  abort_job(MPI_ERR_NO_MEM, "memory ran out in the middle of a collective");
}

[[gnu::always_inline]] inline bool Schedule::run_action(Action& action) {
  if (!transfers_finished()) return false;
  const Action::Next next = action.run(*this);
  if (next == Action::Next::skip) next_step_ = action.skip_to_ - 1;
  return next != Action::Next::wait;
}

bool Schedule::run_steps() {
  Queue& queue = *vci_->queue;
  const Context context = context_;
  for (; next_step_ < steps_.size(); ++next_step_) {
    Step& step = steps_[next_step_];
    switch (step.kind) {
      case Kind::send:
        if (failure_ == 0) [[likely]] {
          track(queue.isend(step.peer, {tag_, context}, step.data.send_buffer()), false);
        } else {
          const Tag failed{static_cast<std::uint64_t>(tag_) | failure_};
          track(queue.isend(step.peer, {failed, context}, {}), false);
        }
        break;
      case Kind::recv:
        track(queue.irecv(step.peer, {tag_, context, failure_bits}, step.data.recv_buffer()), true);
        break;
      case Kind::copy: run_copy(step); break;
      case Kind::reduce:
        if (failure_ == 0) operation_(step.source.base(), step.right, step.data);
        break;
      case Kind::fence:
        if (!(step.peer == 0 ? transfers_finished() : older_transfers_finished(step.peer))) {
          return false;
        }
        break;
      case Kind::action:
        if (!run_action(*step.action)) return false;
        break;
    }
  }
  if (!transfers_finished()) return false;
  if (on_success_ && outcome_.ok()) std::exchange(on_success_, nullptr)();
  return true;
}

void Schedule::await_transfer() {
  note(queue().wait(transfers_.back().request), transfers_.back().receives);
  transfers_.pop_back();
}

// A failed send takes nothing from the other ranks' results.
void Schedule::note_failure(const Status& status, bool received) {
  if (action_waits_) return void(wait_status_ = status);
  if (received) return spoil(status.ok() ? failure_from(*comm_, status.tag) : status);
  if (outcome_.ok()) outcome_ = status;
}

void Schedule::spoil(const Status& failure) {
  if (outcome_.ok()) outcome_ = failure;
  if (failure_ == 0) failure_ = failure_in_tag(*comm_, failure);
}

void Schedule::spoil(std::uint32_t failure_code) {
  spoil(failure_from(*comm_, Tag{std::uint64_t{failure_code} << failure_shift}));
}

void Schedule::revoke() {
  vci_->recovery->revoke(context_);
  spoil(Status{Errc::revoked});
}

bool Schedule::context_is_revoked() const {
  return detail::FaultAccess{queue()}.is_revoked(context_);
}

void Schedule::run_copy(const Step& step) {
  const std::size_t bytes = step.source.bytes();
  const std::size_t room = step.data.bytes();
  if (failure_ != 0 && on_gpu(step.data)) return;  // Its mirror may never have been filled.
  if (bytes > room) spoil({Errc::truncated, own_rank_, tag_, room, bytes});
  if (gpu::driver == nullptr) return mpi::copy(step.source, step.data);
  Status status = copy_any(step.source, step.data);
  status.source = own_rank_;
  if (!status.ok()) spoil(status);
}

}  // namespace tagwire::mpi
