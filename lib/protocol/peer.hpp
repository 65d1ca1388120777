// All that the protocols remember about one peer. Each group of fields has one class that uses it.
#pragma once

#include <cstddef>
#include <cstdint>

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

struct Peer : Hook<Backlogged>, Hook<Starved>, Hook<AwaitingSlot> {
  explicit Peer(Rank its_rank) : rank(its_rank) {}

  [[nodiscard]] bool failed() const { return failure != Errc::ok; }

  Rank rank;
  bool is_self = false;
  Link* link = nullptr;  ///< Null only if failed().
  /// The peer's own choice, if it differs. Keys that come by it mean nothing to `link`.
  Link* other_link = nullptr;

  // Sender
  std::size_t inject_below = 0;  ///< Zero while earlier sends wait, which must not be overtaken.
  std::size_t eager_limit = 0;
  List<Send> queued;
  List<Send> offered;
  List<Filling> windows;
  bool goodbye_owed = false;

  // Credits
  std::int64_t credit = 0;     ///< What we may send eagerly.
  std::int64_t allowance = 0;  ///< The peer's credit with us, counting what has arrived.
  std::int64_t refill_to = 0;
  bool budget_full = false;  ///< The peer has said that no credit is coming for now.

  // Outbox
  List<Notice> notices;

  // Receiver
  Assembly assembly;

  // Fetcher
  List<Fetch> ungranted;  ///< Fetches with windows left to grant.
  List<Fetch> under_way;  ///< All others.
  List<Session> sessions;
  std::size_t session_count = 0;

  // Engine
  bool leaving = false;  ///< It will post no more sends or receives.
  Errc failure = Errc::ok;
};

}  // namespace tagwire::protocol
