// Finds the unexpected offer that a sender withdraws.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "lib/protocol/receiver.hpp"

namespace tagwire::protocol {

/// Offers are filed only when one is withdrawn, and each once, so other programs pay nothing.
class Withdrawals {
 public:
  explicit Withdrawals(match::UnexpectedQueue& unexpected) : unexpected_(unexpected) {}

  /// Null if the offer has been matched.
  Held* find(const Peer& peer, Token token) {
    for (auto* it = unexpected_.last(); it != nullptr && it->number > filed_through_;
         it = unexpected_.before(*it)) {
      auto& held = static_cast<Held&>(*it);
      if (held.offer) offers_[key_of(held)] = &held;
    }
    if (const auto* last = unexpected_.last()) filed_through_ = last->number;
    const auto found = offers_.find({peer.rank, token});
    return found != offers_.end() ? found->second : nullptr;
  }

  /// For every message that leaves the unexpected queue.
  void forget(const Held& held) {
    if (!offers_.empty() && held.offer) offers_.erase(key_of(held));
  }

 private:
  using Key = std::pair<Rank, Token>;

  static Key key_of(const Held& held) { return {held.peer->rank, held.offer->token}; }

  match::UnexpectedQueue& unexpected_;
  std::map<Key, Held*> offers_;
  std::uint64_t filed_through_ = 0;
};

}  // namespace tagwire::protocol
