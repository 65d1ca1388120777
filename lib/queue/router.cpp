#include "lib/queue/router.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>

#include "lib/queue/pairing.hpp"
#include "transports/self/self.hpp"

namespace tagwire {
namespace {

bool offers(const QueueAddress& queue, const std::string& transport) {
  return std::ranges::count(queue.routes, transport, &QueueAddress::Route::transport) > 0;
}

}  // namespace

Router::Router(const TransportContext& context)
    : self_(make_self_transport(context)),
      address_{context.identity, {}, !context.settings.transports.empty()} {}

void Router::add(std::unique_ptr<Transport> transport, QueueAddress::Route route) {
  if (route.transport.empty()) route.transport = transport->name();
  route.address = transport->address();
  has_rails_ |= !route.spare && offers(address_, route.transport);
  address_.routes.push_back(std::move(route));
  // We must score our routes as peers do, who see the merits rounded.
  address_ = QueueAddress::parse(address_.serialize());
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
  address_.routes.clear();
}

Link& Router::connect_to_self() {
  active_.push_back(self_.get());
  return self_->connect(address_.identity, {});
}

Link& Router::connect(const QueueAddress& peer) { return *rails(peer, 1).front().link; }

std::vector<RoutedLink> Router::rails(const QueueAddress& peer, std::size_t most) {
  std::vector<RoutedLink> rails;
  std::optional<Pairing> first;
  std::string failures;
  for (const Pairing& pair : pairings(address_, peer)) {
    const auto& ours = address_.routes[pair.ours];
    const auto& theirs = peer.routes[pair.theirs];
    if (first && (ours.transport != address_.routes[first->ours].transport || !pair.independent ||
                  pair.same_network != first->same_network)) {
      continue;
    }
    Transport& transport = *transports_[pair.ours];
    try {
      Link& link = transport.connect(peer.identity, theirs.address);
      rails.push_back({&link, bandwidth_between(ours, theirs), std::string{transport.name()},
                       ours.device, theirs.device});
      if (rails.size() == most) break;
      first = first.value_or(pair);
    } catch (const Error& error) {
      failures += fmt::format("; {}{}{}: {}", ours.text(), theirs.device.empty() ? "" : " to ",
                              theirs.device, error.what());
    }
  }
  if (rails.empty()) throw_unreachable(peer, std::move(failures));
  return rails;
}

std::pair<Link*, Link*> Router::first_two(const QueueAddress& peer) {
  Link* first = nullptr;
  std::string_view transport;
  for (const Pairing& pair : pairings(address_, peer)) {
    if (first != nullptr && address_.routes[pair.ours].transport != transport) break;
    try {
      Link& link = transports_[pair.ours]->connect(peer.identity, peer.routes[pair.theirs].address);
      if (first != nullptr) return {first, &link};
      first = &link;
      transport = address_.routes[pair.ours].transport;
    } catch (const Error&) {
      continue;
    }
  }
  return {first, nullptr};
}

void Router::throw_unreachable(const QueueAddress& peer, std::string failures) const {
  for (const auto& route : address_.routes) {
    if (offers(peer, route.transport)) continue;
    failures += fmt::format("; {}: the peer does not offer it", route.text());
  }
  throw Error(Errc::unreachable,
              fmt::format("no transport reaches it{}{}; we offer {}; the peer offers {} (see "
                          "TAGWIRE_TRANSPORTS, and tagwire-info on both nodes)",
                          failures, rejections_, address_.text(), peer.text()));
}

}  // namespace tagwire
