#include "lib/queue/wildcard_failures.hpp"

namespace tagwire {

void WildcardFailures::set_senders(Context context, std::function<bool(Rank)> sends) {
  if (sends) {
    by_context_[context].sends = std::move(sends);
  } else {
    by_context_.erase(context);
  }
}

WildcardFailures::Audience& WildcardFailures::audience_of(Context context) {
  const auto found = by_context_.find(context);
  return found != by_context_.end() ? found->second : others_;
}

// A receive is posted only when take() has nothing left, so no earlier failure is passed over.
bool WildcardFailures::ends_posted(Context context) {
  Audience& audience = audience_of(context);
  if (audience.seen < failed_.size()) {
    audience.seen = failed_.size();
    audience.concerned = audience.depends_on(failed_.back());
  }
  return audience.concerned;
}

std::optional<Rank> WildcardFailures::take(Context context) {
  if (failed_.empty()) return std::nullopt;
  for (Audience& audience = audience_of(context); audience.seen < failed_.size();) {
    const Rank rank = failed_[audience.seen++];
    if (audience.depends_on(rank)) return rank;
  }
  return std::nullopt;
}

}  // namespace tagwire
