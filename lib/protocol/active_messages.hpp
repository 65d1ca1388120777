// Small messages for a layer above the queue, which need neither a receive nor credit. They are
// carried even while the queue is closing.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "lib/protocol/outbox.hpp"

namespace tagwire::protocol {

/// An active message, or news that the same listener needs.
struct Event {
  /// Errc::ok for a message. Errc::revoked if `source` has refused a send in `context` for that
  /// reason. Anything else says how `source` has gone, after all of its messages.
  Errc error;
  Rank source;
  Context context{};
  std::vector<std::byte> body{};
};

class ActiveMessages {
 public:
  ActiveMessages(Operations& operations, Outbox& outbox)
      : operations_(operations), outbox_(outbox) {}

  /// `listener` runs as a callback when there are events, and must take() them all. Until there is
  /// one, events are dropped.
  void listen(std::function<void()> listener) { listener_ = std::move(listener); }
  [[nodiscard]] bool has_events() const { return !events_.empty(); }
  /// Ahead of that callback.
  void run_listener() const { listener_(); }
  std::optional<Event> take();

  /// Those for one peer arrive in order.
  void send(Peer& peer, Context context, Bytes body);
  /// Throws Violation.
  void on_part(const Peer& peer, const Header& header, Bytes payload);
  void report(Event event);
  void abandon(const Peer& peer);

 private:
  Operations& operations_;
  Outbox& outbox_;
  std::function<void()> listener_;
  bool listener_is_due_ = false;
  std::deque<Event> events_;
  std::map<Rank, std::vector<std::byte>> partial_;
};

}  // namespace tagwire::protocol
