#include "lib/queue/route_log.hpp"

#include <fmt/core.h>

#include "lib/base/system.hpp"
#include "lib/protocol/sizes.hpp"

namespace tagwire {

void log_transports(Rank own_rank, const Router& router) {
  std::string line = fmt::format("rank {} offers {}", own_rank, router.address().text());
  if (!router.rejections().empty()) line += "; rejected:" + router.rejections().substr(1);
  warn(line);
}

void log_route(Rank own_rank, const protocol::Peer& peer, std::span<const RoutedLink> rails,
               const Settings& settings) {
  std::string line = fmt::format("rank {} reaches rank {} by ", own_rank, peer.rank);
  for (const RoutedLink& rail : rails) {
    line += (&rail == rails.data() ? "" : " and ") + rail.transport;
    if (!rail.device.empty()) line += " on " + rail.device;
    if (!rail.peer_device.empty()) line += " to " + rail.peer_device;
  }
  for (const auto& range : protocol::size_ranges(peer.link->limits, rails.size(), settings)) {
    line += "; " + range.text();
  }
  warn(line);
}

}  // namespace tagwire
