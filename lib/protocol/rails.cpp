#include "lib/protocol/rails.hpp"

#include <algorithm>

namespace tagwire::protocol {
namespace {

constexpr std::size_t page = 4096;

}  // namespace

bool spreads(const Peer& peer, std::size_t length) {
  return length >= least_spread && peer.rail_state == RailState::opened &&
         std::ranges::any_of(peer.rails, [](const Rail& it) { return it.share > 0; });
}

// The rail that is furthest behind gets the window. The first link has the share and the arrears
// that the others leave, since all shares add up to one and all arrears to zero.
Allotment next_window(Peer& peer, std::size_t message_length, std::size_t most) {
  if (!spreads(peer, message_length)) return {&peer, most};
  double share = 1;
  double due = 0;
  for (const Rail& rail : peer.rails) {
    share -= rail.share;
    due -= rail.due;
  }
  Path* chosen = &peer;
  for (Rail& rail : peer.rails) {
    if (rail.due <= due) continue;
    chosen = &rail;
    share = rail.share;
    due = rail.due;
  }
  // No rail takes more than its part, so that even a message of one window uses them all.
  const auto part = static_cast<std::size_t>(share * static_cast<double>(message_length));
  const std::size_t length = std::min(most, std::max(page, (part + page - 1) / page * page));
  for (Rail& rail : peer.rails) {
    rail.due += (rail.share - (&rail == chosen ? 1 : 0)) * static_cast<double>(length);
  }
  return {chosen, length};
}

}  // namespace tagwire::protocol
