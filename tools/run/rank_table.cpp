#include "tools/run/rank_table.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>

#include "lib/bootstrap/bootstrap.hpp"
#include "tools/run/signals.hpp"

namespace tagwire::run {

using Grade = Failure::Grade;

void RankTable::joined(Rank rank) { members_.at(rank).state = State::joined; }

void RankTable::finalized(Rank rank) { members_.at(rank).state = State::finalized; }

void RankTable::published(Rank rank) {
  if (members_.at(rank).state != State::finalized) return;
  joined(rank);
  ++members_[rank].rejoins;
  if (std::exchange(rejoined_, true)) return;
  first_gone_.reset();
  for (Rank other = 0; other < std::ssize(members_); ++other) {
    if (members_[other].exited && members_[other].state == State::finalized) go_on_without(other);
  }
}

void RankTable::go_on_without(Rank rank) {
  --expected_;
  deaths_.push_back({rank, Grade::exit, 0, {}});
}

void RankTable::entered_barrier(Rank rank, Time now) {
  Member& member = members_.at(rank);
  if (member.state == State::dead || std::exchange(member.in_barrier, true)) return;
  if (++in_barrier_ < expected_) check_barrier(now);
}

bool RankTable::take_full_barrier() {
  if (in_barrier_ == 0 || in_barrier_ < expected_) return false;
  in_barrier_ = 0;
  for (Member& member : members_) member.in_barrier = false;
  return true;
}

std::string RankTable::name_of(Rank rank) const {
  return fmt::format("rank {}{}", rank, rules_.where(rank));
}

void RankTable::aborted(Rank rank, int code, std::string_view reason, Time now) {
  members_.at(rank).state = State::aborted;
  const int status = exit_status_of_abort(code);
  blame({rank, Grade::abort, status,
         fmt::format("{} aborted the job with code {}{}{}", name_of(rank), code,
                     reason.empty() ? "" : ": ", reason)},
        now);
}

void RankTable::disconnected(Rank rank, Time now) {
  const Member& member = members_.at(rank);
  if (member.state != State::joined || member.exited || verdict().is_closed()) return;
  const char* how = keeps_going() ? "has died"
                                  : "left the job without finalizing: its program ended inside a "
                                    "wrapper, or closed its connection to tagwire-run";
  on_death({rank, Grade::exit, 1, fmt::format("{} {}", name_of(rank), how)}, now);
  verdict().await_status_of(first_ + rank);
}

void RankTable::exited(Rank rank, int wait_status, Time now) {
  Member& member = members_.at(rank);
  member.exited = true;
  if (member.state == State::aborted) return;

  if (WIFSIGNALED(wait_status)) {
    const int signal = WTERMSIG(wait_status);
    // An uncaught exception, as over a dead peer, ends in SIGABRT.
    on_death({rank, signal == SIGABRT ? Grade::exit : Grade::crash, 128 + signal,
              fmt::format("{} was killed by {}{}", name_of(rank), describe_signal(signal),
                          WCOREDUMP(wait_status) ? ", core dumped" : ""),
              signal},
             now);
    return;
  }

  const int status = WEXITSTATUS(wait_status);
  Failure failure{rank, Grade::exit, std::max(status, 1),
                  fmt::format("{} exited with status {}", name_of(rank), status)};
  if (member.state == State::joined || member.state == State::dead) {
    failure.text += " without finalizing (MPI_Finalize or Job::leave)";
    on_death(failure, now);
  } else if (member.state == State::started && status != 0) {
    on_death(failure, now);
  } else {
    if (status != 0) verdict().note_late_failure(failure);
    if (rejoined_) return go_on_without(rank);
    if (!first_gone_) first_gone_ = rank;
    check_barrier(now);
  }
}

void RankTable::not_started(Rank rank, int status, std::string_view reason, Time now) {
  blame({rank, Grade::crash, status,
         std::string(reason) + (rules_.where(rank).empty() ? "" : " (" + name_of(rank) + ")")},
        now);
}

void RankTable::lost(Rank rank, const std::string& text, Time now) {
  if (!std::exchange(members_.at(rank).exited, true)) on_death({rank, Grade::crash, 1, text}, now);
}

void RankTable::fail(const std::string& text, Time now) { verdict().fail(EXIT_FAILURE, text, now); }

// A rank may be heard of twice: when its connection closes, and with its status.
void RankTable::on_death(Failure failure, Time now) {
  if (!keeps_going() || verdict().is_fatal()) return blame(std::move(failure), now);
  Member& member = members_[failure.rank];
  if (std::exchange(member.state, State::dead) != State::dead) {
    --expected_;
    in_barrier_ -= std::exchange(member.in_barrier, false) ? 1 : 0;
    outlived_ = expected_ == 0 && rules_.other_jobs_live();
  }
  if (expected_ > 0 || outlived_) return deaths_.push_back(std::move(failure));
  blame(std::move(failure), now);
}

const char* RankTable::absence(Rank rank) const {
  const Member& member = members_.at(rank);
  if (member.state == State::dead) return "has died";
  if (member.state == State::finalized) return "has finalized";
  if (member.exited) return "has exited";
  return member.state == State::started ? "has not joined the job (MPI_Init or Job::join)"
                                        : nullptr;
}

bool RankTable::is_gone(Rank rank) const {
  return members_.at(rank).exited || members_[rank].state >= State::finalized;
}

void RankTable::check_barrier(Time now) {
  const bool awaited = in_barrier_ > 0 || trial_ != nullptr;
  if (!awaited || !first_gone_ || verdict().is_fatal()) return;
  const bool never_joined = members_[*first_gone_].state == State::started;
  blame({*first_gone_, Grade::exit, 1,
         fmt::format("{} exited {}, while other ranks wait for it", name_of(*first_gone_),
                     never_joined ? "without joining the job (MPI_Init or Job::join)"
                                  : "after finalizing")},
        now);
}

void RankTable::blame(Failure failure, Time now) {
  failure.rank += first_;
  verdict().blame(std::move(failure), now);
}

std::string RankTable::summary() const {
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
