#include "lib/queue/detour.hpp"

#include <fmt/core.h>

#include "lib/base/system.hpp"

namespace tagwire {

using protocol::Kind;

Detour::Detour(Link& lost, Link& successor, Remains remains, std::string_view reason)
    : Link({.max_payload = lost.limits.max_payload, .eager_limit = lost.limits.eager_limit}),
      lost_(lost),
      successor_(successor),
      remains_(std::move(remains)),
      reason_(reason) {
  owner = lost.owner;
}

bool Detour::resume(std::uint64_t received) {
  if (next_ || received < remains_.first_kept ||
      received - remains_.first_kept > remains_.messages.size()) {
    return false;
  }
  next_ = received - remains_.first_kept;
  return true;
}

bool Detour::send(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) {
  if (!catch_up()) return false;
  return protocol::kind_of(header) == Kind::resume || forward(header, payload, offset, length);
}

bool Detour::catch_up() {
  has_told_ =
      has_told_ || successor_.inject(protocol::header_of(Kind::resume, remains_.received), {});
  if (!has_told_ || !next_) return false;
  for (; *next_ < remains_.messages.size(); ++*next_) {
    Bytes message = remains_.messages[*next_];
    const Header header = take<Header>(message).value_or(Header{});
    Cursor payload{SendBuffer{message}};
    if (!forward(header, payload, 0, message.size())) return false;
    successor_.flush();
    remains_.messages[*next_] = std::vector<std::byte>{};
  }
  return true;
}

bool Detour::forward(const Header& header, Cursor& payload, std::size_t offset,
                     std::size_t length) {
  if (protocol::kind_of(header) != Kind::cts)
    return successor_.send(header, payload, offset, length);
  protocol::TidWindow window{};
  payload.read(offset, std::as_writable_bytes(std::span{&window, 1}));
  window.writable = protocol::nowhere;
  return successor_.inject(header, bytes_of(window));
}

Link* Failover::successor_for(Peer& peer) {
  if (const auto early = early_.find(peer.rank); early != early_.end()) return early->second.link;
  if (peer.leaving || !peers_.has_address(peer.rank)) return nullptr;
  try {
    const auto [first, next] = router_.first_two(peers_.address_of(peer.rank));
    for (Link* link : {first, next}) {
      if (link != nullptr && link != peer.link) peer.rail_for(*link);
    }
    return first == peer.link ? next : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

bool Failover::divert(Peer& peer, std::string_view reason) {
  if (peer.failed() || peer.other_link != nullptr || peer.rail_state == protocol::RailState::failed)
    return false;
  std::optional<Remains> remains = peer.link->take_remains();
  Link* successor = remains ? successor_for(peer) : nullptr;
  if (successor == nullptr) return false;
  const std::vector<Transfer*> transfers = std::move(remains->transfers);
  // The link is disconnected only with the detour, or the peer would take that for the end.
  Detour& detour =
      detours_.try_emplace(peer.rank, *peer.link, *successor, std::move(*remains), reason)
          .first->second;
  peer.link = &detour;
  peer.other_link = successor;

  // Large messages avoid the detour's copies if their windows go by the successor as a rail.
  double unshared = 1;
  for (const protocol::Rail& rail : peer.rails) unshared -= rail.share;
  peer.rail_for(*successor).share += unshared;
  peer.rail_state = protocol::RailState::opened;

  // The detour swallows this notice once it has caught up. Until then each poll tries it again.
  protocols_.outbox.notify(peer, protocol::header_of(Kind::resume));
  protocols_.sender.leave(peer, peer);
  protocols_.rendezvous.leave(peer, peer);
  for (Transfer* transfer : transfers) sink_.transferred(*transfer, false);
  if (const auto early = early_.extract(peer.rank)) resume(peer, detour, early.mapped().received);
  return true;
}

void Failover::on_resume(Peer& peer, Link& link, std::uint64_t received) {
  if (const auto found = detours_.find(peer.rank); found != detours_.end()) {
    return resume(peer, found->second, received);
  }
  if (&link == peer.link || !early_.try_emplace(peer.rank, Early{&link, received}).second) {
    throw protocol::Violation{"a resumption out of turn"};
  }
  peer.link->give_up();
}

void Failover::resume(Peer& peer, Detour& detour, std::uint64_t received) {
  if (!detour.resume(received)) {
    return peers_.fail(peer, Errc::peer_failed,
                       detour.reason() + "; it then asked for messages that are not kept");
  }
  protocols_.counters.add(Count::failovers);
  if (protocols_.counters[Count::failovers] > 1) return;
  warn(fmt::format("warning: rank {} goes on with rank {} over another device: {}",
                   peers_.own_rank(), peer.rank, detour.reason()));
}

bool Failover::on_lost(Peer& peer, const Link& link, std::string_view reason) {
  const auto found = detours_.find(peer.rank);
  if (found == detours_.end() || &found->second.successor() != &link) return false;
  peers_.fail(peer, peer.leaving ? Errc::peer_closed : Errc::peer_failed,
              fmt::format("{}; then {}", found->second.reason(), reason));
  return true;
}

// A link that can give up has done so by the second service. The peer must not wait for ever.
void Failover::service() {
  for (auto it = early_.begin(); it != early_.end();) {
    if (!std::exchange(it->second.overdue, true)) {
      ++it;
      continue;
    }
    peers_.fail(*peers_.known(it->first), Errc::peer_failed,
                "it has moved to another device, and our link to it cannot follow");
    it = early_.erase(it);
  }
}

}  // namespace tagwire
