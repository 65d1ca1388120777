// How a peer's rails come and go.
#pragma once

#include "lib/queue/peer_table.hpp"

namespace tagwire {

class RailManager {
 public:
  using Peer = protocol::Peer;

  RailManager(const Settings& settings, Protocols& protocols, PeerTable& peers, Router& router)
      : settings_(settings), protocols_(protocols), peers_(peers), router_(router) {}

  /// The peer has a message for us that is large enough to be spread.
  void open(Peer& peer) {
    if (router_.has_rails()) connect_rails(peer);
  }
  void on_declined(Peer& peer, Link& link, std::string_view reason);
  void on_lost(Peer& peer, std::string_view reason);
  /// Ends all rails to the peer, and moves their windows to the first link.
  void fail_rails(Peer& peer, std::string_view reason);
  void forget(Rank rank) { troubles_.erase(rank); }

 private:
  void connect_rails(Peer& peer);
  void report_failure(const Peer& peer);

  const Settings& settings_;
  Protocols& protocols_;
  PeerTable& peers_;
  Router& router_;
  std::map<Rank, std::string> troubles_;  ///< Not yet reported.
};

}  // namespace tagwire
