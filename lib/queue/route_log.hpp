// What TAGWIRE_EXPLAIN prints.
#pragma once

#include <span>

#include "lib/protocol/peer.hpp"
#include "lib/queue/router.hpp"

namespace tagwire {

/// The open and the rejected transports.
void log_transports(Rank own_rank, const Router& router);

/// The links to a peer, and the protocol for each size of message.
void log_route(Rank own_rank, const protocol::Peer& peer, std::span<const RoutedLink> rails,
               const Settings& settings);

}  // namespace tagwire
