// How a peer's rails come and go.
#include <fmt/core.h>

#include <algorithm>

#include "lib/base/system.hpp"
#include "lib/queue/engine.hpp"

namespace tagwire {

using protocol::Rails;
using protocol::Siding;

Siding& Engine::siding_for(Peer& peer, Link& link) {
  link.owner = &peer;
  const auto found = std::ranges::find(peer.sidings, &link, &Siding::link);
  if (found != peer.sidings.end()) return *found;
  Siding& siding = peer.sidings.emplace_front();
  siding.link = &link;
  return siding;
}

// Only a receiver opens rails, and only for an offer that came by its own first link. So both sides
// have the same first link by then, and neither can mistake a rail for it.
void Engine::open_rails(Peer& peer) {
  if (peer.rails == Rails::failed) return report_failed_rails(peer);
  if (peer.rails == Rails::opened || peer.is_self || peer.other_link != nullptr) return;
  peer.rails = Rails::opened;
  // One from outside the job that connected to us has left no address.
  if (peer.rank >= config_.job_size && !given_addresses_.contains(peer.rank)) return;
  std::vector<Rail> rails;
  try {
    rails = router_.rails(address_of(peer.rank));
  } catch (const Error&) {
    return;  // The first link will tell whether the peer is still there.
  }
  const auto speed_of = [](const Rail& rail) { return std::max(rail.bandwidth, 1.0); };
  double total = 0;
  for (const Rail& rail : rails) total += speed_of(rail);
  const bool agreed = std::ranges::count(rails, peer.link, &Rail::link) > 0;
  for (const Rail& rail : rails) {
    if (rail.link == peer.link) continue;
    siding_for(peer, *rail.link).share = agreed ? speed_of(rail) / total : 0;
  }
  if (config_.settings.explain && agreed && rails.size() > 1) explain_way(peer, rails);
}

void Engine::on_siding_lost(Peer& peer, std::string_view reason) {
  if (peer.failed() || peer.rails == Rails::failed) return;
  // Ahead of the new grants and of any `finished`, so that the peer has left the rails by then.
  outbox_.notify(peer, protocol::header_of(protocol::Kind::derailed));
  derail(peer, reason);
}

void Engine::derail(Peer& peer, std::string_view reason) {
  if (std::exchange(peer.rails, Rails::failed) == Rails::failed) return;
  const auto is_rail = [&](const Siding& it) { return it.link != peer.other_link; };
  for (Siding& siding : peer.sidings) {
    if (!is_rail(siding)) continue;
    siding.link->disconnect();
    outbox_.drop(siding);
    sender_.leave(peer, siding);
    fetcher_.leave(peer, siding);
  }
  peer.sidings.remove_if(is_rail);
  // The rails of a peer that ends may close before its first link, which is worth no warning.
  rail_troubles_[peer.rank] = reason;
  if (!peer.sessions.empty()) report_failed_rails(peer);
}

void Engine::report_failed_rails(const Peer& peer) {
  const auto trouble = rail_troubles_.extract(peer.rank);
  if (trouble.empty()) return;
  counters_.add(Count::rail_failures);
  warn(fmt::format("warning: rank {} has lost its rails to rank {} and goes on over one link: {}",
                   rank(), peer.rank, trouble.mapped()));
}

}  // namespace tagwire
