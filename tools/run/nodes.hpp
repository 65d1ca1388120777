// The front end's way to the agents of all hosts: it shapes their tree, and mends it.
#pragma once

#include <deque>

#include "tools/run/branches.hpp"
#include "tools/run/slurm_steps.hpp"

namespace tagwire::run {

class Nodes {
 public:
  /// A host goes by a number, which is new if its agent is started again.
  struct Handlers {
    std::function<void(Rank host, Frame)> on_frame;
    /// An agent has gone, with its ranks. The text names the host and the cause. `took_part` is
    /// false if the host was never reached.
    std::function<void(Rank host, const std::string& text, bool took_part)> on_lost;
  };

  /// `local` is the agent of this host, if there is one.
  Nodes(EventLoop& loop, const Options& options, Child local, Handlers handlers);

  /// Gives the numbers of these hosts, and starts the agents that they lack. Those take frames at
  /// once, and stay until close(). Throws Error.
  std::vector<Rank> enlist(const Texts& hosts);
  [[nodiscard]] std::size_t count() const { return by_name_.size(); }
  [[nodiscard]] bool has_lost(const std::string& host) const;

  void send(Rank host, Kind kind, Rank rank, Bytes payload = {});
  /// To every agent.
  void broadcast(Kind kind, Rank rank, Bytes payload = {});
  /// Stops waiting for the agents that have yet to answer, and returns their hosts.
  std::vector<Rank> give_up_on_unheard();
  /// Ends all agents.
  void close();

  /// Call this before each wait. Returns when to call it again at the latest.
  Time advance();

 private:
  struct Node {
    [[nodiscard]] bool is_local() const { return host.empty(); }

    std::string host;
    Rank number = 0;
    Node* parent = nullptr;  ///< Null if that is the front end.
    std::vector<Node*> children;
    Secrets secrets = Secrets::draw();
    Endpoint endpoint;
    SlurmSteps* steps = nullptr;
    Ledger ledger;
    bool heard = false;
    bool gone = false;  ///< Its agent is, or is no longer waited for. Its relay may still serve.
    bool lost = false;  ///< Its relay is.
  };

  /// Hosts that were enlisted together. They make one tree below the front end.
  struct Intake {
    Intake(EventLoop& loop, const Options& options, const Texts& hosts)
        : steps(loop, options, hosts) {}

    SlurmSteps steps;
    std::vector<Node*> unattached;
  };

  Node& add_node(const std::string& host);
  /// Not as a letter, so it may be lost.
  void route(const Node& node, Kind kind, Bytes payload = {});
  void acknowledge(Node& node, bool at_beat);

  void grow_tree(Intake& intake);
  void attach(Node& node, Node* parent);
  void repeat_letters(const Node& node);

  void on_frame(Rank branch, Frame frame);
  void on_branch_lost(Node* parent, Rank branch, const Loss& loss);
  void on_local_agent_lost();
  [[nodiscard]] std::string describe(const Node& node, const Loss& loss);
  void lose_relay(Node& node, const std::string& text);
  void lose_agent(Node& node, const std::string& text);

  EventLoop& loop_;
  const Options& options_;
  Handlers handlers_;
  std::deque<Node> nodes_;
  std::map<std::string, Node*> by_name_;  ///< The latest of each host.
  Node* local_ = nullptr;
  std::uint64_t letters_ = 0;
  Ledger broadcasts_;  ///< Keeps the letters to all hosts.
  bool closed_ = false;
  Time next_beat_ = never;
  std::deque<Intake> intakes_;  ///< Their steps end once the branches have.
  Branches branches_;
};

}  // namespace tagwire::run
