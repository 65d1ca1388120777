#include "lib/protocol/credits.hpp"

#include <algorithm>

namespace tagwire::protocol {
namespace {

// Credit that is out can overdraw the budget, so all peers together start with this much.
constexpr std::int64_t shared_credit = 16 << 20;
constexpr std::int64_t least_credit = 16 << 10;
constexpr std::int64_t most_credit = 2 << 20;

}  // namespace

void Credits::open(Peer& peer, Rank sharers) const {
  peer.credit = peer.allowance = std::clamp(shared_credit / sharers, least_credit, most_credit);
  peer.refill_to = std::clamp(budget_ / 4 / sharers, least_credit, most_credit);
}

void Credits::on_credit(Peer& peer, std::uint64_t bytes) {
  peer.credit += static_cast<std::int64_t>(bytes);
  peer.budget_full = false;
  if (peer.credit > most_credit) throw Violation{"more credit than any queue gives"};
}

void Credits::answer(Peer& peer) {
  if (starved_.holds(peer)) return;
  // A send to oneself that had to await its receive would wait for ever.
  if (held_ <= budget_ || peer.is_self) return refill(peer);
  starved_.push_back(peer);
  counters_.add(Count::budget_full);
  outbox_.notify(peer, header_of(Kind::full));
}

void Credits::refill(Peer& peer) {
  const std::int64_t bytes = peer.refill_to - peer.allowance;
  peer.allowance += bytes;
  outbox_.notify(peer, header_of(Kind::credit, static_cast<std::uint64_t>(bytes)));
}

void Credits::feed_starved() {
  while (Peer* peer = starved_.pop_front()) refill(*peer);
}

}  // namespace tagwire::protocol
