// The contexts in which a layer above the queue has stopped operations: see FaultAccess.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "lib/match/index.hpp"

namespace tagwire {

class Interruptions {
 public:
  /// Whether a new operation may meet one.
  [[nodiscard]] bool any() const { return revoked_in_use_ > 0 || !held_.empty(); }

  [[nodiscard]] bool is_revoked(Context context) const { return revoked_.contains(context); }
  void revoke(Context context) {
    revoked_in_use_ += std::exchange(revoked_[context], true) ? 0 : 1;
  }
  /// It stays revoked for a while, for the messages that are still on their way.
  void retire(Context context);

  void hold(Context context, std::optional<Rank> failed);
  /// The failed peer that holds up such a receive, if one does.
  [[nodiscard]] std::optional<Rank> holder_of(const match::Selector& selector) const;

 private:
  std::unordered_map<Context, bool> revoked_;  ///< True until it is retired.
  std::size_t revoked_in_use_ = 0;
  std::deque<Context> retired_;
  std::unordered_map<Context, Rank> held_;
};

}  // namespace tagwire
