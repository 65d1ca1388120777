// How a queue goes on over another device once a peer's first link is lost.
#pragma once

#include "lib/queue/peer_table.hpp"

namespace tagwire {

/// Stands in for a lost link, and sends by its successor. The keys that either side holds are for
/// the old devices, so it takes no transfers, which the protocols then turn into messages.
class Detour final : public Link {
 public:
  Detour(Link& lost, Link& successor, Remains remains, std::string_view reason);

  /// The peer has received so many messages by the lost link. False if that cannot be.
  [[nodiscard]] bool resume(std::uint64_t received);
  [[nodiscard]] const Link& successor() const { return successor_; }
  [[nodiscard]] const std::string& reason() const { return reason_; }

  /// Refuses until the peer has all that it missed, and works towards that.
  bool send(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) override;
  void flush() override { successor_.flush(); }
  void deregister_memory(const RegisteredBuffer& registered) override {
    lost_.deregister_memory(registered);
  }
  void disconnect() override {
    lost_.disconnect();
    successor_.disconnect();
  }

 private:
  bool catch_up();
  bool forward(const Header& header, Cursor& payload, std::size_t offset, std::size_t length);

  Link& lost_;
  Link& successor_;
  Remains remains_;
  std::string reason_;
  bool has_told_ = false;            ///< Our `resume` has gone.
  std::optional<std::size_t> next_;  ///< In `remains_`, once the peer's has come.
};

/// Makes detours, at most one for each peer.
class Failover {
 public:
  using Peer = protocol::Peer;

  Failover(Protocols& protocols, PeerTable& peers, Router& router, Sink& sink)
      : protocols_(protocols), peers_(peers), router_(router), sink_(sink) {}

  /// The peer's first link is lost, and not yet disconnected. Returns whether there is a detour.
  bool divert(Peer& peer, std::string_view reason);
  /// Throws Violation.
  void on_resume(Peer& peer, Link& link, std::uint64_t received);
  /// Fails the peer if `link` carries its detour, and returns whether it does.
  bool on_lost(Peer& peer, const Link& link, std::string_view reason);
  /// Follows each service of the transports.
  void service();
  void forget(Rank rank) {
    early_.erase(rank);
    detours_.erase(rank);
  }

 private:
  /// A `resume` that has come before our own link was lost.
  struct Early {
    Link* link;
    std::uint64_t received;
    bool overdue = false;
  };

  Link* successor_for(Peer& peer);
  void resume(Peer& peer, Detour& detour, std::uint64_t received);

  Protocols& protocols_;
  PeerTable& peers_;
  Router& router_;
  Sink& sink_;
  std::map<Rank, Early> early_;
  std::map<Rank, Detour> detours_;
};

}  // namespace tagwire
