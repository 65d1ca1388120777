// Which of several failures is the one to report, and when.
#pragma once

#include <optional>
#include <string>

#include "tagwire/types.hpp"
#include "tools/run/event_loop.hpp"

namespace tagwire::run {

struct Failure {
  /// A dying rank makes its peers fail too, and the news of them may come first. The higher the
  /// grade, the less likely it is that a failure is such an echo.
  enum class Grade { abort, exit, crash };

  Rank rank;  ///< In a Verdict, its serial.
  Grade grade;
  int status;  ///< For the runner to exit with.
  std::string text;
  int signal = 0;  ///< That killed the rank.
};

class Verdict {
 public:
  void blame(Failure failure, Time now);
  /// For a reason that is no one rank's.
  void fail(int status, const std::string& text, Time now);
  /// If that rank is blamed, its exit status will say more.
  void await_status_of(Rank serial);
  /// The bad status of a rank that had finalized, which ends nothing.
  void note_late_failure(const Failure& failure);

  /// When the ranks must be ended for a failure, or never.
  [[nodiscard]] Time due() const;
  /// Fixes the verdict: ranks fail from here on because they are being ended.
  void close() { closed_ = true; }
  [[nodiscard]] bool is_closed() const { return closed_; }
  /// Whether there is a failure that ends the ranks.
  [[nodiscard]] bool is_fatal() const { return failure_.has_value(); }
  /// That, or else the first late one.
  [[nodiscard]] const std::optional<Failure>& failure() const {
    return failure_ ? failure_ : late_failure_;
  }

 private:
  std::optional<Failure> failure_;
  std::optional<Failure> late_failure_;
  Time failed_at_;
  bool awaiting_status_ = false;  ///< The blamed rank has disconnected, but not yet exited.
  bool closed_ = false;
};

}  // namespace tagwire::run
