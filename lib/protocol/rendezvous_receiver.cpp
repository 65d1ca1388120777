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
                                       Outbox& outbox, GpuReceiver& gpu, Counters& counters)
    : settings_(settings),
      operations_(operations),
      outbox_(outbox),
      gpu_(gpu),
      counters_(counters),
      sessions_(first_generation),
      slots_per_peer_(std::max<std::size_t>(1, settings.tid_slots / 4)),
      staged_per_peer_(std::clamp<std::size_t>(settings.gpu_buffers / 4, 1, slots_per_peer_)) {}

void RendezvousReceiver::start(Peer& peer, Receive& receive, const Rts& rts, Bytes enclosed) {
  if (rts.fault() != 0) {  // That send is over, and awaits no FIN.
    gpu_.note_fault(receive, rts.fault() | gpu::at_peer);
    return operations_.complete(receive);
  }
  const std::size_t length = receive.status.length;
  const bool on_gpu = gpu::is_marked(receive.room.layout);
  const Bytes data = enclosed.size() <= max_rts_data ? enclosed : Bytes{};
  if (length <= data.size()) {
    on_gpu ? gpu_.write_whole(receive, data.first(length))
           : Cursor{receive.room}.write(0, data.first(length));
    return outbox_.notify(peer, header_of(Kind::fin, 0, rts.token), {}, &receive);
  }
  if (peer.failed()) return operations_.fail(receive, peer.failure, peer.rank);
  if (!on_gpu && read_rows(peer, receive, rts, enclosed, settings_)) {
    counters_.add(Count::reads);
    return outbox_.notify(peer, header_of(Kind::fin, 0, rts.token), {}, &receive);
  }

  Fetch& fetch = fetches_.make(peer, receive, rts.token);
  ++fetch_count_;
  receive.fetch = &fetch;
  if (on_gpu) fetch.gpu_room.emplace(fetch.room);
  if (!read(fetch, rts, enclosed)) return await_windows(fetch);
  fetch.granted = length;
  peer.under_way.push_back(fetch);
}

bool RendezvousReceiver::read(Fetch& fetch, const Rts& rts, Bytes enclosed) {
  Peer& peer = *fetch.peer;
  const std::size_t length = fetch.length();
  std::byte* target = fetch.room.contiguous() ? fetch.room.data() : nullptr;
  if (fetch.gpu_room) {
    if (gpu_.pull({&fetch, &peer, length}, *fetch.gpu_room, enclosed)) return true;
    if (peer.link->limits.reaches_gpu && length > Link::Limits::most_bounced)
      target = fetch.gpu_room->data();
  }
  if (target == nullptr || !exists(rts.readable) || has_strides(enclosed) ||
      peer.other_link != nullptr || !prefers_reading(settings_, spreads(peer, length))) {
    return false;
  }
  fetch.local = {target, length};
  fetch.remote = rts.readable;
  return peer.link->get(fetch);
}

void RendezvousReceiver::on_transferred(Transfer& transfer, bool copied) {
  auto& fetch = static_cast<Fetch&>(transfer);
  counters_.add(copied ? Count::reads : Count::reads_refused);
  copied ? finish(fetch) : fall_back_to_windows(fetch);
}

void RendezvousReceiver::fall_back_to_windows(Fetch& fetch) {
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
  grant_windows();  // It may have been waiting for a buffer, which this fetch does not need.
}

void RendezvousReceiver::get_in_line(Peer& peer) {
  const Fetch* next = peer.ungranted.front();
  if (line_.holds(peer) || next == nullptr) return;
  if (peer.session_count < (next->gpu_room ? staged_per_peer_ : slots_per_peer_)) {
    line_.push_back(peer);
  }
}

void RendezvousReceiver::grant_windows() {
  while (sessions_.in_use() < settings_.tid_slots) {
    const bool resumes = !awaiting_buffer_.empty() && !gpu_.pool.exhausted();
    Peer* peer = (resumes ? awaiting_buffer_ : line_).pop_front();
    if (peer == nullptr) return;
    grant(*peer);
    get_in_line(*peer);
  }
}

