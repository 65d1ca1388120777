// Which failures of peers the receives from any source have yet to learn of.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tagwire/types.hpp"

namespace tagwire {

/// A context with known senders learns once of each that fails. All other contexts together learn
/// once of each peer that does.
class WildcardFailures {
 public:
  /// See Queue::set_sender_test().
  void set_senders(Context context, std::function<bool(Rank)> sends);

  /// See FaultAccess::spare_wildcards().
  void spare(Context context, bool (*spared)()) { by_context_[context].spared = spared; }

  [[nodiscard]] bool empty() const { return failed_.empty(); }
  void add(Rank failed) { failed_.push_back({++last_serial_, failed}); }
  /// Its number may pass to another peer.
  void forget(Rank failed);
  /// The earliest first.
  [[nodiscard]] std::vector<Rank> all() const;
  /// Whether the failure of `rank` would concern `context`.
  [[nodiscard]] bool concerns(Context context, Rank rank) {
    return audience_of(context).depends_on(rank);
  }
  /// Whether the latest failure ends a receive that is posted in `context`. If so, later ones there
  /// will not learn of it.
  bool ends_posted(Context context);
  /// The next failure that a new receive in `context` must report.
  std::optional<Rank> take(Context context);

 private:
  struct Failure {
    std::uint64_t serial;
    Rank rank;
  };

  struct Audience {
    [[nodiscard]] bool depends_on(Rank rank) const { return !sends || sends(rank); }
    [[nodiscard]] bool is_told_of(Rank rank) const {
      return depends_on(rank) && (spared == nullptr || !spared());
    }

    std::function<bool(Rank)> sends;  ///< Empty for anyone.
    bool (*spared)() = nullptr;
    std::uint64_t seen = 0;  ///< A serial.
    bool concerned = false;  ///< By the last that ends_posted() has looked at.
  };

  Audience& audience_of(Context context);

  std::vector<Failure> failed_;
  std::uint64_t last_serial_ = 0;
  std::unordered_map<Context, Audience> by_context_;
  Audience others_;
};

}  // namespace tagwire
