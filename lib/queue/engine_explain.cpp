// What TAGWIRE_EXPLAIN prints.
#include <fmt/core.h>

#include "lib/base/system.hpp"
#include "lib/protocol/sizes.hpp"
#include "lib/queue/engine.hpp"

namespace tagwire {

void Engine::explain_transports() const {
  if (!config_.settings.explain) return;
  std::string line = fmt::format("rank {} offers self", rank());
  for (const auto& route : router_.address().routes) line += ", " + route.text();
  if (!router_.rejections().empty()) line += "; rejected:" + router_.rejections().substr(1);
  warn(line);
}

// The router names a link only by connecting, which is best not done while a transport accepts it.
void Engine::explain_new_peers() {
  for (const Rank number : std::exchange(unexplained_, {})) {
    Peer& peer = *known(number);
    if (peer.failed()) continue;
    Rail way{peer.link, 0, "a link of that rank's choice", {}, {}};
    try {
      if (number < config_.job_size || given_addresses_.contains(number)) {
        const Rail ours = router_.rails(address_of(number), 1).front();
        attach(peer, *ours.link);
        if (ours.link == peer.link) way = ours;
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has reached us all the same.
    }
    explain_way(peer, {&way, 1});
  }
}

void Engine::explain_way(const Peer& peer, std::span<const Rail> rails) const {
  std::string line = fmt::format("rank {} reaches rank {} by ", rank(), peer.rank);
  for (const Rail& rail : rails) {
    line += (&rail == rails.data() ? "" : " and ") + rail.transport;
    if (!rail.device.empty()) line += " on " + rail.device;
    if (!rail.peer_device.empty()) line += " to " + rail.peer_device;
  }
  for (const auto& range :
       protocol::size_ranges(peer.link->limits, rails.size(), config_.settings)) {
    line += "; " + range.text();
  }
  warn(line);
}

}  // namespace tagwire
