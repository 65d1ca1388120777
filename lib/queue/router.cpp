#include "lib/queue/router.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "transports/self/self.hpp"

namespace tagwire {

Router::Router(const TransportContext& context)
    : identity_(context.identity), self_(make_self_transport(context)) {}

void Router::add(std::unique_ptr<Transport> transport) {
  active_.push_back(transport.get());
  transports_.push_back(std::move(transport));
}

void Router::reject(std::string_view name, std::string_view reason) {
  rejections_ += fmt::format("; {}: {}", name, reason);
}

bool Router::has(std::string_view name) const {
  return std::any_of(transports_.begin(), transports_.end(),
                     [&](const auto& transport) { return transport->name() == name; });
}

void Router::destroy_transports() {
  active_.clear();
  transports_.clear();
}

QueueAddress Router::address() const {
  QueueAddress address{identity_, {}};
  for (const auto& transport : transports_) {
    address.routes.push_back({std::string{transport->name()}, transport->address()});
  }
  return address;
}

Link& Router::connect_to_self() {
  active_.push_back(self_.get());
  return self_->connect(identity_, {});
}

Link& Router::connect(const QueueAddress& peer) {
  std::string report = "no transport reaches it";
  for (const auto& transport : transports_) {
    const auto route = std::find_if(peer.routes.begin(), peer.routes.end(), [&](const auto& it) {
      return it.transport == transport->name();
    });
    try {
      if (route == peer.routes.end()) throw Error(Errc::unreachable, "the peer does not offer it");
      return transport->connect(peer.identity, route->address);
    } catch (const Error& error) {
      report += fmt::format("; {}: {}", transport->name(), error.what());
    }
  }
  report += rejections_ + "; the peer offers self";
  for (const auto& route : peer.routes) report += fmt::format(", {}", route.transport);
  throw Error(Errc::unreachable, report + " (see TAGWIRE_TRANSPORTS)");
}

}  // namespace tagwire
