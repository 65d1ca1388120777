// What each rank has done so far, and what that means for the job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tagwire/types.hpp"
#include "tools/run/event_loop.hpp"

namespace tagwire::run {

struct Failure {
  /// A dying rank makes its peers fail too, and the news of them may come first. The higher the
  /// grade, the less likely it is that a failure is such an echo.
  enum class Grade { abort, exit, crash };

  Rank rank;
  Grade grade;
  int status;  ///< For the runner to exit with.
  std::string text;
  int signal = 0;  ///< That killed the rank.
};

class Roster {
 public:
  explicit Roster(Rank size) : members_(size) {}

  void joined(Rank rank);
  /// True if this completes the barrier.
  bool entered_barrier(Time now);
  void finalized(Rank rank);
  void aborted(Rank rank, int code, std::string_view reason, Time now);
  void disconnected(Rank rank, Time now);
  void exited(Rank rank, int wait_status, Time now);
  void not_started(Rank rank, int status, std::string_view reason, Time now);

  /// When the job must be ended for a failure, or never.
  [[nodiscard]] Time verdict_time() const;
  /// Fixes the verdict: ranks fail from here on because they are being ended.
  void close() { closed_ = true; }
  /// The failure that ends the job, or else the first bad status of a rank that had finalized.
  [[nodiscard]] const std::optional<Failure>& verdict() const {
    return failure_ ? failure_ : late_failure_;
  }

  /// One line that counts the ranks in each state.
  [[nodiscard]] std::string summary() const;

 private:
  enum class State { started, joined, finalized, aborted };

  struct Member {
    State state = State::started;
    bool exited = false;
  };

  void blame(Failure failure, Time now);
  void check_barrier(Time now);

  std::vector<Member> members_;
  std::size_t in_barrier_ = 0;
  std::optional<Rank> first_gone_;  ///< Exited in good order, so it enters no further barrier.
  std::optional<Failure> failure_;
  std::optional<Failure> late_failure_;
  Time failed_at_;
  bool awaiting_status_ = false;  ///< The blamed rank has disconnected, but not yet exited.
  bool closed_ = false;
};

}  // namespace tagwire::run
