#include "lib/queue/rail_manager.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/system.hpp"
#include "lib/queue/route_log.hpp"

namespace tagwire {

using protocol::Rail;
using protocol::RailState;

// Only a receiver opens rails, and only for an RTS that came by its own first link. So both sides
// have the same first link by then, and neither can mistake a rail for it.
void RailManager::connect_rails(Peer& peer) {
  if (peer.rail_state == RailState::failed) return report_failure(peer);
  if (peer.rail_state == RailState::opened || peer.is_self || peer.other_link != nullptr) return;
  peer.rail_state = RailState::opened;
  if (!peers_.has_address(peer.rank)) return;
  std::vector<RoutedLink> rails;
  try {
    rails = router_.rails(peers_.address_of(peer.rank));
  } catch (const Error&) {
    return;  // The first link will tell whether the peer is still there.
  }
  const auto speed_of = [](const RoutedLink& rail) { return std::max(rail.bandwidth, 1.0); };
  double total = 0;
  for (const RoutedLink& rail : rails) total += speed_of(rail);
  const bool agreed = std::ranges::count(rails, peer.link, &RoutedLink::link) > 0;
  for (const RoutedLink& rail : rails) {
    if (rail.link == peer.link) continue;
    peer.rail_for(*rail.link).share = agreed ? speed_of(rail) / total : 0;
  }
  if (settings_.explain && agreed && rails.size() > 1)
    log_route(peers_.own_rank(), peer, rails, settings_);
}

void RailManager::on_declined(Peer& peer, Link& link, std::string_view reason) {
  if (peer.rail_for(link).share > 0) return on_lost(peer, reason);
  peer.rails.remove_if([&](const Rail& it) { return it.link == &link; });
}

void RailManager::on_lost(Peer& peer, std::string_view reason) {
  if (peer.failed() || peer.rail_state == RailState::failed) return;
  // Ahead of the new CTS messages and of any FIN, so that the peer has left the rails by then.
  protocols_.outbox.notify(peer, protocol::header_of(protocol::Kind::rails_failed));
  fail_rails(peer, reason);
}

void RailManager::fail_rails(Peer& peer, std::string_view reason) {
  if (std::exchange(peer.rail_state, RailState::failed) == RailState::failed) return;
  const auto is_rail = [&](const Rail& it) { return it.link != peer.other_link; };
  for (Rail& rail : peer.rails) {
    if (!is_rail(rail)) continue;
    rail.link->disconnect();
    protocols_.outbox.drop(rail);
    protocols_.sender.leave(peer, rail);
    protocols_.rendezvous.leave(peer, rail);
  }
  peer.rails.remove_if(is_rail);
  // The rails of a peer that ends may close before its first link, which is worth no warning.
  troubles_[peer.rank] = reason;
  if (!peer.sessions.empty()) report_failure(peer);
}

void RailManager::report_failure(const Peer& peer) {
  const auto trouble = troubles_.extract(peer.rank);
  if (trouble.empty()) return;
  protocols_.counters.add(Count::rail_failures);
  warn(fmt::format("warning: rank {} has lost its rails to rank {} and goes on over one link: {}",
                   peers_.own_rank(), peer.rank, trouble.mapped()));
}

}  // namespace tagwire
