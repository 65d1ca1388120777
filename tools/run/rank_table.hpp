// What each rank has done so far, and what that means for the job.
#pragma once

#include <functional>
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

class RankTable {
 public:
  /// `where` tells a rank's host, in words that follow its number. With `keep_going`, a rank that
  /// dies leaves the job instead of ending it.
  RankTable(Rank size, bool keep_going, std::function<std::string(Rank)> where)
      : members_(size), keep_going_(keep_going), where_(std::move(where)), expected_(size) {}

  void joined(Rank rank);
  /// A rank that does this after finalizing has joined again. From then on, barriers do without
  /// those that have finalized and exited.
  void published(Rank rank);
  void entered_barrier(Rank rank, Time now);
  /// True once for each barrier that all have entered.
  bool take_full_barrier();
  void finalized(Rank rank);
  void aborted(Rank rank, int code, std::string_view reason, Time now);
  void disconnected(Rank rank, Time now);
  void exited(Rank rank, int wait_status, Time now);
  void not_started(Rank rank, int status, std::string_view reason, Time now);
  /// The rank has gone with its host.
  void lost(Rank rank, const std::string& text, Time now);
  /// Ends the job for a reason that is no one rank's.
  void fail(int status, const std::string& text, Time now);

  /// Those that the job goes on without, since the last call. An orderly exit has no text.
  std::vector<Failure> take_deaths() { return std::exchange(deaths_, {}); }
  /// What it is doing if it can answer no question, as "has exited"; otherwise null.
  [[nodiscard]] const char* absence(Rank rank) const;
  /// Whether it can never send again.
  [[nodiscard]] bool is_gone(Rank rank) const;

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
  enum class State { started, joined, finalized, aborted, dead };

  struct Member {
    State state = State::started;
    bool exited = false;
    bool in_barrier = false;
  };

  void blame(Failure failure, Time now);
  void on_death(Failure failure, Time now);
  void go_on_without(Rank rank);
  [[nodiscard]] std::string name_of(Rank rank) const;
  void check_barrier(Time now);

  std::vector<Member> members_;
  bool keep_going_;
  std::function<std::string(Rank)> where_;
  std::size_t expected_;  ///< At each barrier.
  std::size_t in_barrier_ = 0;
  std::vector<Failure> deaths_;
  std::optional<Rank> first_gone_;  ///< Exited in good order, so it enters no further barrier.
  std::optional<Failure> failure_;
  std::optional<Failure> late_failure_;
  Time failed_at_;
  bool awaiting_status_ = false;  ///< The blamed rank has disconnected, but not yet exited.
  bool rejoined_ = false;
  bool closed_ = false;
};

}  // namespace tagwire::run
