#include "tools/run/roster.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>

#include "tools/run/signals.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;
using Grade = Failure::Grade;

/// For this long after a failure, one of a higher grade is taken to be its cause.
constexpr auto echo_time = 30ms;
/// Ranks often fail together, while only one of them prints why.
constexpr auto time_for_last_words = 100ms;
/// A wrapper usually exits right after its program, and its status says more than a hang-up.
constexpr auto time_for_status = 250ms;

}  // namespace

void Roster::joined(Rank rank) { members_.at(rank).state = State::joined; }

void Roster::finalized(Rank rank) { members_.at(rank).state = State::finalized; }

bool Roster::entered_barrier(Time now) {
  in_barrier_ = (in_barrier_ + 1) % members_.size();
  check_barrier(now);
  return in_barrier_ == 0;
}

void Roster::aborted(Rank rank, int code, std::string_view reason, Time now) {
  members_.at(rank).state = State::aborted;
  // An exit status has eight bits, and a code of 256 must not read as success.
  const int status = code != 0 && (code & 0xff) == 0 ? 1 : code & 0xff;
  blame({rank, Grade::abort, status,
         fmt::format("rank {} aborted the job with code {}{}{}", rank, code,
                     reason.empty() ? "" : ": ", reason)},
        now);
}

void Roster::disconnected(Rank rank, Time now) {
  const Member& member = members_.at(rank);
  if (member.state != State::joined || member.exited || closed_) return;
  blame({rank, Grade::exit, 1,
         fmt::format("rank {} left the job without finalizing: its program ended inside a wrapper, "
                     "or closed its connection to tagwire-run",
                     rank)},
        now);
  if (failure_->rank == rank) awaiting_status_ = true;
}

void Roster::exited(Rank rank, int wait_status, Time now) {
  Member& member = members_.at(rank);
  member.exited = true;
  if (member.state == State::aborted) return;

  if (WIFSIGNALED(wait_status)) {
    const int signal = WTERMSIG(wait_status);
    // An uncaught exception, as over a dead peer, ends in SIGABRT.
    blame({rank, signal == SIGABRT ? Grade::exit : Grade::crash, 128 + signal,
           fmt::format("rank {} was killed by {}{}", rank, describe_signal(signal),
                       WCOREDUMP(wait_status) ? ", core dumped" : ""),
           signal},
          now);
    return;
  }

  const int status = WEXITSTATUS(wait_status);
  Failure failure{rank, Grade::exit, std::max(status, 1),
                  fmt::format("rank {} exited with status {}", rank, status)};
  if (member.state == State::joined) {
    failure.text += " without finalizing (MPI_Finalize or Job::leave)";
    blame(failure, now);
  } else if (member.state == State::started && status != 0) {
    blame(failure, now);
  } else {
    if (status != 0 && !late_failure_) late_failure_ = failure;
    if (!first_gone_) first_gone_ = rank;
    check_barrier(now);
  }
}

void Roster::not_started(Rank rank, int status, std::string_view reason, Time now) {
  blame({rank, Grade::crash, status, std::string(reason)}, now);
}

void Roster::check_barrier(Time now) {
  if (in_barrier_ == 0 || !first_gone_ || failure_) return;
  const bool never_joined = members_[*first_gone_].state == State::started;
  blame({*first_gone_, Grade::exit, 1,
         fmt::format("rank {} exited {}, while other ranks wait for it", *first_gone_,
                     never_joined ? "without joining the job (MPI_Init or Job::join)"
                                  : "after finalizing")},
        now);
}

void Roster::blame(Failure failure, Time now) {
  if (closed_) return;
  if (failure_) {
    const bool explains = awaiting_status_ && failure.rank == failure_->rank;
    const bool caused = failure.grade > failure_->grade && now < failed_at_ + echo_time;
    if (!explains && !caused) return;
  } else {
    failed_at_ = now;
  }
  failure_ = std::move(failure);
  awaiting_status_ = false;
}

Time Roster::verdict_time() const {
  if (!failure_ || closed_) return never;
  return failed_at_ + (awaiting_status_ ? time_for_status : time_for_last_words);
}

std::string Roster::summary() const {
  const auto running = [&](State state) {
    return std::count_if(members_.begin(), members_.end(), [&](const Member& member) {
      return !member.exited && member.state == state;
    });
  };
  const auto gone = std::count_if(members_.begin(), members_.end(),
                                  [](const Member& member) { return member.exited; });
  return fmt::format("{} ranks: {} not joined, {} joined, {} finalized, {} exited", members_.size(),
                     running(State::started), running(State::joined), running(State::finalized),
                     gone);
}

}  // namespace tagwire::run
