// Takes what the transports report to matching, a protocol or the peer table.
#pragma once

#include "lib/queue/detour.hpp"
#include "lib/queue/peer_table.hpp"
#include "lib/queue/rail_manager.hpp"

namespace tagwire {

class Dispatcher final : public Sink {
 public:
  Dispatcher(const Settings& settings, Protocols& protocols, Matching& matching, PeerTable& peers,
             Router& router)
      : settings_(settings),
        protocols_(protocols),
        matching_(matching),
        peers_(peers),
        rails_(settings, protocols, peers, router),
        failover_(protocols, peers, router, *this) {}

  /// Follows each service of the transports.
  void service() { failover_.service(); }
  /// The peer has failed, and its number is about to pass to another.
  void forget(Rank rank) {
    rails_.forget(rank);
    failover_.forget(rank);
  }

  /// Drops the unexpected messages of a context that has just been revoked.
  void on_revoked(Context context);

  void accept(const Identity& identity, Link& link) override { peers_.accept(identity, link); }
  bool deliver(Link& link, const Header& header, Bytes payload) override;
  std::size_t deliver_burst(Link& link, std::span<const FlatMessage> burst) override;
  void transferred(Transfer& transfer, bool copied) override;
  void landed(Link& link, std::uint32_t notice) override;
  Link* writer_of(std::uint32_t notice) override { return protocols_.rendezvous.link_of(notice); }
  void declined(Link& link, std::string_view reason) override;
  void lost(Link& link, std::string_view reason) override;

 private:
  using Peer = protocol::Peer;

  /// For a link that is not the first, or a peer that has failed. False if the message is void.
  static bool admit_aside(Peer& peer, Link& link, const Header& header);
  bool on_eager(Peer& peer, const Header& header, Bytes payload);
  void hold_eager(Peer& peer, const match::Envelope& envelope, std::size_t length, Bytes payload);
  void on_other(Peer& peer, Link& link, const Header& header, Bytes payload);
  void on_rts(Peer& peer, const Header& header, Bytes payload);
  void on_withdraw(Peer& peer, Bytes payload);
  void on_violation(Peer& peer, const protocol::Violation& violation);
  void on_withdrawn(Peer& peer, const Header& header);
  /// False if the context is revoked, or the peer has been cut off for passing
  /// TAGWIRE_MAX_UNEXPECTED.
  bool admit_unexpected(Peer& peer, Context context);
  void refuse(Peer& peer, const protocol::Rts& rts, Context context);
  void cut_off(Peer& peer, std::string reason);

  const Settings& settings_;
  Protocols& protocols_;
  Matching& matching_;
  PeerTable& peers_;
  RailManager rails_;
  Failover failover_;
  /// So many unexpected messages are admitted without a closer look. None after a revocation,
  /// since messages of that context may come at any later time.
  std::size_t admitted_freely_ = settings_.max_unexpected;
  /// The last that a closer look has found not to be revoked, which spares the next ones a search.
  std::optional<Context> unrevoked_;
  bool warned_of_fallback_ = false;
};

}  // namespace tagwire
