// All that the protocols remember about one peer. Each group of fields has one class that uses it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <forward_list>

#include "lib/base/cursor.hpp"
#include "lib/base/list.hpp"
#include "lib/protocol/operation.hpp"
#include "transports/transport.hpp"

namespace tagwire::protocol {

struct Notice;
struct Filling;
struct Session;

// The queue-wide lists that a peer can be in.
struct Backlogged;
struct Starved;
struct AwaitingSlot;

/// An eager message whose fragments are still arriving.
struct Assembly {
  Receive* receive = nullptr;  ///< Null while the message is unexpected.
  Cursor room;
  std::size_t arrived = 0;
  std::size_t length = 0;

  [[nodiscard]] bool active() const { return arrived < length; }
};

/// One of a peer's links, and what waits for room in it.
struct Track {
  [[nodiscard]] bool idle() const { return notices.empty() && windows.empty(); }

  Link* link = nullptr;
  List<Notice> notices;   ///< Outbox's.
  List<Filling> windows;  ///< Sender's.
};

/// A further link: a rail, or the peer's own first choice if that differs from ours.
struct Siding : Track {
  double share = 0;  ///< Of the bytes that we grant. Zero unless we have opened it as a rail.
  double due = 0;    ///< How many bytes it is behind that share.
};

enum class Rails : std::uint8_t { unopened, opened, failed };

/// Its own track carries all that we send in order. That link is null only if failed().
struct Peer : Hook<Backlogged>, Hook<Starved>, Hook<AwaitingSlot>, Track {
  explicit Peer(Rank its_rank) : rank(its_rank) {}

  [[nodiscard]] bool failed() const { return failure != Errc::ok; }

  /// Gives `further` its owner, and a siding unless it has one already.
  Siding& siding_for(Link& further) {
    further.owner = this;
    const auto found = std::ranges::find(sidings, &further, &Siding::link);
    if (found != sidings.end()) return *found;
    Siding& siding = sidings.emplace_front();
    siding.link = &further;
    return siding;
  }

  template <class Visit>
  void for_each_track(const Visit& visit) {
    visit(static_cast<Track&>(*this));
    for (Siding& siding : sidings) visit(siding);
  }

  Rank rank;
  bool is_self = false;
  bool leaving = false;  ///< It will post no more sends or receives.
  Rails rails = Rails::unopened;
  Errc failure = Errc::ok;

  // Sender
  std::size_t inject_below = 0;  ///< Zero while earlier sends wait, which must not be overtaken.
  std::size_t eager_limit = 0;
  List<Send> queued;
  List<Send> offered;
  bool goodbye_owed = false;

  // Credits
  std::int64_t credit = 0;     ///< What we may send eagerly.
  std::int64_t allowance = 0;  ///< The peer's credit with us, counting what has arrived.
  std::int64_t refill_to = 0;
  bool budget_full = false;  ///< The peer has said that no credit is coming for now.

  // Receiver
  Assembly assembly;

  // Fetcher
  List<Fetch> ungranted;  ///< Fetches with windows left to grant.
  List<Fetch> under_way;  ///< All others.
  List<Session> sessions;
  std::size_t session_count = 0;

  // RailManager
  std::forward_list<Siding> sidings;
  /// The siding by which its envelopes come, if any. Keys in them mean nothing to `link`.
  Link* other_link = nullptr;
};

}  // namespace tagwire::protocol
