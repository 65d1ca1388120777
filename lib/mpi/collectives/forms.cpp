#include "lib/mpi/collectives/forms.hpp"

#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/p2p/request_state.hpp"

namespace tagwire::mpi {
namespace {

/// One callback at a time waits for a transfer and runs the schedule on.
class ScheduleTask final : public Task {
 public:
  explicit ScheduleTask(Schedule::Owner schedule) : schedule_(std::move(schedule)) {
    schedule_->hold_all();
  }

  bool start(Call& call) override {
    done_.store(false, std::memory_order_relaxed);
    schedule_->rewind();
    if (call.communicator().faults.is_revoked()) [[unlikely]]
      schedule_->revoke();
    run();
    return true;
  }
  [[nodiscard]] bool done() const override { return done_.load(std::memory_order_acquire); }
  [[nodiscard]] Status status() const override {
    return schedule_->outcome().ok() ? empty_status : schedule_->outcome();
  }

 private:
  void run() {
    if (schedule_->advance()) return done_.store(true, std::memory_order_release);
    schedule_->queue().on_completion(schedule_->take_transfer(), [this](const Status& status) {
      schedule_->note(status);
      run();
    });
  }

  Schedule::Owner schedule_;
  std::atomic<bool> done_ = false;
};

void plan_allgather_of_bytes(Schedule& schedule, Bytes mine, MutableBytes all) {
  plan_allgather(schedule, Elements::of_bytes(mine.data(), mine.size()),
                 Parts::repeating(Elements::of_bytes(all.data(), mine.size())));
}

}  // namespace

int Form::hand_over(Call& call, Schedule::Owner schedule) const {
  auto task = std::make_unique<ScheduleTask>(std::move(schedule));
  return (kind == Kind::persistent ? add_persistent_task : start_task)(call, std::move(task),
                                                                       request);
}

Status barrier(Communicator& comm) { return run_blocking(comm, plan_barrier); }

Status allgather(Communicator& comm, Bytes mine, MutableBytes all, const Status& earlier) {
  return run_blocking(
      comm, [&](Schedule& it) { plan_allgather_of_bytes(it, mine, all); }, earlier);
}

Status allgather_on_node(Communicator& comm, Bytes mine, MutableBytes all, const Status& earlier) {
  if (comm.layout().count() == 1) return allgather(comm, mine, all, earlier);
  const auto plan = [&](Schedule& it) {
    it.among(comm.layout().local, [&] { plan_allgather_of_bytes(it, mine, all); });
  };
  return run_blocking(comm, plan, earlier);
}

void plan_least(Schedule& schedule, MutableBytes words) {
  Operation least{find_reduction(AtomicOp::min, Element::uint64)};
  least.commutes = true;
  const Elements all{words.data(), words.size() / sizeof(std::uint64_t),
                     *find_predefined(MPI_UINT64_T)};
  plan_allreduce(schedule, least, all, all);
}

Status find_least(Communicator& comm, MutableBytes words, const Status& earlier) {
  return run_blocking(
      comm, [&](Schedule& it) { plan_least(it, words); }, earlier);
}

}  // namespace tagwire::mpi
