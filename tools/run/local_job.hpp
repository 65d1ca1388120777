// All that a node's agent knows of one job: its ranks there, and their connections and streams.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "tools/run/foreign_mpi.hpp"
#include "tools/run/node_table.hpp"
#include "tools/run/rank_streams.hpp"
#include "tools/run/spawner.hpp"

namespace tagwire::run {

class LocalJob {
 public:
  /// Claims the job's cores. Throws Error.
  LocalJob(EventLoop& loop, Channel& front, NodePlan plan, const NodeSetting& node);
  LocalJob(const LocalJob&) = delete;
  LocalJob& operator=(const LocalJob&) = delete;

  /// Starts the ranks. With a `client`, that is instead the connection of the only one.
  void start(bool node_is_crowded, Fd client);

  /// Takes the front end's frame for one of the ranks, for the job, or for all jobs.
  void obey(Frame frame);
  /// False if that process is none of the ranks.
  bool on_exit(pid_t pid, int status);
  void set_crowded(bool crowded);

  [[nodiscard]] Rank size() const { return launch_.size; }
  /// Whether it has more ranks running than it found cores for.
  [[nodiscard]] bool crowds() const { return is_running() && spawner_.crowded(); }
  [[nodiscard]] bool is_running() const { return !running_.empty() || serves_client_; }
  /// Our children that its ranks have left behind in their process groups.
  [[nodiscard]] std::vector<pid_t> leftovers() const;
  /// When whatever is left of it must be killed.
  [[nodiscard]] Time kill_time() const { return kill_time_; }
  /// Call this before each wait. Returns when to call it again at the latest.
  Time advance();

  void kill();
  /// Sends the last output, and then `done`.
  void finish();

 private:
  struct LocalRank {
    void signal(int which) const;

    Rank number = 0;
    pid_t group = 0;
    pid_t pid = 0;     ///< What we started; 0 once it is reaped.
    pid_t member = 0;  ///< What joined, which differs under a wrapper.
    bool subscribed = false;
    std::optional<Channel> connection;
    std::optional<RankInput> input;
    std::array<std::optional<RankOutput>, 2> output;
  };

  void start_rank(Rank local_rank);
  void terminate(Rank aborter);
  void let_go_of_client();
  void pass_down(const Frame& frame);
  void report(Rank rank, const StartFailure& failure);

  void accept_rank();
  void admit(LocalRank& rank, Fd connection);
  void from_rank(LocalRank& rank, Frame frame);
  void subscribe(LocalRank& rank);
  void answer_lookup(LocalRank& asker, Frame frame);

  void search_exited_program(Rank rank);
  void report_foreign_mpi(Rank rank, const std::string& library);

  [[nodiscard]] Rank serial_of(Rank rank) const { return launch_.first + rank; }
  [[nodiscard]] Rank local_rank_of(Rank rank) const;
  /// Null if it was not started here.
  LocalRank* find(Rank rank);

  EventLoop& loop_;
  Channel& front_;
  NodePlan plan_;
  const Launch& launch_ = plan_.launch;
  control::AgentSocket agent_socket_;
  Watch agent_socket_watch_;
  Spawner spawner_;
  std::deque<LocalRank> ranks_;
  std::unordered_map<pid_t, Rank> running_;
  bool serves_client_ = false;
  NodeTable table_;
  ForeignMpiSearch search_;
  std::map<std::uint32_t, Rank> suspects_;  ///< The first rank of each program that has not joined.
  // Both are kept for those that have yet to join.
  std::vector<Rank> dead_;
  std::vector<std::string> dead_elsewhere_;
  std::size_t subscribers_ = 0;
  bool crowded_at_start_ = false;  ///< All ranks must join with the same.
  bool crowded_ = false;
  Time kill_time_ = never;
};

}  // namespace tagwire::run
