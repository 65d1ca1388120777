#include "lib/protocol/credits.hpp"

#include <algorithm>

namespace tagwire::protocol {
namespace {

// Credit that is out can overdraw the budget. All peers together start within this much, or in a
// large job within so much for each.
constexpr std::int64_t shared_credit = 16 << 20;
constexpr std::int64_t credit_per_sharer = 16 << 10;
constexpr std::int64_t most_credit = 2 << 20;
/// A smaller one would not let a sender stream. It also bounds the number of loans.
constexpr std::int64_t least_loan = 64 << 10;
constexpr std::int64_t loan_growth = 4;

struct Division {
  std::int64_t share;
  std::int64_t pool;
};

Division divide(std::int64_t credit, Rank sharers) {
  credit = std::max(credit, credit_per_sharer * sharers);
  if (credit / sharers >= most_credit) return {most_credit, 0};
  const std::int64_t pool = std::min(credit / 2, shared_credit);
  return {(credit - pool) / sharers, pool};
}

}  // namespace

void Credits::open(Peer& peer, Rank sharers) {
  peer.credit = peer.allowance = divide(shared_credit, sharers).share;
  const Division later = divide(budget_ / 4, sharers);
  peer.share = static_cast<std::int32_t>(later.share);
  peer.refill_at = peer.share / 2;
  pool_ = std::max(pool_, later.pool);
}

void Credits::close(Peer& peer) {
  starved_.remove(peer);
  lend(peer, 0);
}

void Credits::on_credit(Peer& peer, std::uint64_t bytes) {
  peer.credit += static_cast<std::int64_t>(bytes);
  peer.budget_full = false;
  if (peer.credit > most_credit) throw Violation{"more credit than any queue gives"};
}

void Credits::on_recall(Peer& peer, std::uint64_t keep) {
  if (keep == 0) throw Violation{"a recall that leaves no credit"};
  const auto bytes = std::max<std::int64_t>(peer.credit - static_cast<std::int64_t>(keep), 0);
  peer.credit -= bytes;
  outbox_.notify(peer, header_of(Kind::repay, static_cast<std::uint64_t>(bytes)));
}

// A refill may have crossed the repayment, and what is left of that stays on loan.
void Credits::on_repay(Peer& peer, std::uint64_t bytes) {
  if (!std::exchange(peer.recalled, false) || bytes > most_credit)
    throw Violation{"a repayment of credit that was not recalled"};
  if (peer.leaving) return;
  const std::int64_t allowance = peer.allowance - static_cast<std::int64_t>(bytes);
  lend(peer, std::max<std::int64_t>(allowance - peer.share, 0));
  charge_down_to(peer, allowance);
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
  // A loan shrinks only as fast as the peer spends it.
  const std::int64_t loan = std::max(next_loan(peer), peer.allowance - peer.share);
  lend(peer, loan);
  const std::int64_t bytes = peer.share + loan - peer.allowance;
  peer.allowance += bytes;
  outbox_.notify(peer, header_of(Kind::credit, static_cast<std::uint64_t>(bytes)));
  // By then each borrower that is busy has had time to be heard.
  if (shortfalls_ > 2 * loans_.size() + 32) recall_idle();
}

void Credits::feed_starved() {
  while (Peer* peer = starved_.pop_front()) refill(*peer);
}

std::int64_t Credits::next_loan(const Peer& peer) {
  if (pool_ == 0) return 0;
  const auto found = loans_.find(peer.rank);
  const std::int64_t present = found != loans_.end() ? found->second.bytes : 0;
  const std::int64_t wanted =
      std::min(std::max(present * loan_growth, least_loan), most_credit - peer.share);
  // Equal parts, of which one is left for whoever comes next.
  const std::int64_t fair = pool_ / (std::ssize(loans_) + 1);
  const std::int64_t possible = std::min(fair, pool_ - lent_ + present);
  if (possible >= wanted) return wanted;
  ++shortfalls_;
  return possible >= least_loan ? possible : 0;
}

void Credits::lend(Peer& peer, std::int64_t bytes) {
  peer.refill_at = static_cast<std::int32_t>((peer.share + bytes) / 2);
  if (bytes > 0) {
    Loan& loan = loans_[peer.rank];
    lent_ += bytes - loan.bytes;
    loan = {&peer, bytes};
  } else if (const auto ended = loans_.extract(peer.rank)) {
    lent_ -= ended.mapped().bytes;
  }
}

void Credits::recall_idle() {
  shortfalls_ = 0;
  for (auto& [rank, loan] : loans_) {
    Peer& peer = *loan.peer;
    if (std::exchange(loan.seen, peer.allowance) != peer.allowance || peer.recalled) continue;
    peer.recalled = true;
    counters_.add(Count::credit_recalls);
    outbox_.notify(peer, header_of(Kind::recall, static_cast<std::uint64_t>(peer.share)));
  }
}

}  // namespace tagwire::protocol
