// Control messages, which are never refused, and the list of peers with something left to post.
#pragma once

#include <array>
#include <cstddef>

#include "lib/base/counters.hpp"
#include "lib/base/pool.hpp"
#include "lib/protocol/peer.hpp"

namespace tagwire::protocol {

/// A control message that waits for room in its link.
struct Notice : Hook<> {
  Header header{};
  std::array<std::byte, sizeof(TidWindow)> payload{};
  std::size_t size = 0;
  Operation* then_complete = nullptr;
};

class Outbox {
 public:
  Outbox(Operations& operations, Counters& counters)
      : operations_(operations), counters_(counters) {}

  /// Posts now or later, in order with other notices but ahead of waiting sends. `then_complete`
  /// completes once the link has the notice, so that the peer never depends on our next call.
  void notify(Peer& peer, const Header& header, Bytes payload = {},
              Operation* then_complete = nullptr) {
    notify_by(peer, peer, header, payload, then_complete);
  }
  void notify_by(Path& path, Peer& peer, const Header& header, Bytes payload,
                 Operation* then_complete = nullptr);

  /// Posts waiting notices; returns whether any went.
  bool flush(Path& path);
  void drop(Path& path);
  /// Drops the notices of a peer that has failed.
  void abandon(Peer& peer);

  void mark_backlogged(Peer& peer) {
    if (backlogged_.holds(peer)) return;
    backlogged_.push_back(peer);
    counters_.add(Count::posts_deferred);
  }
  List<Peer, Backlogged>& backlogged() { return backlogged_; }

  void trim() { notices_.trim(); }

 private:
  void retire(Notice& notice);

  Operations& operations_;
  Counters& counters_;
  Pool<Notice> notices_;
  List<Peer, Backlogged> backlogged_;
};

}  // namespace tagwire::protocol
