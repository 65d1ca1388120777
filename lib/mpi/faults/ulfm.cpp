// The calls of User-Level Failure Mitigation.
#include <algorithm>
#include <climits>

#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/faults/recovery.hpp"
#include "lib/mpi/faults/ulfm_program.hpp"
#include "lib/mpi/p2p/request_state.hpp"

namespace tagwire::mpi {
namespace {

bool enter_ulfm(Call& call, MPI_Comm comm) {
  note_ulfm_call();
  return call.enter(comm);
}

/// A program may wait for news by asking again and again.
bool enter_for_news(Call& call, MPI_Comm comm) {
  if (!enter_ulfm(call, comm)) return false;
  call.communicator().queue().progress();
  return true;
}

class AgreementTask : public Task {
 public:
  bool start(Call& call) final {
    Communicator& comm = call.communicator();
    recovery_of(comm).agree(comm, vote(comm), [this, &comm](const Vote& decision) {
      if (const std::optional<int> culprit = conclude(comm, decision)) {
        status_ = {Errc::peer_failed, comm.joint().queue_rank(*culprit)};
      }
      done_.store(true, std::memory_order_release);
    });
    return true;
  }
  [[nodiscard]] bool done() const final { return done_.load(std::memory_order_acquire); }
  [[nodiscard]] Status status() const final { return status_; }

  /// Instead of being a request.
  Status run(Call& call) {
    if (start(call)) call.communicator().queue().wait_until([&] { return done(); });
    return status_;
  }

 private:
  [[nodiscard]] virtual Vote vote(const Communicator& comm) const = 0;
  /// Returns the rank whose failure is to be reported, if any.
  virtual std::optional<int> conclude(const Communicator& comm, const Vote& decision) = 0;

  Status status_ = empty_status;
  std::atomic<bool> done_ = false;
};

class FlagTask final : public AgreementTask {
 public:
  explicit FlagTask(int& flag) : flag_(flag) {}

 private:
  static bool in_second_group(const Communicator& comm) {
    return comm.inter() && comm.joint().sides().near.front() != 0;
  }

  [[nodiscard]] Vote vote(const Communicator& comm) const override {
    Vote mine;
    mine.flags.at(in_second_group(comm) ? 1 : 0) = flag_;
    return mine;
  }

  std::optional<int> conclude(const Communicator& comm, const Vote& decision) override {
    flag_ = decision.flags.at(comm.inter() && !in_second_group(comm) ? 1 : 0);
    for (const int rank : decision.failed) {
      if (!std::ranges::binary_search(decision.acknowledged, rank)) return rank;
    }
    return std::nullopt;
  }

  int& flag_;
};

/// The program gets its handle at once, and may give it an error handler. Until the members are
/// known, that is the handle of a stand-in with the parent's.
class ShrinkTask final : public AgreementTask {
 public:
  ShrinkTask(const Communicator& parent, MPI_Comm* newcomm)
      : handle_(derive(parent, ContextId::offer(), parent.own_group(), parent.rank(),
                       parent.remote_group())
                    .handle) {
    *newcomm = handle_;
  }

 private:
  [[nodiscard]] Vote vote(const Communicator& /*comm*/) const override {
    return {.context_id = ContextId::offer()};
  }

  std::optional<int> conclude(const Communicator& parent, const Vote& decision) override {
    Communicator* stand_in = find_communicator(handle_);
    if (stand_in == nullptr) return std::nullopt;
    const Communicator& all = parent.joint();
    const auto survivors_among = [&](const Ranks& ranks) {
      Ranks::Builder survivors;
      for (const int rank : ranks) {
        if (!std::ranges::binary_search(decision.failed, rank)) survivors.add(rank);
      }
      return all.own_group().select(survivors.finish());
    };
    Ranks own = survivors_among(parent.inter() ? all.sides().near : Ranks::range(0, all.size()));
    Ranks remote = survivors_among(all.sides().far);
    const int rank = own.place_of(all.queue_rank(all.rank()));
    if (rank == Ranks::absent || (parent.inter() && remote.empty())) {
      recovery_of(*stand_in).revoke(*stand_in);
      return rank == Ranks::absent ? all.rank() : all.sides().far.front();
    }
    Communicator& made =
        derive(*stand_in, decision.context_id, std::move(own), rank, std::move(remote));
    *communicators.find(handle_) = &made;
    communicators.remove(Guard{}, std::exchange(made.handle, handle_));
    stand_in->release();
    return std::nullopt;
  }

