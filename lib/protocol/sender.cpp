#include "lib/protocol/sender.hpp"

#include <algorithm>
#include <array>

#include "lib/protocol/mapped_rows.hpp"
#include "lib/protocol/rails.hpp"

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
  bool rails_idle = true;
  for (Rail& rail : peer.rails) {
    posted |= outbox_.flush(rail);
    if (fill_windows(rail)) {
      rail.link->flush();
      posted = true;
    }
    rails_idle &= rail.idle();
  }

  if (peer.goodbye_owed && peer.queued.empty()) {
    peer.goodbye_owed = false;
    outbox_.notify(peer, header_of(Kind::goodbye));
    posted = true;
  }
  update_inject_limit(peer);
  if (peer.idle() && peer.queued.empty() && rails_idle) {
    outbox_.backlogged().remove(peer);
  } else {
    outbox_.mark_backlogged(peer);
  }
  return posted;
}

// Strictly from the front, so that a window that has a buffer never waits behind one that has none.
void Sender::stage_windows(Path& path) {
  for (GrantedWindow* it = path.windows.front(); it != nullptr; it = path.windows.after(*it)) {
    if (!is_staged(*it->send)) continue;
    if (gpu_.stage(*it->send->gpu, it->staged, it->window.offset, it->window.length)) continue;
    if (!std::exchange(it->has_waited, true)) counters_.add(Count::gpu_buffer_waits);
    return;
  }
}

bool Sender::fill_windows(Path& path) {
  if (gpu_.has_sends()) stage_windows(path);
  int steps = 0;
  while (steps < steps_per_turn && !path.windows.empty() &&
         fill(*path.link, *path.windows.front())) {
    ++steps;
  }
  return steps > 0;
}

