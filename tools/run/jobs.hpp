// The jobs of one runner: the first, and those that ranks have spawned.
#pragma once

#include "tools/run/job.hpp"

namespace tagwire::run {

class Jobs {
 public:
  struct Handlers {
    /// A line for the user.
    std::function<void(const std::string&)> say;
    /// After its agents have been told of it, and before it is forgotten.
    std::function<void(const Job&)> on_launch;
    std::function<void(const Job&)> on_over;
  };

  Jobs(const Options& options, Nodes& nodes, Verdict& verdict, Handlers handlers)
      : options_(options), nodes_(nodes), verdict_(verdict), handlers_(std::move(handlers)) {}

  /// Throws Error.
  void start(JobPlan&& plan, std::optional<Job::Caller> caller = {});
  /// Takes a rank's `spawn` frame. Whatever goes wrong is that rank's answer.
  void spawn(Job& parent, Frame frame);
  /// Further spawns fail.
  void close() { closed_ = true; }

  /// Null if that rank's job is over.
  Job* job_of(Rank serial) { return holder_of(jobs_, serial); }
  /// Does nothing if that rank's job is over.
  void send(Kind kind, Rank serial, Bytes payload);

  /// Call this after each wait. It forgets the jobs that are over.
  void advance(Time now);
  [[nodiscard]] Time deadline() const;

  [[nodiscard]] std::size_t count() const { return jobs_.size(); }
  auto begin() { return jobs_.begin(); }
  auto end() { return jobs_.end(); }
  /// One line that counts each job's ranks in each state.
  [[nodiscard]] std::string summary() const;

 private:
  [[nodiscard]] Hosts vacancies() const;
  [[nodiscard]] bool has_survivors_besides(Rank first) const;
  void pass_on_deaths(Job& job);
  void answer(const Job::Caller& caller, std::string_view failure);

  const Options& options_;
  Nodes& nodes_;
  Verdict& verdict_;
  Handlers handlers_;
  std::map<Rank, Job> jobs_;  ///< By their first serials.
  JobId next_{.key = options_.client ? options_.client->key : random_word(),
              .universe = options_.client ? options_.client->universe : random_word()};
  std::string last_death_;
  bool closed_ = false;
};

}  // namespace tagwire::run
