#include "lib/queue/wildcard_failures.hpp"

#include <algorithm>
#include <utility>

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

void WildcardFailures::forget(Rank failed) {
  std::erase_if(failed_, [&](const Failure& it) { return it.rank == failed; });
}

std::vector<Rank> WildcardFailures::all() const {
  std::vector<Rank> ranks;
  ranks.reserve(failed_.size());
  for (const Failure& it : failed_) ranks.push_back(it.rank);
  return ranks;
}

// A receive is posted only when take() has nothing left, so no earlier failure is passed over.
bool WildcardFailures::ends_posted(Context context) {
  Audience& audience = audience_of(context);
  if (std::exchange(audience.seen, last_serial_) < last_serial_) {
    audience.concerned = audience.is_told_of(failed_.back().rank);
  }
  return audience.concerned;
}

std::optional<Rank> WildcardFailures::take(Context context) {
  if (failed_.empty()) return std::nullopt;
  Audience& audience = audience_of(context);
  for (auto it = std::ranges::upper_bound(failed_, audience.seen, {}, &Failure::serial);
       it != failed_.end(); ++it) {
    audience.seen = it->serial;
    if (audience.is_told_of(it->rank)) return it->rank;
  }
  return std::nullopt;
}

}  // namespace tagwire
