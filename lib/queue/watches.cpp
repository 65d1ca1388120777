#include "lib/queue/watches.hpp"

#include <algorithm>

namespace tagwire {

void Watches::add(protocol::Receive& receive, const protocol::Peer* writer,
                  const WordCondition& condition) {
  Watch& watch = pool_.make(Watch{&receive, writer, condition});
  for (Chain& chain : chains_) {
    const WordCondition& last = chain.last->condition;
    if (last.word != condition.word || last.least > condition.least) continue;
    std::exchange(chain.last, &watch)->next = &watch;
    return;
  }
  chains_.push_back({&watch, &watch});
}

void Watches::end_first(Chain& chain, Errc error) {
  Watch& watch = *std::exchange(chain.first, chain.first->next);
  watch.receive->status = {error, watch.receive->selector.source};
  operations_.complete(*watch.receive);
  pool_.recycle(watch);
}

bool Watches::poll() {
  bool any = false;
  for (Chain& chain : chains_) {
    for (; chain.first != nullptr; any = true) {
      const protocol::Peer* writer = chain.first->writer;
      if (chain.first->condition.holds()) {
        end_first(chain, Errc::ok);
      } else if (writer != nullptr && (writer->failed() || writer->leaving)) {
        end_first(chain, writer->failed() ? writer->failure : Errc::peer_closed);
      } else {
        break;
      }
    }
  }
  if (any) std::erase_if(chains_, [](const Chain& chain) { return chain.first == nullptr; });
  return any;
}

// Writers do not fence before they look for sleepers, so one may miss a bit just as it is set. The
// first nap ends by itself, and by then that writer's word is visible.
Duration Watches::arm(Rank own_rank) {
  using namespace std::chrono_literals;
  Duration longest = Duration::max();
  const std::uint64_t bit = sleeper_bit(own_rank);
  for (const Chain& chain : chains_) {
    Watch& watch = *chain.first;
    if (watch.condition.sleepers == nullptr) continue;
    const bool was_set = (watch.condition.sleepers->fetch_or(bit) & bit) != 0;
    const bool will_be_woken = std::exchange(watch.armed, true) && was_set;
    longest = std::min<Duration>(longest, will_be_woken ? 250ms : 2ms);
  }
  return longest;
}

void Watches::cancel_all() {
  for (Chain& chain : chains_) {
    while (chain.first != nullptr) end_first(chain, Errc::closed);
  }
  chains_.clear();
}

// The watches of one word are all in one context.
void Watches::revoke(Context context) {
  for (Chain& chain : chains_) {
    if (chain.first->receive->selector.context != context) continue;
    while (chain.first != nullptr) end_first(chain, Errc::revoked);
  }
  std::erase_if(chains_, [](const Chain& chain) { return chain.first == nullptr; });
}

}  // namespace tagwire
