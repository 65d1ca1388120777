// What a layer that is linked with the core needs of a queue to recover from failures.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lib/protocol/active_messages.hpp"
#include "tagwire/queue.hpp"

namespace tagwire::detail {

class FaultAccess {
 public:
  explicit FaultAccess(Queue& queue) : queue_(queue) {}

  // See protocol::ActiveMessages.
  void listen(std::function<void()> listener) const;
  [[nodiscard]] std::optional<protocol::Event> take_event() const;
  /// Does nothing if the peer has failed.
  void send(Rank to, Context context, Bytes body) const;

  /// Whether the peer has failed or said goodbye. If not, there will be an event when it does.
  [[nodiscard]] bool is_gone(Rank peer) const;
  /// Whether it is gone without a goodbye: dead, given up, or out of reach. The last does not
  /// count for a stranger, which may have left without ever connecting.
  [[nodiscard]] bool has_failed(Rank peer) const;
  /// The peers that have failed, in the order in which that became known.
  [[nodiscard]] std::vector<Rank> failed() const;

  /// Fails the context's operations with Errc::revoked, now and from now on, and drops its
  /// messages. A transfer that has matched goes on. A send that has been announced fails once its
  /// receiver has revoked the context too.
  void revoke(Context context) const;
  [[nodiscard]] bool is_revoked(Context context) const;
  /// No operation will be started in a revoked context again, so it need not slow the others.
  void retire(Context context) const;

  /// No failure ends the context's receives from any source if `spared` says so at that time.
  /// Queue::set_sender_test() undoes this along with its own effect.
  void spare_wildcards(Context context, bool (*spared)()) const;
  /// Until a call without `failed`, an unmatched receive from any source is held: it stays posted,
  /// but Queue::await() gives it up as if after a timeout. Such a probe fails.
  void hold_wildcards(Context context, std::optional<Rank> failed) const;
  [[nodiscard]] bool is_held(const Request& request) const;
  [[nodiscard]] bool is_held(const ReceiveSlot& receive) const;
  /// Waits for a receive that has been held, and fails it whenever it is.
  [[nodiscard]] Status end_held(const Request& request) const;

 private:
  Queue& queue_;
};

}  // namespace tagwire::detail
