// Requests that wait for a word of memory instead of a message.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "lib/base/clock.hpp"
#include "lib/base/pool.hpp"
#include "lib/protocol/peer.hpp"

namespace tagwire {

/// Holds once a word, which only grows, has reached a value.
struct WordCondition {
  [[nodiscard]] bool holds() const { return word->load(std::memory_order_acquire) >= least; }

  const std::atomic<std::uint64_t>* word;
  std::uint64_t least;
  /// A rank sets its sleeper_bit() here before it sleeps. Null if this process writes the word.
  std::atomic<std::uint64_t>* sleepers = nullptr;
};

constexpr std::uint64_t sleeper_bit(Rank rank) { return std::uint64_t{1} << rank % 64; }

/// A watch completes a receive that takes no part in matching. Its selector is only for reports.
class Watches {
 public:
  explicit Watches(protocol::Operations& operations) : operations_(operations) {}

  /// It fails if `writer`, which may be null, fails or leaves first.
  void add(protocol::Receive& receive, const protocol::Peer* writer,
           const WordCondition& condition);

  [[nodiscard]] bool empty() const { return chains_.empty(); }
  /// Returns whether any has ended.
  bool poll();
  /// As Transport::arm().
  Duration arm(Rank own_rank);
  void cancel_all();
  void revoke(Context context);

  /// Visits the receives of those that could end next.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Chain& chain : chains_) visit(*chain.first->receive);
  }

 private:
  struct Watch {
    protocol::Receive* receive;
    const protocol::Peer* writer;
    WordCondition condition;
    Watch* next = nullptr;
    bool armed = false;
  };
  /// Watches of one word for rising values, of which only the first needs polling.
  struct Chain {
    Watch* first;
    Watch* last;
  };

  void end_first(Chain& chain, Errc error);

  protocol::Operations& operations_;
  std::vector<Chain> chains_;
  Pool<Watch> pool_;
};

}  // namespace tagwire
