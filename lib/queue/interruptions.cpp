#include "lib/queue/interruptions.hpp"

namespace tagwire {

void Interruptions::retire(Context context) {
  constexpr std::size_t most_retired = 1024;
  const auto found = revoked_.find(context);
  if (found == revoked_.end() || !std::exchange(found->second, false)) return;
  --revoked_in_use_;
  retired_.push_back(context);
  if (retired_.size() <= most_retired) return;
  const auto oldest = revoked_.find(retired_.front());
  if (oldest != revoked_.end() && !oldest->second) revoked_.erase(oldest);
  retired_.pop_front();
}

void Interruptions::hold(Context context, std::optional<Rank> failed) {
  if (failed) {
    held_[context] = *failed;
  } else {
    held_.erase(context);
  }
}

std::optional<Rank> Interruptions::holder_of(const match::Selector& selector) const {
  const auto found = selector.source == any_source ? held_.find(selector.context) : held_.end();
  if (found == held_.end()) return std::nullopt;
  return found->second;
}

}  // namespace tagwire
