// All that the protocols remember about one peer. Each group of fields has one class that uses it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <forward_list>

#include "lib/base/cursor.hpp"
#include "lib/base/list.hpp"
#include "lib/protocol/operation.hpp"
#include "lib/transport/transport.hpp"

namespace tagwire::protocol {

struct Notice;
struct GrantedWindow;
struct TidSession;

// The queue-wide lists that a peer can be in.
struct Backlogged;
struct Starved;
struct AwaitingSlot;  // Or a pinned buffer.

/// An eager message whose fragments are still arriving.
struct Assembly {
  Receive* receive = nullptr;  ///< Null while the message is unexpected.
  Cursor room;
  std::size_t arrived = 0;
  std::size_t length = 0;
  std::vector<std::byte> gathered{};  ///< For a receive in GPU memory.

  [[nodiscard]] bool active() const { return arrived < length; }
};

/// One of a peer's links, and what waits for room in it.
struct Path {
  [[nodiscard]] bool idle() const { return notices.empty() && windows.empty(); }

  Link* link = nullptr;
  List<Notice> notices;         ///< Outbox's.
  List<GrantedWindow> windows;  ///< Sender's.
};

/// A further link: one that we opened to share out windows, or the peer's first choice if that
/// differs from ours.
struct Rail : Path {
  double share = 0;  ///< Of the bytes that we grant. Zero unless we opened it for that.
  double due = 0;    ///< How many bytes it is behind that share.
};

enum class RailState : std::uint8_t { unopened, opened, failed };

/// Its own path carries all that we send in order. That link is null only if failed().
struct Peer : Hook<Backlogged>, Hook<Starved>, Hook<AwaitingSlot>, Path {
  explicit Peer(Rank its_rank) : rank(its_rank) {}

  [[nodiscard]] bool failed() const { return failure != Errc::ok; }

  /// Gives `further` its owner, and a rail unless it has one already.
  Rail& rail_for(Link& further) {
    further.owner = this;
    const auto found = std::ranges::find(rails, &further, &Rail::link);
    if (found != rails.end()) return *found;
    Rail& rail = rails.emplace_front();
    rail.link = &further;
    return rail;
  }

  template <class Visit>
  void for_each_path(const Visit& visit) {
    visit(static_cast<Path&>(*this));
    for (Rail& rail : rails) visit(rail);
  }

  Rank rank;
  bool is_self = false;
  bool leaving = false;  ///< It will post no more sends or receives.
  RailState rail_state = RailState::unopened;
  Errc failure = Errc::ok;

  // Sender
  std::size_t inject_below = 0;  ///< Zero while earlier sends wait, which must not be overtaken.
  std::size_t eager_limit = 0;
  List<Send> queued;
  List<Send> rts_sent;
  bool goodbye_owed = false;

  // Credits
  std::int64_t credit = 0;     ///< What we may send eagerly.
  std::int64_t allowance = 0;  ///< The peer's credit with us, counting what has arrived.
  std::int32_t share = 0;      ///< What a refill brings that to, without a loan.
  std::int32_t refill_at = 0;
  bool budget_full = false;  ///< The peer has said that no credit is coming for now.
  bool recalled = false;     ///< It has yet to repay.

  // Receiver
  Assembly assembly;

  // RendezvousReceiver
  List<Fetch> ungranted;  ///< Fetches with windows left to grant.
  List<Fetch> under_way;  ///< All others.
  List<TidSession> sessions;
  std::size_t session_count = 0;

  // RailManager
  std::forward_list<Rail> rails;
  /// The rail by which its envelopes come, if any. Keys in them mean nothing to `link`.
  Link* other_link = nullptr;
};

}  // namespace tagwire::protocol
