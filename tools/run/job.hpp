// All that the front end knows of one job.
#pragma once

#include <map>
#include <set>

#include "lib/bootstrap/value_table.hpp"
#include "tools/run/nodes.hpp"
#include "tools/run/output_files.hpp"
#include "tools/run/rank_table.hpp"

namespace tagwire::run {

/// Methods take ranks, and frames have serials.
class Job {
 public:
  /// The rank that waits to hear whether the job has started.
  struct Caller {
    Rank serial;
    std::uint32_t ticket;
  };

  /// Until the ranks of a job with a `caller` have entered a barrier, a failure ends only that job.
  /// After that, it counts for `verdict`. Throws Error.
  Job(const JobId& id, JobPlan plan, std::optional<Caller> caller, const Options& options,
      Nodes& nodes, Verdict& verdict, std::function<bool()> others_live);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  void launch();

  /// Takes what an agent says of the job or one of its ranks. False if the kind is not for us.
  bool obey(Rank host, Frame frame);
  /// The host's agent has gone, with its ranks. Returns those that were ours.
  std::vector<Rank> on_lost(Rank host, const std::string& text, bool took_part);
  void stop_waiting_for(Rank host) { unfinished_.erase(host); }

  void send(Kind kind, Rank rank, Bytes payload = {});
  void send_to_all(Kind kind, Bytes payload = {});
  /// Tells our ranks that this one of `other` has died.
  void tell_of_death(const Job& other, Rank rank);

  /// Call these two after each wait, in this order. The first gives the deaths that the job goes
  /// on after. The second gives, once, the answer that the caller is due: empty, or what has
  /// failed.
  std::vector<Failure> take_deaths();
  std::optional<std::string> advance(Time now);
  [[nodiscard]] Time deadline() const;

  /// Whether nothing is left of it on any host.
  [[nodiscard]] bool is_over() const { return unfinished_.empty(); }
  [[nodiscard]] bool has_survivors() const { return !on_trial_ && table_.has_survivors(); }
  [[nodiscard]] const std::vector<Rank>& dead() const { return dead_; }

  [[nodiscard]] const JobId& id() const { return id_; }
  [[nodiscard]] Rank size() const { return plan_.ranks; }
  [[nodiscard]] const JobPlan& plan() const { return plan_; }
  [[nodiscard]] const std::optional<Caller>& caller() const { return caller_; }
  [[nodiscard]] const RankTable& table() const { return table_; }
  [[nodiscard]] const Share& share_of(Rank rank) const { return plan_.shares[seats_[rank].share]; }
  [[nodiscard]] const Program& program_of(Rank rank) const {
    return plan_.programs[seats_[rank].program];
  }

  std::optional<OutputFiles> files;

 private:
  struct Seat {
    std::uint32_t share;
    std::uint32_t program;
  };

  /// Such as " of job 2 on node7"; nothing if there is only one job, and all on this host.
  [[nodiscard]] std::string where(Rank rank) const;
  void publish(Rank rank, std::string_view entry);
  void pass_barrier();
  std::string give_up();

  JobId id_;
  JobPlan plan_;
  std::optional<Caller> caller_;
  const Options& options_;
  Nodes& nodes_;
  std::vector<Seat> seats_;    ///< By rank.
  std::vector<Rank> hosts_;    ///< By share.
  std::set<Rank> unfinished_;  ///< Hosts.
  Verdict trial_;
  bool on_trial_ = caller_.has_value();
  RankTable table_;
  std::vector<Rank> dead_;
  control::Values values_;
  bool values_changed_ = false;
  std::map<Rank, std::uint64_t> votes_;
};

}  // namespace tagwire::run
