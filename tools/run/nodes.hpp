// The front end's connections to the agents of all hosts.
#pragma once

#include <deque>

#include "tools/run/channel.hpp"
#include "tools/run/remote.hpp"

namespace tagwire::run {

class Nodes {
 public:
  struct Handlers {
    std::function<void(Frame)> on_frame;
    /// An agent has gone before it was done, with its ranks. The text names the host and the cause.
    std::function<void(const Share&, const std::string& text)> on_lost;
  };

  /// Starts the agents and their ranks. `local` is the one of this host, if it has a share. There
  /// must be no other thread. Throws Error.
  Nodes(EventLoop& loop, const Options& options, AgentProcess local, Handlers handlers);
  Nodes(const Nodes&) = delete;
  Nodes& operator=(const Nodes&) = delete;
  /// Ends and reaps what we have started.
  ~Nodes();

  Channel& of(Rank rank) { return *by_rank_.at(rank)->channel; }
  /// Such as " on node7"; nothing if the job is all on this host.
  [[nodiscard]] std::string where(Rank rank) const;
  /// To every agent.
  void send(Kind kind, Rank rank, Bytes head = {});
  /// Stops waiting for agents that have yet to answer.
  void give_up_on_strangers();

  /// Call this before each wait. Returns when to call it again at the latest.
  Time advance();
  [[nodiscard]] bool done() const { return running_ == 0; }

 private:
  struct Node {
    const Share* share = nullptr;
    pid_t pid = 0;
    std::optional<Channel> channel;
    std::optional<Watch> errors;
    std::string last_words;  ///< Of ssh or srun.
    int silent_beats = 0;
    bool done = false;
  };

  void start(Node& node, AgentProcess agent);
  void launch(Node& node);
  void read_errors(Node& node);
  void on_closed(Node& node);
  void finish(Node& node);
  void lose(Node& node, const std::string& text);

  EventLoop& loop_;
  const Options& options_;
  Handlers handlers_;
  const std::uint64_t key_ = random_word();
  std::deque<Node> nodes_;
  std::vector<Node*> by_rank_;
  std::size_t running_ = 0;
  Time next_beat_ = never;
};

}  // namespace tagwire::run
