// How the windows of a large message are shared out among a peer's rails.
#pragma once

#include <cstddef>

#include "lib/protocol/peer.hpp"

namespace tagwire::protocol {

/// Whether a message of this length is fetched over more than one link.
[[nodiscard]] bool spreads(const Peer& peer, std::size_t length);

/// A read takes one link, so a message that can be spread goes by sessions unless told otherwise.
[[nodiscard]] constexpr bool prefers_reading(const Settings& settings, bool spread) {
  return settings.rendezvous == Rendezvous::read ||
         (settings.rendezvous == Rendezvous::automatic && !spread);
}

struct Allotment {
  Path* path;
  std::size_t length;
};

/// Where the next window of a message goes, and how much of `most` it takes.
[[nodiscard]] Allotment next_window(Peer& peer, std::size_t message_length, std::size_t most);

}  // namespace tagwire::protocol
