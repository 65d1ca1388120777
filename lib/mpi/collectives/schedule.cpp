#include "lib/mpi/collectives/schedule.hpp"

#include <utility>

namespace tagwire::mpi {
namespace {

/// Larger scratch buffers go back to the system after each collective.
constexpr std::size_t max_kept_scratch = std::size_t{16} << 20;

/// Under the Guard. Never freed, since exit handlers may still call collectives.
constinit Schedule* spares = nullptr;

}  // namespace

Schedule::Owner Schedule::open(Communicator& comm) {
  Owner schedule;
  if (const Guard guard; spares != nullptr) {
    schedule.reset(std::exchange(spares, spares->next_spare_));
  } else {
    schedule.reset(new Schedule);
  }
  schedule->comm_ = &comm;
  schedule->tag_ = Tag{comm.next_collective()};
  return schedule;
}

void Schedule::Recycle::operator()(Schedule* schedule) const {
  schedule->rewind();
  schedule->steps_.clear();
  while (schedule->scratch_used_ > 0) {
    Scratch& scratch = schedule->scratch_[--schedule->scratch_used_];
    if (scratch.capacity > max_kept_scratch) scratch = {};
  }
  const Guard guard;
  schedule->next_spare_ = std::exchange(spares, schedule);
}

Elements Schedule::scratch(std::size_t count, const Datatype& type) {
  return {allocate(count * type.extent), count, type};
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
  Queue& queue = comm_->queue();
  const Context context = comm_->collective_context();
  for (; next_step_ < steps_.size(); ++next_step_) {
    Step& step = steps_[next_step_];
    switch (step.kind) {
      case Kind::send:
        track(queue.isend(comm_->queue_rank(step.peer), {tag_, context}, step.data.send_buffer()));
        break;
      case Kind::recv:
        track(queue.irecv(comm_->queue_rank(step.peer), {tag_, context}, step.data.recv_buffer()));
        break;
      case Kind::copy: run_copy(step); break;
      case Kind::reduce:
        step.operation(step.source.base(), step.right, step.data.base(), step.data.count());
        break;
      case Kind::fence:
        if (!transfers_finished()) return false;
        break;
    }
  }
  return transfers_finished();
}

Status Schedule::finish() {
  while (!advance()) {
    note(comm_->queue().wait(transfers_.back()));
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
  if (bytes > room) note({Errc::truncated, comm_->queue_rank(rank()), tag_, room, bytes});
  mpi::copy(step.source, step.data);
}

bool Schedule::transfers_finished() {
  for (; !transfers_.empty() && transfers_.back().done(); transfers_.pop_back()) {
    note(transfers_.back().status());
  }
  return transfers_.empty();
}

}  // namespace tagwire::mpi