bool Sender::advance(Peer& peer, Send& send) {
  if (send.stage == Stage::fragmenting) return post_eager(peer, send);
  const bool small = send.payload.size() <= peer.eager_limit;
  if (small && is_staged(send)) gpu_.copy_whole(send);
  if (small && !send.synchronous && !is_staged(send)) {
    if (peer.credit > 0) return post_eager(peer, send);
    if (!peer.budget_full) return false;
  }
  if (!peer.leaving) return is_staged(send) ? post_staged_rts(peer, send) : post_rts(peer, send);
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

bool Sender::post_rts(Peer& peer, Send& send) {
  const std::size_t length = send.payload.size();
  if (length <= std::min(max_rts_data, peer.eager_limit)) {
    std::array<std::byte, max_rts_data> data{};
    send.payload.read(0, {data.data(), length});
    return announce(peer, send, nowhere, {data.data(), length});
  }
  if (send.payload.contiguous()) return announce(peer, send, open_to_reads(peer, send), {});
  const std::optional<MappedRows> rows = offer_rows(*peer.link, send.payload, settings_);
  if (!rows) return announce(peer, send, nowhere, {});
  return announce(peer, send, rows->start, bytes_of(rows->strides));
}

bool Sender::post_staged_rts(Peer& peer, Send& send) {
  if (const gpu::Fault fault = send.gpu->fault) {
    if (!announce(peer, send, {nowhere.address, fault}, {})) return false;
    settle(send, Errc::gpu);
    return true;
  }
  if (const auto shared = gpu_.share(peer, *send.gpu)) {
    return announce(peer, send, nowhere, bytes_of(*shared));
  }
  const bool direct = peer.link->limits.reaches_gpu && send.payload.contiguous();
  if (!announce(peer, send, direct ? open_to_reads(peer, send) : nowhere, {})) return false;
  if (!send.registered) gpu_.prefetch_first(*send.gpu);
  return true;
}

RemoteBuffer Sender::open_to_reads(Peer& peer, Send& send) const {
  if (!send.registered && prefers_reading(settings_, spreads(peer, send.payload.size()))) {
    send.registered = peer.link->register_memory({send.payload.data(), send.payload.size()},
                                                 RegisteredBuffer::To::reads);
  }
  return send.registered ? send.registered->remote : nowhere;
}

bool Sender::announce(Peer& peer, Send& send, const RemoteBuffer& readable, Bytes enclosed) {
  const Rts rts{open_rts_.insert(send), readable};
  std::array<std::byte, sizeof rts + sizeof(gpu::Export)> body;
  std::memcpy(body.data(), &rts, sizeof rts);
  std::ranges::copy(enclosed, body.begin() + sizeof rts);
  if (!peer.link->inject(header_of(Kind::rts, send.payload.size(), send.label),
                         {body.data(), sizeof rts + enclosed.size()})) {
    open_rts_.erase(rts.token);
    return false;
  }
  send.token = rts.token;
  send.stage = Stage::rts_sent;
  send.unlink();
  peer.rts_sent.push_back(send);
  counters_.add(Count::rendezvous_sends);
  return true;
}

void Sender::on_cts(Peer& peer, Path& path, const Header& header, Bytes payload) {
  Send& send = send_named(peer, header.first);
  auto window = take<TidWindow>(payload);
  const std::size_t length = send.payload.size();
  if (!window || window->length == 0 || window->length > length ||
      window->offset > length - window->length || send.open_windows == max_sessions) {
    throw Violation{"a window outside the message"};
  }
  ++send.open_windows;
  send.lent = true;
  path.windows.push_back(
      granted_windows_.make(send, static_cast<TidSessionId>(header.second), *window));
  flush(peer);
}

bool Sender::fill(Link& link, GrantedWindow& granted) {
  if (is_staged(*granted.send)) return fill_staged(link, granted);
  TidWindow& window = granted.window;
  Cursor& payload = granted.send->payload;
  std::size_t part = window.length - granted.posted;
  if (exists(window.writable) && payload.contiguous()) {
    const Link::Put put =
        link.put({payload.data() + window.offset, part}, window.writable, granted.session);
    if (put == Link::Put::again) return false;
    if (put == Link::Put::refused) {
      window.writable = nowhere;
      return true;
    }
  } else {
    part = std::min(part, link.limits.max_payload);
    if (!link.lend(header_of(Kind::data, 0, granted.session, granted.posted), payload,
                   window.offset + granted.posted, part)) {
      return false;
    }
  }
  granted.posted += part;
  if (granted.posted == granted.window.length) retire(granted);
  return true;
}

// Neither lend() nor put() says when it is done with the bytes, which would tie up the buffer.
bool Sender::fill_staged(Link& link, GrantedWindow& granted) {
  GpuSend& send = *granted.send->gpu;
  std::size_t part = granted.window.length - granted.posted;
  const Bytes ready =
      gpu_.ready(send, granted.staged, granted.window.offset + granted.posted, part);
  if (send.fault != 0) {
    if (!link.inject(header_of(Kind::spoiled, send.fault, granted.session, part), {})) return false;
  } else {
    Cursor bytes{SendBuffer{ready}};
    part = std::min(ready.size(), link.limits.max_payload);
    const Header header = header_of(Kind::data, 0, granted.session, granted.posted);
    if (part == 0 || !link.send(header, bytes, 0, part)) return false;
  }
  granted.posted += part;
  if (granted.posted == granted.window.length) retire(granted);
  return true;
}

void Sender::retire(GrantedWindow& granted) {
  gpu_.unstage(granted.staged);
  --granted.send->open_windows;
  granted.unlink();
  granted_windows_.recycle(granted);
}

void Sender::leave(Peer& peer, Path& path) {
  while (GrantedWindow* granted = path.windows.front()) retire(*granted);
  peer.rts_sent.for_each([&](Send& send) {
    if (send.lent) path.link->recall(send.payload);
  });
}

void Sender::cancel(Send& send) {
  Peer& peer = *send.peer;
  if (send.stage == Stage::queued) {
    settle(send, Errc::cancelled);
    flush(peer);
  } else if (send.stage == Stage::rts_sent) {
    send.stage = Stage::withdrawing;
    outbox_.notify(peer, header_of(Kind::withdraw, 0, send.label), bytes_of(send.token));
  }
}

void Sender::revoke(Peer& peer, Context context) {
  peer.queued.for_each([&](Send& send) {
    if (send.stage == Stage::queued && send.label.context == context) settle(send, Errc::revoked);
  });
  flush(peer);
}

void Sender::on_fin(Peer& peer, Token token) {
  Send& send = send_named(peer, token);
  if (send.open_windows > 0) throw Violation{"the end of a transfer that is still being sent"};
  settle(send, Errc::ok);
}

void Sender::on_withdrawn(Peer& peer, Token token, bool refused) {
  if (peer.leaving) return;  // Its goodbye has already settled the RTS.
  Send& send = send_named(peer, token);
  const bool wished = send.stage == Stage::withdrawing;
  if (!(wished || refused) || send.open_windows > 0) {
    throw Violation{"the withdrawal of an RTS that stands"};
  }
  settle(send, wished ? Errc::cancelled : Errc::revoked);
}

void Sender::on_goodbye(Peer& peer) {
  void_all_rts(peer, Errc::peer_closed);
  flush(peer);
}

void Sender::abandon(Peer& peer) {
  void_all_rts(peer, peer.failure);
  while (Send* send = peer.queued.front()) settle(*send, peer.failure);
  peer.goodbye_owed = false;
  update_inject_limit(peer);
}

void Sender::void_all_rts(Peer& peer, Errc error) {
  peer.for_each_path([&](Path& path) {
    while (GrantedWindow* granted = path.windows.front()) retire(*granted);
  });
  while (Send* send = peer.rts_sent.front()) {
    const bool withdrawn = send->stage == Stage::withdrawing && error == Errc::peer_closed;
    settle(*send, withdrawn ? Errc::cancelled : error);
  }
}

Send& Sender::send_named(const Peer& peer, Token token) const {
  Send* send = open_rts_.find(token);
  if (send == nullptr || send->peer != &peer) throw Violation{"an answer to no RTS"};
  return *send;
}

void Sender::settle(Send& send, Errc error) {
  if (send.stage >= Stage::rts_sent) open_rts_.erase(send.token);
  if (send.registered) send.peer->link->deregister_memory(*send.registered);
  if (send.lent) {
    send.peer->for_each_path([&](Path& path) { path.link->recall(send.payload); });
  }
  send.unlink();
  const gpu::Fault fault = send.gpu != nullptr ? gpu_.release(send) : 0;
  if (fault != 0 && (error == Errc::ok || error == Errc::gpu)) {
    counters_.add(Count::gpu_failures);
    send.status = gpu::status_of(fault, send.peer->rank);
    return operations_.complete(send);
  }
  if (error == Errc::ok) return operations_.complete(send);
  operations_.fail(send, error, send.peer->rank);
}

}  // namespace tagwire::protocol
