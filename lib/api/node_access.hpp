// Waiting for, and waking, ranks with which a layer shares memory of its own (see SharedRegion).
#pragma once

#include <span>

#include "lib/base/counters.hpp"
#include "lib/queue/watches.hpp"
#include "tagwire/queue.hpp"

namespace tagwire::detail {

class NodeAccess {
 public:
  explicit NodeAccess(Queue& queue);

  /// Whether the queue reaches `peer` through shared memory, so that the two can wake each other.
  [[nodiscard]] bool is_near(Rank peer) const;

  /// A request that finishes once `condition` holds, and cannot be cancelled. In all else it is
  /// like a receive from `writer` with `label`: waits for it sleep, hang reports name it, and it
  /// fails if the writer dies or leaves. `writer` is any_source for a word of this process, which
  /// must then be written from the queue's callbacks.
  Request watch(Rank writer, Label label, const WordCondition& condition) const;

  /// Call this after writing a word that any of `ranks` may watch.
  void wake(std::atomic<std::uint64_t>& sleepers, std::span<const Rank> ranks) const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (sleepers.load(std::memory_order_relaxed) != 0) [[unlikely]]
      wake_sleepers(sleepers.exchange(0), ranks);
  }

  /// As Queue::progress(), but never gives up the core.
  [[nodiscard]] bool progress() const;

  /// Takes no lock, so threads that share the queue may lose a count.
  void count(Count which) const { counters_.add(which); }

 private:
  void wake_sleepers(std::uint64_t bits, std::span<const Rank> ranks) const;

  Queue& queue_;
  Counters& counters_;
};

}  // namespace tagwire::detail
