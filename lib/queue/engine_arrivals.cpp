// What the engine does with each message from a peer.
#include <fmt/core.h>

#include "lib/base/system.hpp"
#include "lib/queue/engine.hpp"

namespace tagwire {

using protocol::Held;
using protocol::Kind;
using protocol::Receive;
using protocol::value_of;
using protocol::Violation;

namespace {

match::Envelope envelope_of(const protocol::Peer& peer, const Header& header) {
  return {Context{header.first}, header.second, peer.rank};
}

}  // namespace

inline bool Engine::on_eager(Peer& peer, const Header& header, Bytes payload) {
  const std::size_t length = value_of(header);
  protocol::Receiver::check_eager(peer, length, payload);
  const match::Envelope envelope = envelope_of(peer, header);
  if (auto* receive = static_cast<Receive*>(posted_.take(envelope))) [[likely]] {
    receiver_.take_eager(peer, *receive, envelope, length, payload);
    // With no receive left, a further message would only be copied twice.
    return !posted_.empty() || peer.assembly.active();
  }
  if (admit_unexpected(peer))
    unexpected_.push(receiver_.hold_eager(peer, envelope, length, payload));
  return true;
}

bool Engine::admit_aside(Peer& peer, Link& link, const Header& header) {
  if (peer.failed()) {
    link.disconnect();
    return false;
  }
  const Kind kind = protocol::kind_of(header);
  if (kind != Kind::grant && kind != Kind::data) peer.other_link = &link;
  return true;
}

bool Engine::deliver(Link& link, const Header& header, Bytes payload) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  if (peer.failed() || &link != peer.link) [[unlikely]] {
    if (!admit_aside(peer, link, header)) return true;
  }
  try {
    if (protocol::kind_of(header) == Kind::eager) [[likely]]
      return on_eager(peer, header, payload);
    on_other(peer, link, header, payload);
  } catch (const Violation& violation) {
    on_violation(peer, violation);
  } catch (const std::bad_alloc&) {
    cut_off(peer, "it was cut off because there was no memory for its message");
  }
  return !posted_.empty() || protocol::kind_of(header) != Kind::fragment || peer.assembly.active();
}

void Engine::on_other(Peer& peer, Link& link, const Header& header, Bytes payload) {
  switch (protocol::kind_of(header)) {
    case Kind::fragment: return receiver_.on_fragment(peer, payload);
    case Kind::offer: return on_offer(peer, header, payload);
    case Kind::grant:
      if (&link == peer.link) return sender_.on_grant(peer, peer, header, payload);
      return sender_.on_grant(peer, siding_for(peer, link), header, payload);
    case Kind::data: return fetcher_.on_data(peer, header, payload);
    case Kind::finished: return sender_.on_finished(peer, header.first);
    case Kind::withdraw: return on_withdraw(peer, payload);
    case Kind::withdrawn: return sender_.on_withdrawn(peer, header.first);
    case Kind::credit: return protocol::Credits::on_credit(peer, value_of(header));
    case Kind::full: peer.budget_full = true; return;
    case Kind::goodbye: return on_goodbye(peer);
    case Kind::derailed: return derail(peer, "it has given them up");
    default: throw Violation{"a message of an unknown kind"};
  }
}

void Engine::on_offer(Peer& peer, const Header& header, Bytes payload) {
  const std::size_t length = value_of(header);
  const auto offer = take<protocol::Offer>(payload);
  if (!offer || payload.size() > protocol::max_offer_data || peer.assembly.active()) {
    throw Violation{"a malformed offer"};
  }
  if (length >= protocol::least_spread && router_.has_rails()) open_rails(peer);
  const match::Envelope envelope = envelope_of(peer, header);
  if (auto* receive = static_cast<Receive*>(posted_.take(envelope))) {
    receive->matched(envelope, length);
    fetcher_.start(peer, *receive, *offer, payload);
  } else if (admit_unexpected(peer)) {
    unexpected_.push(receiver_.hold_offer(peer, envelope, length, *offer, payload));
  }
}

// An offer that is not found has been matched, and its sender will hear of that instead.
void Engine::on_withdraw(Peer& peer, Bytes payload) {
  const auto token = take<protocol::Token>(payload);
  if (!token) throw Violation{"a malformed withdrawal"};
  Held* held = withdrawals_.find(peer, *token);
  if (held == nullptr) return;
  remove_unexpected(*held);
  receiver_.discard(*held);
  outbox_.notify(peer, protocol::header_of(Kind::withdrawn, 0, *token));
}

bool Engine::admit_unexpected(Peer& peer) {
  counters_.add(Count::unexpected);
  if (unexpected_.size() < config_.settings.max_unexpected) [[likely]]
    return true;
  cut_off(peer,
          fmt::format("it was cut off for sending while {} messages awaited a receive; receive "
                      "sooner or raise TAGWIRE_MAX_UNEXPECTED",
                      unexpected_.size()));
  return false;
}

void Engine::cut_off(Peer& peer, std::string reason) {
  fail_peer(peer, Errc::overflow, std::move(reason));
  // The application may be waiting for someone else, and never see that status.
  warn(explain({Errc::overflow, peer.rank}));
}

void Engine::on_violation(Peer& peer, const Violation& violation) {
  fail_peer(peer, Errc::peer_failed, fmt::format("it broke the protocol with {}", violation.what));
}

void Engine::landed(Link& link, std::uint32_t notice) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  try {
    fetcher_.on_landed(peer, notice);
  } catch (const Violation& violation) {
    on_violation(peer, violation);
  }
}

void Engine::transferred(Transfer& transfer, bool copied) {
  fetcher_.on_transferred(transfer, copied);
}

}  // namespace tagwire
