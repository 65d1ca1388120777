// What each rank has done so far, and what that means for the job.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/run/verdict.hpp"

namespace tagwire::run {

class RankTable {
 public:
  struct Rules {
    bool keep_going;  ///< A rank that dies leaves the job instead of ending it.
    /// If so, then with `keep_going` not even the death of all ranks is a failure.
    std::function<bool()> other_jobs_live;
    std::function<std::string(Rank)> where;  ///< The words that follow a rank's number.
  };

  /// Failures go to `verdict`. `first` is the serial of rank 0.
  RankTable(Rank first, Rank size, Verdict& verdict, Rules rules)
      : first_(first),
        members_(size),
        verdict_(verdict),
        rules_(std::move(rules)),
        expected_(size) {}

  /// Until this is called with null, any rank's end is a failure, and goes to `trial` instead.
  void put_on_trial(Verdict* trial) { trial_ = trial; }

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
  void fail(const std::string& text, Time now);

  /// Those that the job goes on without, since the last call. An orderly exit has no text.
  std::vector<Failure> take_deaths() { return std::exchange(deaths_, {}); }
  /// What it is doing if it can answer no question, as "has exited"; otherwise null.
  [[nodiscard]] const char* absence(Rank rank) const;
  /// Whether it can never send again.
  [[nodiscard]] bool is_gone(Rank rank) const;
  [[nodiscard]] bool has_survivors() const { return expected_ > 0; }
  [[nodiscard]] int rejoins_of(Rank rank) const { return members_.at(rank).rejoins; }

  /// One line that counts the ranks in each state.
  [[nodiscard]] std::string summary() const;

 private:
  enum class State { started, joined, finalized, aborted, dead };

  struct Member {
    State state = State::started;
    bool exited = false;
    bool in_barrier = false;
    int rejoins = 0;
  };

  [[nodiscard]] Verdict& verdict() const { return trial_ != nullptr ? *trial_ : verdict_; }
  [[nodiscard]] bool keeps_going() const { return rules_.keep_going && trial_ == nullptr; }
  void blame(Failure failure, Time now);
  void on_death(Failure failure, Time now);
  void go_on_without(Rank rank);
  [[nodiscard]] std::string name_of(Rank rank) const;
  void check_barrier(Time now);

  Rank first_;
  std::vector<Member> members_;
  Verdict& verdict_;
  Verdict* trial_ = nullptr;
  Rules rules_;
  std::size_t expected_;  ///< At each barrier.
  std::size_t in_barrier_ = 0;
  std::vector<Failure> deaths_;
  std::optional<Rank> first_gone_;  ///< Exited in good order, so it enters no further barrier.
  bool outlived_ = false;           ///< Another job lived when the last rank died.
  bool rejoined_ = false;
};

}  // namespace tagwire::run
