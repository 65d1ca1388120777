// The sending side of every protocol: inject, eager, the RTS of a rendezvous, and the filling of
// granted windows.
#pragma once

#include <cstddef>

#include "lib/base/slot_table.hpp"
#include "lib/protocol/credits.hpp"
#include "lib/protocol/gpu_sender.hpp"
#include "lib/protocol/outbox.hpp"

namespace tagwire::protocol {

/// A granted window that is not yet all sent.
struct GrantedWindow : Hook<> {
  GrantedWindow(Send& its_send, TidSessionId its_session, const TidWindow& its_window)
      : send(&its_send), session(its_session), window(its_window) {}

  Send* send;
  TidSessionId session;
  TidWindow window;
  std::size_t posted = 0;
  StagedPart staged;
  bool has_waited = false;  ///< For a pinned buffer.
};

class Sender {
 public:
  Sender(const Settings& settings, Operations& operations, Outbox& outbox, GpuSender& gpu,
         Counters& counters)
      : settings_(settings),
        operations_(operations),
        outbox_(outbox),
        gpu_(gpu),
        counters_(counters) {}

  /// The peer has got its link.
  void open(Peer& peer) const;

  /// The fast path: one message, no request. False changes nothing.
  [[nodiscard]] bool inject(Peer& peer, Label label, Bytes data) {
    if (data.size() >= peer.inject_below || peer.credit <= 0) return false;
    if (!peer.link->inject(header_of(Kind::eager, data.size(), label), data)) return false;
    peer.credit -= Credits::cost(data.size());
    counters_.add(Count::injected);
    return true;
  }

  void start(Peer& peer, Send& send);
  void cancel(Send& send);
  /// Fails the sends in `context` of which nothing has gone out.
  void revoke(Peer& peer, Context context);
  /// Tells the peer, after all sends started so far, that there will be no more.
  void say_goodbye(Peer& peer);

  /// Posts what waits for the peer's link, as far as it goes; returns whether anything went.
  bool flush(Peer& peer);

  /// The window is filled by the `path` that its CTS came by.
  void on_cts(Peer& peer, Path& path, const Header& header, Bytes payload);
  void on_fin(Peer& peer, Token token);
  /// The peer has dropped an RTS: at our wish, or `refused` it since its context is revoked.
  void on_withdrawn(Peer& peer, Token token, bool refused);
  /// The peer will match nothing more, so each RTS to it is void.
  void on_goodbye(Peer& peer);
  /// Forgets the windows of a link that has been disconnected.
  void leave(Peer& peer, Path& path);
  /// Fails every send to a peer that has failed.
  void abandon(Peer& peer);

  [[nodiscard]] bool idle() const { return open_rts_.in_use() == 0; }

 private:
  /// Each takes one step, and returns false if it has to wait.
  bool advance(Peer& peer, Send& send);
  bool post_eager(Peer& peer, Send& send);
  bool post_rts(Peer& peer, Send& send);
  bool post_staged_rts(Peer& peer, Send& send);
  bool announce(Peer& peer, Send& send, const RemoteBuffer& readable, Bytes enclosed);
  bool fill(Link& link, GrantedWindow& granted);
  bool fill_staged(Link& link, GrantedWindow& granted);
  void stage_windows(Path& path);
  /// Returns whether anything went.
  bool fill_windows(Path& path);
  void retire(GrantedWindow& granted);

  /// Nowhere if the link refuses.
  RemoteBuffer open_to_reads(Peer& peer, Send& send) const;
  /// The RTS that the peer names; throws Violation if there is none.
  Send& send_named(const Peer& peer, Token token) const;
  void settle(Send& send, Errc error);
  void void_all_rts(Peer& peer, Errc error);
  void update_inject_limit(Peer& peer) const;

  const Settings& settings_;
  Operations& operations_;
  Outbox& outbox_;
  GpuSender& gpu_;
  Counters& counters_;
  SlotTable<Send, Token, 32> open_rts_;
  Pool<GrantedWindow> granted_windows_;
};

}  // namespace tagwire::protocol
