// The front end's ends of the job's standard streams.
#pragma once

#include "tools/run/channel.hpp"
#include "tools/run/jobs.hpp"
#include "tools/run/line_merger.hpp"
#include "tools/run/pump.hpp"

namespace tagwire::run {

/// Sends standard input to the ranks that read it, as far as the credit of the slowest goes.
class JobInput {
 public:
  /// `reader` is one of the first job's `ranks`, or control::all_ranks.
  JobInput(EventLoop& loop, Jobs& jobs, Rank reader, Rank ranks);

  /// No bytes mean that the rank takes no more.
  void add_credit(Rank rank, std::size_t bytes);

 private:
  [[nodiscard]] std::size_t least_credit() const;
  void relay();

  Jobs& jobs_;
  std::map<Rank, std::size_t> credits_;
  std::size_t starved_ = 0;  ///< The readers without credit.
  Watch watch_;
};

/// One file that output goes to: standard output, standard error, or both if they are the same.
class JobOutput {
 public:
  /// `on_failure` gets the errno of a failed write. Whatever is added after that is dropped.
  JobOutput(EventLoop& loop, int fd, Jobs& jobs, bool tagged, std::function<void(int)> on_failure);

  /// No bytes mark the end of that stream.
  void add(LineMerger::Origin origin, std::string_view bytes);
  /// Adds a line of the runner's own.
  void say(std::string_view text);
  /// No rank of that job will add anything more.
  void end_ranks(const Job& job) { merger_.end_ranks(job.id().first, job.size()); }
  /// Nothing more will be added; finished() follows when all is written.
  void finish() { finishing_ = true; }

  /// Call this before each wait. Returns when to call it again at the latest.
  Time advance();

  [[nodiscard]] bool holds_rank_output() const { return !finished() && !merger_.empty(); }
  [[nodiscard]] bool finished() const { return !watch_.is_open(); }

 private:
  JobOutput(EventLoop& loop, OutputPump pump, Jobs& jobs, bool tagged,
            std::function<void(int)> on_failure);

  void check_pump();

  std::function<void(int)> on_failure_;
  std::shared_ptr<const std::atomic<int>> error_;
  Backlog backlog_;
  LineMerger merger_;
  Watch watch_;
  bool finishing_ = false;
};

}  // namespace tagwire::run
