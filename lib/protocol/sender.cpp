#include "lib/protocol/sender.hpp"

#include <algorithm>
#include <array>

namespace tagwire::protocol {
namespace {

using Stage = Send::Stage;

/// Posts per peer and turn, so that a fast link starves neither other peers nor the receiving side.
constexpr int steps_per_turn = 256;

}  // namespace

void Sender::open(Peer& peer) const {
  peer.eager_limit = settings_.eager_limit.value_or(peer.link->limits.eager_limit);
  update_inject_limit(peer);
}

void Sender::update_inject_limit(Peer& peer) const {
  const bool clear = peer.queued.empty() && !peer.failed();
  const std::size_t limit = std::min(peer.eager_limit, settings_.inject_limit.value_or(SIZE_MAX));
  peer.inject_below = clear ? std::min(limit, peer.link->limits.max_payload) + 1 : 0;
}

void Sender::start(Peer& peer, Send& send) {
  send.peer = &peer;
  peer.queued.push_back(send);
  flush(peer);
}

void Sender::say_goodbye(Peer& peer) {
  peer.goodbye_owed = true;
  flush(peer);
}

bool Sender::flush(Peer& peer) {
  bool posted = outbox_.flush(peer);
  int steps = 0;
  while (steps < steps_per_turn && !peer.queued.empty() && advance(peer, *peer.queued.front())) {
    ++steps;
  }
  if ((!peer.windows.empty() && fill_windows(peer)) || steps > 0) {
    peer.link->flush();
    posted = true;
  }
  bool sidings_idle = true;
  for (Siding& siding : peer.sidings) {
    posted |= outbox_.flush(siding);
    if (fill_windows(siding)) {
      siding.link->flush();
      posted = true;
    }
    sidings_idle &= siding.idle();
  }

  if (peer.goodbye_owed && peer.queued.empty()) {
    peer.goodbye_owed = false;
    outbox_.notify(peer, header_of(Kind::goodbye));
    posted = true;
  }
  update_inject_limit(peer);
  if (peer.idle() && peer.queued.empty() && sidings_idle) {
    outbox_.backlogged().remove(peer);
  } else {
    outbox_.mark_backlogged(peer);
  }
  return posted;
}

bool Sender::fill_windows(Track& track) {
  int steps = 0;
  while (steps < steps_per_turn && !track.windows.empty() &&
         fill(*track.link, *track.windows.front())) {
    ++steps;
  }
  return steps > 0;
}

bool Sender::advance(Peer& peer, Send& send) {
  if (send.stage == Stage::fragmenting) return post_eager(peer, send);
  if (!send.synchronous && send.payload.size() <= peer.eager_limit) {
    if (peer.credit > 0) return post_eager(peer, send);
    if (!peer.budget_full) return false;
  }
  if (!peer.leaving) return post_offer(peer, send);
  settle(send, Errc::peer_closed);
  return true;
}

bool Sender::post_eager(Peer& peer, Send& send) {
  const std::size_t length = send.payload.size();
  const std::size_t part = std::min(length - send.posted, peer.link->limits.max_payload);
  const bool first = send.stage == Stage::queued;
  const Header header =
      first ? header_of(Kind::eager, length, send.label) : header_of(Kind::fragment);
  if (!peer.link->send(header, send.payload, send.posted, part)) return false;
  if (first) {
    peer.credit -= Credits::cost(length);
    counters_.add(Count::eager_sends);
    send.stage = Stage::fragmenting;
  }
  send.posted += part;
  if (send.posted == length) settle(send, Errc::ok);
  return true;
}

bool Sender::post_offer(Peer& peer, Send& send) {
  const std::size_t length = send.payload.size();
  const std::size_t enclosed = length <= std::min(max_offer_data, peer.eager_limit) ? length : 0;
  if (!send.exposure && enclosed < length && send.payload.contiguous() &&
      settings_.rendezvous != Rendezvous::tid) {
    send.exposure = peer.link->expose({send.payload.data(), length}, Exposure::To::reads);
  }
  const Offer offer{offers_.insert(send), send.exposure ? send.exposure->remote : nowhere};
  std::array<std::byte, sizeof offer + max_offer_data> body{};
  std::memcpy(body.data(), &offer, sizeof offer);
  send.payload.read(0, {body.data() + sizeof offer, enclosed});

  if (!peer.link->inject(header_of(Kind::offer, length, send.label),
                         {body.data(), sizeof offer + enclosed})) {
    offers_.erase(offer.token);
    return false;
  }
  send.token = offer.token;
  send.stage = Stage::offered;
  send.unlink();
  peer.offered.push_back(send);
  counters_.add(Count::rendezvous_sends);
  return true;
}

void Sender::on_grant(Peer& peer, Track& track, const Header& header, Bytes payload) {
  Send& send = offered(peer, header.first);
  auto window = take<Window>(payload);
  const std::size_t length = send.payload.size();
  if (!window || window->length == 0 || window->length > length ||
      window->offset > length - window->length || send.open_windows == max_sessions) {
    throw Violation{"a window outside the message"};
  }
  ++send.open_windows;
  send.lent = true;
  track.windows.push_back(fillings_.make(send, static_cast<SessionId>(header.second), *window));
  flush(peer);
}

bool Sender::fill(Link& link, Filling& filling) {
  Window& window = filling.window;
  Cursor& payload = filling.send->payload;
  std::size_t part = window.length - filling.posted;
  if (exists(window.writable) && payload.contiguous()) {
    const Link::Put put =
        link.put({payload.data() + window.offset, part}, window.writable, filling.session);
    if (put == Link::Put::again) return false;
    if (put == Link::Put::refused) {
      window.writable = nowhere;
      return true;
    }
  } else {
    part = std::min(part, link.limits.max_payload);
    if (!link.lend(header_of(Kind::data, 0, filling.session, filling.posted), payload,
                   window.offset + filling.posted, part)) {
      return false;
    }
  }
  filling.posted += part;
  if (filling.posted == filling.window.length) retire(filling);
  return true;
}

void Sender::retire(Filling& filling) {
  --filling.send->open_windows;
  filling.unlink();
  fillings_.recycle(filling);
}

void Sender::leave(Peer& peer, Track& track) {
  while (Filling* filling = track.windows.front()) retire(*filling);
  peer.offered.for_each([&](Send& send) {
    if (send.lent) track.link->recall(send.payload);
  });
}

void Sender::cancel(Send& send) {
  Peer& peer = *send.peer;
  if (send.stage == Stage::queued) {
    settle(send, Errc::cancelled);
    flush(peer);
  } else if (send.stage == Stage::offered) {
    send.stage = Stage::withdrawing;
    outbox_.notify(peer, header_of(Kind::withdraw, 0, send.label), bytes_of(send.token));
  }
}

void Sender::on_finished(Peer& peer, Token token) {
  Send& send = offered(peer, token);
  if (send.open_windows > 0) throw Violation{"the end of a transfer that is still being sent"};
  settle(send, Errc::ok);
}

void Sender::on_withdrawn(Peer& peer, Token token) {
  if (peer.leaving) return;  // Its goodbye has already settled the offer.
  Send& send = offered(peer, token);
  if (send.stage != Stage::withdrawing || send.open_windows > 0) {
    throw Violation{"the withdrawal of an offer that stands"};
  }
  settle(send, Errc::cancelled);
}

void Sender::on_goodbye(Peer& peer) {
  void_offers(peer, Errc::peer_closed);
  flush(peer);
}

void Sender::abandon(Peer& peer) {
  void_offers(peer, peer.failure);
  while (Send* send = peer.queued.front()) settle(*send, peer.failure);
  peer.goodbye_owed = false;
  update_inject_limit(peer);
}

void Sender::void_offers(Peer& peer, Errc error) {
  peer.for_each_track([&](Track& track) {
    while (Filling* filling = track.windows.front()) retire(*filling);
  });
  while (Send* send = peer.offered.front()) {
    const bool withdrawn = send->stage == Stage::withdrawing && error == Errc::peer_closed;
    settle(*send, withdrawn ? Errc::cancelled : error);
  }
}

Send& Sender::offered(const Peer& peer, Token token) const {
  Send* send = offers_.find(token);
  if (send == nullptr || send->peer != &peer) throw Violation{"an answer to no offer"};
  return *send;
}

void Sender::settle(Send& send, Errc error) {
  if (send.stage >= Stage::offered) offers_.erase(send.token);
  if (send.exposure) send.peer->link->conceal(*send.exposure);
  if (send.lent) {
    send.peer->for_each_track([&](Track& track) { track.link->recall(send.payload); });
  }
  send.unlink();
  if (error == Errc::ok) return operations_.complete(send);
  operations_.fail(send, error, send.peer->rank);
}

}  // namespace tagwire::protocol
