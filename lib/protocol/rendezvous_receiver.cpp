#include "lib/protocol/rendezvous_receiver.hpp"

#include <algorithm>

#include "lib/protocol/mapped_rows.hpp"
#include "lib/protocol/rails.hpp"

namespace tagwire::protocol {
namespace {

/// Generations start just short of wrapping, so that every run tests the wrap.
constexpr TidSessionId first_generation = (TidSessionId{1} << (32 - session_slot_bits)) - 4;

}  // namespace

RendezvousReceiver::RendezvousReceiver(const Settings& settings, Operations& operations,
                                       Outbox& outbox, Counters& counters)
    : settings_(settings),
      operations_(operations),
      outbox_(outbox),
      counters_(counters),
      sessions_(first_generation),
      slots_per_peer_(std::max<std::size_t>(1, settings.tid_slots / 4)) {}

void RendezvousReceiver::start(Peer& peer, Receive& receive, const Rts& rts, Bytes enclosed) {
  const std::size_t length = receive.status.length;
  const Bytes data = has_strides(enclosed) ? Bytes{} : enclosed;
  if (length <= data.size()) {
    Cursor{receive.room}.write(0, data.first(length));
    return outbox_.notify(peer, header_of(Kind::fin, 0, rts.token), {}, &receive);
  }
  if (peer.failed()) return operations_.fail(receive, peer.failure, peer.rank);
  if (read_rows(peer, receive, rts, enclosed, settings_)) {
    counters_.add(Count::reads);
    return outbox_.notify(peer, header_of(Kind::fin, 0, rts.token), {}, &receive);
  }

  Fetch& fetch = fetches_.make(peer, receive, rts.token);
  ++fetch_count_;
  receive.fetch = &fetch;
  if (exists(rts.readable) && !has_strides(enclosed) && peer.other_link == nullptr &&
      fetch.room.contiguous() && prefers_reading(settings_, spreads(peer, length))) {
    fetch.local = {fetch.room.data(), length};
    fetch.remote = rts.readable;
    if (peer.link->get(fetch)) {
      fetch.granted = length;
      return peer.under_way.push_back(fetch);
    }
  }
  await_windows(fetch);
}

void RendezvousReceiver::on_transferred(Transfer& transfer, bool copied) {
  auto& fetch = static_cast<Fetch&>(transfer);
  counters_.add(copied ? Count::reads : Count::reads_refused);
  if (copied) return finish(fetch);
  List<Fetch>::remove(fetch);
  fetch.granted = 0;
  await_windows(fetch);
}

void RendezvousReceiver::await_windows(Fetch& fetch) {
  fetch.peer->ungranted.push_back(fetch);
  get_in_line(*fetch.peer);
  grant_windows();
}

void RendezvousReceiver::hurry(Fetch& fetch) {
  if (fetch.granted == fetch.length()) return;
  Peer& peer = *fetch.peer;
  peer.ungranted.remove(fetch);
  peer.ungranted.push_front(fetch);
  if (!line_.holds(peer)) return;
  line_.remove(peer);
  line_.push_front(peer);
}

void RendezvousReceiver::get_in_line(Peer& peer) {
  if (!line_.holds(peer) && !peer.ungranted.empty() && peer.session_count < slots_per_peer_) {
    line_.push_back(peer);
  }
}

void RendezvousReceiver::grant_windows() {
  while (sessions_.in_use() < settings_.tid_slots && !line_.empty()) {
    Peer& peer = *line_.pop_front();
    grant(peer);
    get_in_line(peer);
  }
}

void RendezvousReceiver::grant(Peer& peer) {
  Fetch& fetch = *peer.ungranted.front();
  const auto [path, length] = next_window(
      peer, fetch.length(), std::min(fetch.length() - fetch.granted, settings_.tid_window));
  TidSession& session = session_pool_.make(fetch, TidWindow{fetch.granted, length});
  peer.sessions.push_back(session);
  ++peer.session_count;
  fetch.granted += length;
  if (fetch.granted == fetch.length()) {
    peer.ungranted.remove(fetch);
    peer.under_way.push_back(fetch);
  }
  open(session, *path);
}

void RendezvousReceiver::open(TidSession& session, Path& path) {
  Fetch& fetch = *session.fetch;
  TidWindow& window = session.window;
  if (fetch.room.contiguous()) {
    session.registered = path.link->register_memory(
        {fetch.room.data() + window.offset, window.length}, RegisteredBuffer::To::writes);
  }
  window.writable = session.registered ? session.registered->remote : nowhere;
  session.path = &path;
  session.id = sessions_.insert(session);
  counters_.add(Count::tid_sessions);
  outbox_.notify_by(path, *fetch.peer, header_of(Kind::cts, 0, fetch.token, session.id),
                    bytes_of(window));
}

void RendezvousReceiver::revoke(TidSession& session) {
  if (session.registered) session.path->link->deregister_memory(*session.registered);
  sessions_.erase(session.id);
}

void RendezvousReceiver::leave(Peer& peer, const Path& path) {
  peer.sessions.for_each([&](TidSession& session) {
    if (session.path != &path) return;
    revoke(session);
    session.next_offset = session.arrived = 0;
    open(session, peer);
  });
}

TidSession* RendezvousReceiver::find(const Peer& peer, TidSessionId id) {
  TidSession* session = sessions_.find(id);
  if (session != nullptr && session->fetch->peer == &peer) return session;
  counters_.add(Count::stale_generations);
  return nullptr;
}

Link* RendezvousReceiver::link_of(TidSessionId id) {
  if (const TidSession* session = sessions_.find(id)) return session->path->link;
  counters_.add(Count::stale_generations);
  return nullptr;
}

void RendezvousReceiver::on_data(Peer& peer, const Header& header, Bytes payload) {
  TidSession* session = find(peer, static_cast<TidSessionId>(header.first));
  if (session == nullptr) return;
  // Parts come once each, in any order, so counting their bytes tells when the window is full.
  const TidWindow& window = session->window;
  if (payload.size() > window.length - session->arrived ||
      header.second > window.length - payload.size()) {
    throw Violation{"data outside its window"};
  }
  if (header.second != session->next_offset) counters_.add(Count::sequence_errors);
  session->next_offset = header.second + payload.size();
  session->fetch->room.write(window.offset + header.second, payload);
  counters_.add(Count::tid_bytes_copied, payload.size());
  session->arrived += payload.size();
  if (session->arrived == window.length) on_filled(*session);
}

void RendezvousReceiver::on_landed(Peer& peer, TidSessionId id) {
  TidSession* session = find(peer, id);
  if (session == nullptr) return;
  if (!session->registered) throw Violation{"a write to a window that was not open to writes"};
  on_filled(*session);
}

void RendezvousReceiver::on_filled(TidSession& session) {
  Fetch& fetch = *session.fetch;
  Peer& peer = *fetch.peer;
  fetch.arrived += session.window.length;
  if (session.path != &peer) counters_.add(Count::rail_bytes, session.window.length);
  close(session);
  if (fetch.arrived == fetch.length()) finish(fetch);
  get_in_line(peer);
  grant_windows();
}

void RendezvousReceiver::close(TidSession& session) {
  revoke(session);
  --session.fetch->peer->session_count;
  session.unlink();
  session_pool_.recycle(session);
}

void RendezvousReceiver::finish(Fetch& fetch) {
  Peer& peer = *fetch.peer;
  const Header header = header_of(Kind::fin, 0, fetch.token);
  outbox_.notify(peer, header, {}, &discard(fetch));
}

Receive& RendezvousReceiver::discard(Fetch& fetch) {
  Receive& receive = *fetch.receive;
  receive.fetch = nullptr;
  List<Fetch>::remove(fetch);
  fetches_.recycle(fetch);
  --fetch_count_;
  return receive;
}

void RendezvousReceiver::abandon(Peer& peer) {
  line_.remove(peer);
  while (TidSession* session = peer.sessions.front()) close(*session);
  for (List<Fetch>* fetches : {&peer.under_way, &peer.ungranted}) {
    while (Fetch* fetch = fetches->front()) {
      operations_.fail(discard(*fetch), peer.failure, peer.rank);
    }
  }
  grant_windows();
}

}  // namespace tagwire::protocol
