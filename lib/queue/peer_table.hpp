// A queue's peers by rank: how they are reached, and how they leave or fail.
#pragma once

#include <cstdlib>
#include <map>
#include <memory>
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
  /// Whether a peer from outside the job is known.
  [[nodiscard]] bool has_strangers() const { return !strangers_.empty(); }

  /// Null if there is no such rank, or it has not been used yet.
  [[nodiscard]] Peer* known(Rank rank) const {
    const auto place = static_cast<unsigned>(rank);
    return place < static_cast<unsigned>(size_) ? index_[place] : nullptr;
  }
  /// Connects on first use. Null if there is no such rank.
  Peer* reach(Rank rank);
  /// any_source if it is neither in the job nor connected.
  [[nodiscard]] Rank find_rank(const Identity& identity) const;
  /// See Queue::connect().
  Rank connect(Bytes address);

  /// Those that have been used, by rank.
  template <class Visit>
  void for_each(const Visit& visit) {
    for (auto& [rank, peer] : peers_) visit(peer);
  }

  /// One from outside the job that connected to us has left none.
  [[nodiscard]] bool has_address(Rank rank) const {
    return rank < config_.job_size || given_addresses_.contains(rank);
  }
  /// Throws Error.
  [[nodiscard]] QueueAddress address_of(Rank rank) const;

  void accept(const Identity& identity, Link& link);
  /// The peer's first link has been declined, so the next transport takes its place.
  void replace_link(Peer& peer);

  /// To all peers, and from now on to each that connects. Does nothing the second time.
  void say_goodbye();
  void on_goodbye(Peer& peer);
  void on_death(Rank rank);
  void fail(Peer& peer, Errc error, std::string reason);

  /// See Queue::explain().
  [[nodiscard]] std::string explain(const Status& status) const;
  /// Prints how the peers are reached that are new since the last call, if TAGWIRE_EXPLAIN asks.
  void log_new_routes();

 private:
  struct Free {
    void operator()(Peer** index) const { std::free(static_cast<void*>(index)); }
  };

  void index_up_to(std::size_t capacity);
  Rank rank_of(const Identity& identity);
  Peer& find_or_add(Rank rank);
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
  std::map<Identity, Rank> strangers_;       ///< Peers outside the job.
  std::map<Rank, Address> given_addresses_;  ///< To connect(), in case a link is declined.
  std::map<Rank, std::string> reasons_;      ///< Why each failed peer did.
  std::vector<Rank> unexplained_;            ///< New peers, for TAGWIRE_EXPLAIN.
  bool said_goodbye_ = false;
};

}  // namespace tagwire