void RendezvousReceiver::grant(Peer& peer) {
  Fetch& fetch = *peer.ungranted.front();
  gpu::PinnedBuffer* staging = nullptr;
  if (fetch.gpu_room) {
    if (gpu_.pool.exhausted()) {
      counters_.add(Count::gpu_buffer_waits);
      return awaiting_buffer_.push_back(peer);
    }
    gpu::Fault fault = 0;
    staging = gpu_.pool.take(fetch.gpu_room->allocation(), fault);
    if (staging == nullptr) {
      spoil(fetch, fault);
      return add_arrived(fetch, 0);
    }
  }
  const auto [path, length] = next_window(
      peer, fetch.length(), std::min(fetch.length() - fetch.granted, settings_.tid_window));
  TidSession& session = session_pool_.make(fetch, TidWindow{fetch.granted, length});
  session.staging = staging;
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
  if (session.staging != nullptr || fetch.room.contiguous()) {
    const std::byte* start = session.staging != nullptr ? session.staging->memory.data()
                                                        : fetch.room.data() + window.offset;
    session.registered =
        path.link->register_memory({start, window.length}, RegisteredBuffer::To::writes);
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
  if (session->staging != nullptr) {
    copy_bytes(session->staging->memory.data() + header.second, payload.data(), payload.size());
  } else {
    session->fetch->room.write(window.offset + header.second, payload);
  }
  counters_.add(Count::tid_bytes_copied, payload.size());
  session->arrived += payload.size();
  if (session->arrived == window.length) on_filled(*session);
}

void RendezvousReceiver::on_spoiled(Peer& peer, const Header& header) {
  TidSession* session = find(peer, static_cast<TidSessionId>(header.first));
  if (session == nullptr) return;
  const auto fault = static_cast<gpu::Fault>(value_of(header));
  if (fault == 0 || header.second > session->window.length - session->arrived) {
    throw Violation{"a malformed report of a failed copy"};
  }
  spoil(*session->fetch, fault | gpu::at_peer);
  session->arrived += header.second;
  session->arrived == session->window.length ? on_filled(*session) : grant_windows();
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
  const TidWindow window = session.window;
  if (session.path != &peer) counters_.add(Count::rail_bytes, window.length);
  gpu::PinnedBuffer* staged = fetch.fault == 0 ? std::exchange(session.staging, nullptr) : nullptr;
  close(session);
  if (staged != nullptr) {
    gpu_.land({&fetch, &peer, window.length, staged}, *fetch.gpu_room, window.offset);
  } else {
    add_arrived(fetch, window.length);
  }
  get_in_line(peer);
  grant_windows();
}

bool RendezvousReceiver::poll_landings() {
  bool any = false;
  while (const std::optional<Landing> ended = gpu_.next_ended()) {
    any = true;
    Fetch& fetch = *ended->fetch;
    if (ended->window == nullptr && (ended->fault != 0 || fetch.peer->link->peer_left())) {
      fall_back_to_windows(fetch);
      continue;
    }
    if (ended->fault != 0) spoil(fetch, ended->fault);
    add_arrived(fetch, ended->length);
  }
  if (any) grant_windows();
  return any;
}

void RendezvousReceiver::spoil(Fetch& fetch, gpu::Fault fault) {
  if (fetch.fault != 0) return;
  Peer& peer = *fetch.peer;
  fetch.fault = fault;
  fetch.arrived += fetch.length() - std::exchange(fetch.granted, fetch.length());
  List<Fetch>::remove(fetch);
  peer.under_way.push_back(fetch);
  line_.remove(peer);
  get_in_line(peer);
}

void RendezvousReceiver::add_arrived(Fetch& fetch, std::size_t bytes) {
  fetch.arrived += bytes;
  if (fetch.arrived == fetch.length()) finish(fetch);
}

void RendezvousReceiver::close(TidSession& session) {
  revoke(session);
  if (session.staging != nullptr) gpu_.pool.give_back(*session.staging);
  --session.fetch->peer->session_count;
  session.unlink();
  session_pool_.recycle(session);
}

void RendezvousReceiver::finish(Fetch& fetch) {
  Peer& peer = *fetch.peer;
  const Header header = header_of(Kind::fin, 0, fetch.token);
  if (fetch.fault != 0) gpu_.note_fault(*fetch.receive, fetch.fault);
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
  gpu_.abandon(peer);
  for (List<Fetch>* fetches : {&peer.under_way, &peer.ungranted}) {
    while (Fetch* fetch = fetches->front()) {
      operations_.fail(discard(*fetch), peer.failure, peer.rank);
    }
  }
  grant_windows();
}

}  // namespace tagwire::protocol