  MPI_Comm handle_;
};

int give_failed(Call& call, bool only_acknowledged, MPI_Group* group) {
  Communicator& comm = call.communicator();
  recovery_of(comm).look_for_failures(comm);
  const Ranks members = [&] {
    const Guard guard;
    const Ranks& failed = comm.faults.failed;
    return comm.joint().own_group().select(
        only_acknowledged ? failed.slice(0, comm.faults.acknowledged) : failed);
  }();
  return give_group(call, {members, comm.session}, group);
}

}  // namespace

TAGWIRE_MPI(MPIX_Comm_revoke)(MPI_Comm comm) {
  Call call{__func__};
  if (enter_ulfm(call, comm)) recovery_of(call.communicator()).revoke(call.communicator());
  return call.error();
}

TAGWIRE_MPI(MPIX_Comm_is_revoked)(MPI_Comm comm, int* flag) {
  Call call{__func__};
  if (!enter_for_news(call, comm)) return call.error();
  return call.give(flag, call.communicator().faults.is_revoked(), "flag");
}

TAGWIRE_MPI(MPIX_Comm_agree)(MPI_Comm comm, int* flag) {
  Call call{__func__};
  if (!enter_ulfm(call, comm) || !call.check_pointer(flag, "flag")) return call.error();
  return report(call, FlagTask{*flag}.run(call), MPI_STATUS_IGNORE);
}

TAGWIRE_MPI(MPIX_Comm_iagree)(MPI_Comm comm, int* flag, MPI_Request* request) {
  Call call{__func__};
  if (!enter_ulfm(call, comm) || !call.check_pointer(flag, "flag")) return call.error();
  return start_task(call, std::make_unique<FlagTask>(*flag), request);
}

TAGWIRE_MPI(MPIX_Comm_shrink)(MPI_Comm comm, MPI_Comm* newcomm) {
  Call call{__func__};
  if (!enter_ulfm(call, comm) || !call.check_pointer(newcomm, "newcomm")) return call.error();
  MPI_Comm made = MPI_COMM_NULL;
  const Status status = ShrinkTask{call.communicator(), &made}.run(call);
  if (!status.ok()) PMPI_Comm_free(&made);
  *newcomm = made;
  return report(call, status, MPI_STATUS_IGNORE);
}

TAGWIRE_MPI(MPIX_Comm_ishrink)(MPI_Comm comm, MPI_Comm* newcomm, MPI_Request* request) {
  Call call{__func__};
  if (!enter_ulfm(call, comm) || !call.check_pointer(newcomm, "newcomm") ||
      !call.check_pointer(request, "request")) {
    return call.error();
  }
  return start_task(call, std::make_unique<ShrinkTask>(call.communicator(), newcomm), request);
}

TAGWIRE_MPI(MPIX_Comm_get_failed)(MPI_Comm comm, MPI_Group* failedgrp) {
  Call call{__func__};
  return enter_for_news(call, comm) ? give_failed(call, false, failedgrp) : call.error();
}

TAGWIRE_MPI(MPIX_Comm_ack_failed)(MPI_Comm comm, int num_to_ack, int* num_acked) {
  Call call{__func__};
  if (!enter_for_news(call, comm) || !call.check_pointer(num_acked, "num_acked"))
    return call.error();
  if (num_to_ack < 0) return call.fail(MPI_ERR_ARG, "num_to_ack {} is negative", num_to_ack);
  *num_acked = recovery_of(call.communicator()).acknowledge(call.communicator(), num_to_ack);
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPIX_Comm_failure_ack)(MPI_Comm comm) {
  Call call{__func__};
  if (!enter_for_news(call, comm)) return call.error();
  recovery_of(call.communicator()).acknowledge(call.communicator(), INT_MAX);
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPIX_Comm_failure_get_acked)(MPI_Comm comm, MPI_Group* failedgrp) {
  Call call{__func__};
  return enter_ulfm(call, comm) ? give_failed(call, true, failedgrp) : call.error();
}

}  // namespace tagwire::mpi
