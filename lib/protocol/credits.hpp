// Flow control for eager messages.
//
// A sender may send eagerly while its credit is positive. The receiver follows that balance as
// messages arrive, and when it runs low always answers: with more credit, or, if unexpected payload
// has filled the budget, with `full`. A sender without credit therefore waits for the answer, and
// turns to rendezvous only after `full`.
//
// Each peer has a share of its own, which is small in a large job. One that keeps using it gets a
// loan on top, from a pool. Nobody ever waits for a loan to be given or repaid.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "lib/protocol/outbox.hpp"

namespace tagwire::protocol {

class Credits {
 public:
  Credits(std::size_t budget, Outbox& outbox, Counters& counters)
      : budget_(static_cast<std::int64_t>(budget)), outbox_(outbox), counters_(counters) {}

  /// What a message is charged: its payload and the record that would hold it.
  static std::int64_t cost(std::size_t length) { return static_cast<std::int64_t>(length) + 192; }

  /// Both sides must pass the same `sharers`: how many peers may come to share the budget.
  void open(Peer& peer, Rank sharers);
  /// No more eager messages will come from the peer.
  void close(Peer& peer);

  /// An eager message is arriving. Call after hold(), if it is unexpected.
  void charge(Peer& peer, std::size_t length) {
    charge_down_to(peer, peer.allowance - cost(length));
  }
  /// For several at once. `allowance` is the peer's, less the cost of each.
  void charge_down_to(Peer& peer, std::int64_t allowance) {
    peer.allowance = allowance;
    if (peer.allowance <= peer.refill_at) [[unlikely]]
      answer(peer);
  }

  void hold(std::size_t length) { held_ += cost(length); }
  void release(std::size_t length) {
    held_ -= cost(length);
    if (!starved_.empty() && held_ <= budget_ - budget_ / 4) [[unlikely]]
      feed_starved();
  }

  // These throw Violation.
  static void on_credit(Peer& peer, std::uint64_t bytes);
  void on_recall(Peer& peer, std::uint64_t keep);
  void on_repay(Peer& peer, std::uint64_t bytes);

 private:
  struct Loan {
    Peer* peer = nullptr;
    std::int64_t bytes = 0;
    /// The peer's allowance at the last search for idle ones, unless it has been refilled since.
    std::optional<std::int64_t> seen{};
  };

  void answer(Peer& peer);
  void refill(Peer& peer);
  void feed_starved();
  [[nodiscard]] std::int64_t next_loan(const Peer& peer);
  /// Makes that the peer's whole loan.
  void lend(Peer& peer, std::int64_t bytes);
  void recall_idle();

  std::int64_t budget_;
  std::int64_t held_ = 0;
  Outbox& outbox_;
  Counters& counters_;
  List<Peer, Starved> starved_;
  std::int64_t pool_ = 0;
  std::int64_t lent_ = 0;
  std::map<Rank, Loan> loans_;
  std::size_t shortfalls_ = 0;  ///< Refills that the pool has cut short since that search.
};

}  // namespace tagwire::protocol
