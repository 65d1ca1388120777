#include "tools/run/verdict.hpp"

#include "tools/run/node_protocol.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

/// For this long after a failure, one of a higher grade is taken to be its cause.
constexpr auto echo_time = 30ms;
/// Ranks often fail together, while only one of them prints why.
constexpr auto time_for_last_words = 100ms;
/// A wrapper usually exits right after its program, and its status says more than a hang-up.
constexpr auto time_for_status = 250ms;

}  // namespace

void Verdict::blame(Failure failure, Time now) {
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

void Verdict::fail(int status, const std::string& text, Time now) {
  blame({no_rank, Failure::Grade::crash, status, text}, now);
}

void Verdict::await_status_of(Rank serial) {
  if (failure_ && failure_->rank == serial) awaiting_status_ = true;
}

void Verdict::note_late_failure(const Failure& failure) {
  if (!late_failure_) late_failure_ = failure;
}

Time Verdict::due() const {
  if (!failure_ || closed_) return never;
  return failed_at_ + (awaiting_status_ ? time_for_status : time_for_last_words);
}

}  // namespace tagwire::run
