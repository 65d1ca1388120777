// Finds the unexpected RTS that a sender withdraws.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "lib/protocol/receiver.hpp"

namespace tagwire::protocol {

/// An RTS is filed only when one is withdrawn, and each once, so other programs pay nothing.
class Withdrawals {
 public:
  explicit Withdrawals(match::UnexpectedQueue& unexpected) : unexpected_(unexpected) {}

  /// Null if the RTS has been matched.
  UnexpectedMessage* find(const Peer& peer, Token token) {
    for (auto* it = unexpected_.last(); it != nullptr && it->number > filed_through_;
         it = unexpected_.before(*it)) {
      auto& message = static_cast<UnexpectedMessage&>(*it);
      if (message.rts) open_rts_[key_of(message)] = &message;
    }
    if (const auto* last = unexpected_.last()) filed_through_ = last->number;
    const auto found = open_rts_.find({peer.rank, token});
    return found != open_rts_.end() ? found->second : nullptr;
  }

  /// For every message that leaves the unexpected queue.
  void forget(const UnexpectedMessage& message) {
    if (!open_rts_.empty() && message.rts) open_rts_.erase(key_of(message));
  }

 private:
  using Key = std::pair<Rank, Token>;

  static Key key_of(const UnexpectedMessage& message) {
    return {message.peer->rank, message.rts->token};
  }

  match::UnexpectedQueue& unexpected_;
  std::map<Key, UnexpectedMessage*> open_rts_;
  std::uint64_t filed_through_ = 0;
};

}  // namespace tagwire::protocol
