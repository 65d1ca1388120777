#include "lib/mpi/collectives/schedule.hpp"

#include <utility>

namespace tagwire::mpi {
namespace {

/// Larger scratch buffers go back to the system after each collective.
constexpr std::size_t max_kept_scratch = std::size_t{16} << 20;

}  // namespace

Schedule::Owner Schedule::open(Communicator& comm, Tag tag) {
  Owner schedule;
  Schedule*& spares = comm.channel().spare_schedules;
  if (const Channel::Turn turn{comm.channel()}; spares != nullptr) {
    schedule.reset(std::exchange(spares, spares->next_spare_));
  } else {
    schedule.reset(new Schedule);
    schedule->channel_ = &comm.channel();
  }
  schedule->comm_ = &comm;
  schedule->set_team(nullptr, comm.rank(), comm.size());
  schedule->context_ = comm.collective_context();
  schedule->own_rank_ = comm.queue_rank(comm.rank());
  schedule->tag_ = tag;
  return schedule;
}

void Schedule::Recycle::operator()(Schedule* schedule) const {
  schedule->rewind();
  schedule->steps_.clear();
  schedule->types_.clear();
  schedule->on_success_ = nullptr;
  while (schedule->scratch_used_ > 0) {
    Scratch& scratch = schedule->scratch_[--schedule->scratch_used_];
    if (scratch.capacity > max_kept_scratch) scratch = {};
  }
  const Channel::Turn turn{*schedule->channel_};
  schedule->next_spare_ = std::exchange(schedule->channel_->spare_schedules, schedule);
}

Elements Schedule::scratch(std::size_t count, const Datatype& type) {
  if (type.name != nullptr) return {allocate(count * type.extent), count, type};
  // A user's operation may touch all of an element, and expects it aligned.
  const std::ptrdiff_t span = count > 0 ? static_cast<std::ptrdiff_t>(count - 1) * type.extent : 0;
  std::ptrdiff_t low = type.true_lb;
  std::ptrdiff_t high = type.true_lb + type.true_extent;
  if (type.extent > 0 && type.lb <= low && high <= type.lb + type.extent && count > 0) {
    low = type.lb;
    high = type.lb + type.extent;
  }
  low = (low + std::min<std::ptrdiff_t>(span, 0)) & -std::ptrdiff_t{alignof(std::max_align_t)};
  high += std::max<std::ptrdiff_t>(span, 0);
  return {Elements::of_bytes(allocate(high - low), 0).at(-low), count, type};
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

void Schedule::hold_types() {
  for (const Step& step : steps_) {
    types_.push_back(step.data.hold_type());
    types_.push_back(step.source.hold_type());
  }
}

Request Schedule::take_transfer() {
  Request last = std::move(transfers_.back());
  transfers_.pop_back();
  return last;
}

std::byte* Schedule::allocate(std::size_t bytes) {
  if (scratch_used_ == scratch_.size()) scratch_.emplace_back();
  Scratch& scratch = scratch_[scratch_used_++];
  if (scratch.capacity < bytes) {
    scratch = {std::make_unique_for_overwrite<std::byte[]>(bytes), bytes};
  }
  return scratch.memory.get();
}

void Schedule::rewind() {
  next_step_ = 0;
  outcome_ = {};
}

bool Schedule::advance() {
  Queue& queue = *channel_->queue;
  const Context context = context_;
  for (; next_step_ < steps_.size(); ++next_step_) {
    Step& step = steps_[next_step_];
    switch (step.kind) {
      case Kind::send:
        track(queue.isend(step.peer, {tag_, context}, step.data.send_buffer()));
        break;
      case Kind::recv:
        track(queue.irecv(step.peer, {tag_, context}, step.data.recv_buffer()));
        break;
      case Kind::copy: run_copy(step); break;
      case Kind::reduce: operation_(step.source.base(), step.right, step.data); break;
      case Kind::fence:
        if (!transfers_finished()) return false;
        break;
    }
  }
  if (!transfers_finished()) return false;
  if (on_success_ && outcome_.ok()) std::exchange(on_success_, nullptr)();
  return true;
}

Status Schedule::finish() {
  while (!advance()) {
    note(queue().wait(transfers_.back()));
    transfers_.pop_back();
  }
  return outcome_;
}

void Schedule::track(Request request) {
  if (request.done()) return note(request.status());
  transfers_.push_back(std::move(request));
}

void Schedule::run_copy(const Step& step) {
  const std::size_t bytes = step.source.bytes();
  const std::size_t room = step.data.bytes();
  if (bytes > room) note({Errc::truncated, own_rank_, tag_, room, bytes});
  mpi::copy(step.source, step.data);
}

bool Schedule::transfers_finished() {
  for (; !transfers_.empty() && transfers_.back().done(); transfers_.pop_back()) {
    note(transfers_.back().status());
  }
  return transfers_.empty();
}

}  // namespace tagwire::mpi
