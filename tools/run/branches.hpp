// The connections of the front end or a relay to what is below it in the tree: its own host's
// agent, and the relays of the hosts that it has adopted.
#pragma once

#include <deque>
#include <map>

#include "tools/run/channel.hpp"
#include "tools/run/child.hpp"
#include "tools/run/tree_protocol.hpp"

namespace tagwire::run {

/// A branch goes by the number of its host, or by own_agent.
class Branches {
 public:
  /// They are called from the loop and from beat(), and may add branches.
  struct Handlers {
    std::function<void(Rank branch, Frame)> on_frame;
    std::function<void(Rank branch, const Loss&)> on_lost;
  };

  /// Raises our own limit on descriptors.
  Branches(EventLoop& loop, Handlers handlers);
  Branches(const Branches&) = delete;
  Branches& operator=(const Branches&) = delete;
  /// Ends and reaps what we have started.
  ~Branches();

  /// With zero beats, its silence means nothing.
  void add_agent(Child agent, std::uint32_t most_silent_beats);
  /// Does not wait: frames are held until the relay has answered. Throws Error.
  void adopt(Rank host, const Adoption& adoption);

  /// These take encoded frames. One for a branch that we do not have is dropped.
  void send(Rank branch, std::string_view frame);
  void send_to_relays(std::string_view frame);

  /// Call this every beat_interval. Silence is counted in beats and not read off the clock, so that
  /// a process that was stopped blames nobody.
  void beat();

  /// Dismisses the relays and closes every branch, none of which counts as lost.
  void close();
  /// Lets the relays live on without us, so that another parent can adopt them.
  void release_relays() { released_ = true; }
  /// Our own session and those of the logins: what kill_descendants() must spare.
  [[nodiscard]] std::vector<pid_t> sessions() const;

 private:
  struct Branch {
    Rank number = 0;
    pid_t pid = 0;  ///< Zero for a TCP connection.
    std::optional<Channel> channel;
    std::optional<LastWords> errors;  ///< Of a login.
    std::string last_words;
    std::uint32_t most_silent_beats = 0;
    std::uint32_t silent_beats = 0;
  };

  Branch& add(Rank number, Child child, std::uint32_t most_silent_beats);
  void lose(Branch& branch, bool silent);

  EventLoop& loop_;
  Handlers handlers_;
  std::deque<Branch> all_;
  std::map<Rank, Branch*> open_;
  bool released_ = false;
};

}  // namespace tagwire::run
