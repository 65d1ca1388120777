// A queue's peers by rank: how they are reached, and how they leave or fail.
#pragma once

#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lib/queue/config.hpp"
#include "lib/queue/matching.hpp"
#include "lib/queue/protocols.hpp"
#include "lib/queue/router.hpp"

namespace tagwire {

class PeerTable {
 public:
  using Peer = protocol::Peer;

  PeerTable(const EngineConfig& config, Protocols& protocols, Matching& matching, Router& router)
      : size_(config.job_size),
        config_(config),
        protocols_(protocols),
        matching_(matching),
        router_(router) {
    index_up_to(size_);
  }

  [[nodiscard]] Rank own_rank() const { return static_cast<Rank>(config_.identity.rank); }
  [[nodiscard]] Rank size() const { return size_; }
  [[nodiscard]] bool is_stranger(Rank rank) const { return rank >= config_.job_size; }

  /// Null if there is no such rank, or it has not been used yet.
  [[nodiscard]] Peer* known(Rank rank) const {
    const auto place = static_cast<unsigned>(rank);
    return place < static_cast<unsigned>(size_) ? index_[place] : nullptr;
  }
  /// Connects on first use. Null if there is no such rank.
  Peer* reach(Rank rank);
  /// any_source if it is neither in the job nor known. With our job's key, it may be any number.
  [[nodiscard]] Rank find_rank(const Identity& identity) const;
  /// The rank that a peer has in its own job.
  [[nodiscard]] Rank home_rank(Rank rank) const;
  /// See Queue::connect().
  Rank connect(Bytes address);

  /// Those that have been used, by rank.
  template <class Visit>
  void for_each(const Visit& visit) {
    for (auto& [rank, peer] : peers_) visit(peer);
  }

  /// One from outside the job that connected to us may have left none.
  [[nodiscard]] bool has_address(Rank rank) const;
  /// Throws Error.
  [[nodiscard]] QueueAddress address_of(Rank rank) const;

  void accept(const Identity& identity, Link& link);
  /// The peer's first link has been declined, so the next transport takes its place.
  void replace_link(Peer& peer);

  /// To all peers, and from now on to each that connects. Does nothing the second time.
  void say_goodbye();
  void on_goodbye(Peer& peer);
  /// Tells the strangers, and from now on each that connects, that no further message will come.
  void announce_end_of_sends();
  void on_end_of_sends(const Peer& peer);
  /// Connects to it. False once it has left, failed or announced the end of its sends.
  [[nodiscard]] bool may_send_more(Rank stranger);
  /// Ignores one that is not known.
  void on_death(const Identity& identity);
  void fail(Peer& peer, Errc error, std::string reason);

  /// Whether forget_strangers() may find one.
  [[nodiscard]] bool may_forget(bool thoroughly) const {
    return !ended_.empty() && (thoroughly || forgotten_at_ != config_.strangers->version());
  }
  /// Frees the strangers that have ended and that nothing refers to. Not during a poll. `before` is
  /// called for each, perhaps more than once.
  void forget_strangers(const std::function<void(Rank)>& before);

  /// See Queue::explain().
  [[nodiscard]] std::string explain(const Status& status) const;
  /// Prints how the peers are reached that are new since the last call, if TAGWIRE_EXPLAIN asks.
  void log_new_routes();

 private:
  struct Free {
    void operator()(Peer** index) const { std::free(static_cast<void*>(index)); }
  };

  /// A peer from outside the job.
  struct Stranger {
    Identity identity;
    Address given_address{};  ///< To connect(), in case a link is declined.
    bool sends_no_more = false;
  };

  void index_up_to(std::size_t capacity);
  [[nodiscard]] bool is_in_job(const Identity& identity) const;
  Peer& find_or_add(const Identity& identity, bool kept = false);
  Peer& add(Rank rank, const Identity& identity);
  void connect_first_link(Peer& peer);
  /// False if a transport is not yet done with it.
  bool forget(Peer& peer);
  void attach(Peer& peer, Link& link);
  /// Ends the posted receives whose selectors `concerned` accepts.
  template <class Concerned>
  void fail_receives(Errc error, Rank culprit, const Concerned& concerned);

  /// By rank; null until first used. It is calloc's, so only its pages with a peer take memory.
  std::unique_ptr<Peer*[], Free> index_;
  Rank size_;
  const EngineConfig& config_;
  Protocols& protocols_;
  Matching& matching_;
  Router& router_;
  std::size_t capacity_ = 0;  ///< Of `index_`.
  std::map<Rank, Peer> peers_;
  std::map<Rank, Stranger> strangers_;
  std::set<Rank> ended_;  ///< Those of them that have failed.
  /// The version of the StrangerTable at which none of those could be forgotten.
  std::optional<std::uint64_t> forgotten_at_;
  std::map<Rank, std::string> reasons_;  ///< Why each failed peer did.
  std::vector<Rank> unexplained_;        ///< New peers, for TAGWIRE_EXPLAIN.
  bool said_goodbye_ = false;
  bool sends_no_more_ = false;
};

}  // namespace tagwire
