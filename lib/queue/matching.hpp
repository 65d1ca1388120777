// The receives and the messages of a queue that await each other.
#pragma once

#include "lib/match/queues.hpp"
#include "lib/protocol/withdrawals.hpp"
#include "lib/queue/interruptions.hpp"
#include "lib/queue/wildcard_failures.hpp"

namespace tagwire {

struct Matching {
  void remove_unexpected(protocol::UnexpectedMessage& message) {
    unexpected.remove(message);
    withdrawals.forget(message);
  }

  /// See Pool::trim().
  void trim() {
    posted.trim();
    unexpected.trim();
  }

  match::PostedQueue posted;
  match::UnexpectedQueue unexpected;
  protocol::Withdrawals withdrawals{unexpected};
  WildcardFailures wildcard_failures;
  Interruptions interruptions;
};

}  // namespace tagwire
