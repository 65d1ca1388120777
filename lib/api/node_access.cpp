#include "lib/api/node_access.hpp"

#include "lib/runtime/queue_impl.hpp"

namespace tagwire::detail {

NodeAccess::NodeAccess(Queue& queue) : queue_(queue), counters_(queue.impl_->engine.counters()) {}

bool NodeAccess::is_near(Rank peer) const {
  const QueueLock::Scope lock{queue_.impl_->waiter.lock};
  return queue_.impl_->engine.wake(peer);
}

Request NodeAccess::watch(Rank writer, Label label, const WordCondition& condition) const {
  const QueueLock::Scope lock{queue_.impl_->waiter.lock};
  return Request::from_raw(&queue_.impl_->engine.watch(writer, label, condition));
}

bool NodeAccess::progress() const {
  const QueueLock::Scope lock{queue_.impl_->waiter.lock};
  return queue_.impl_->waiter.poll_without_yielding();
}

void NodeAccess::wake_sleepers(std::uint64_t bits, std::span<const Rank> ranks) const {
  const QueueLock::Scope lock{queue_.impl_->waiter.lock};
  Engine& engine = queue_.impl_->engine;
  for (const Rank rank : ranks) {
    if ((bits & sleeper_bit(engine.peers().home_rank(rank))) != 0) engine.wake(rank);
  }
}

}  // namespace tagwire::detail
