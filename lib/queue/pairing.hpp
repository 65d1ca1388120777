// The ways between two queues. Both work them out from the two addresses alone, and so agree.
#pragma once

#include <vector>

#include "lib/queue/address.hpp"

namespace tagwire {

/// Indices into the routes of the two addresses.
struct Pairing {
  std::size_t ours;
  std::size_t theirs;
  /// Shares no device with an earlier one of its transport, and is no spare, so it can be a rail.
  bool independent = false;
  bool same_network = false;
};

/// Best first, with those of one transport together. Swapping the arguments mirrors the result.
std::vector<Pairing> pairings(const QueueAddress& ours, const QueueAddress& theirs);

/// The bytes a second that the slower end allows.
double bandwidth_between(const QueueAddress::Route& one, const QueueAddress::Route& other);

}  // namespace tagwire
