// The front end's way to the agents of all hosts: it shapes their tree, and mends it.
#pragma once

#include <deque>

#include "tools/run/branches.hpp"
#include "tools/run/slurm_steps.hpp"

namespace tagwire::run {

class Nodes {
 public:
  struct Handlers {
    std::function<void(Frame)> on_frame;
    /// An agent has gone before it was done, with its ranks. The text names the host and the cause.
    /// `took_part` is false if the host was never reached.
    std::function<void(const Share&, const std::string& text, bool took_part)> on_lost;
  };

  /// Starts the agents and their ranks. `local` is the one of this host, if it has a share. Throws
  /// Error.
  Nodes(EventLoop& loop, const Options& options, Child local, Handlers handlers);

  /// To the agent of that rank, or with control::all_ranks to every agent.
  void send(Kind kind, Rank rank, Bytes payload = {});
  /// To every agent, whichever rank the frame is about.
  void broadcast(Kind kind, Rank rank, Bytes payload = {});
  /// Such as " on node7"; nothing if the job is all on this host.
  [[nodiscard]] std::string where(Rank rank) const;
  /// Stops waiting for agents that have yet to answer.
  void give_up_on_strangers();

  /// Call this before each wait. Returns when to call it again at the latest.
  Time advance();
  [[nodiscard]] bool done() const { return running_ == 0; }

 private:
  struct Node {
    [[nodiscard]] bool is_local() const { return share->host.empty(); }

    const Share* share = nullptr;
    Rank number = 0;
    Node* parent = nullptr;  ///< Null if that is the front end.
    std::vector<Node*> children;
    Secrets secrets = Secrets::draw();
    Endpoint endpoint;
    Ledger ledger;
    bool heard = false;
    bool done = false;  ///< Its agent is, or is no longer waited for. Its relay may still serve.
    bool lost = false;  ///< Its relay is.
  };

  void launch(Node& node);
  void send(Node& node, Kind kind, Rank rank, Bytes payload);
  /// Not as a letter, so it may be lost.
  void route(const Node& node, Kind kind, Bytes payload = {});
  void acknowledge(Node& node, bool at_beat);

  void grow_tree();
  void attach(Node& node, Node* parent);
  void repeat_letters(const Node& node);

  void on_frame(Rank branch, Frame frame);
  void from_agent(Node& node, Frame frame);
  void on_branch_lost(Node* parent, Rank branch, const Loss& loss);
  void on_local_agent_lost();
  [[nodiscard]] std::string describe(const Node& node, const Loss& loss);
  void lose_relay(Node& node, const std::string& text);
  void lose_agent(Node& node, const std::string& text);
  void finish(Node& node);

  const Options& options_;
  Handlers handlers_;
  const std::uint64_t key_ = random_word();
  std::deque<Node> nodes_;
  std::vector<Node*> by_rank_;
  Node* local_ = nullptr;
  std::size_t running_ = 0;
  std::uint64_t letters_ = 0;
  Ledger broadcasts_;  ///< Keeps the letters to all hosts.
  bool has_tree_ = false;
  Time next_beat_ = never;
  std::optional<SlurmSteps> steps_;  ///< They end once the branches have.
  Branches branches_;
};

}  // namespace tagwire::run
