#include "lib/protocol/receiver.hpp"

#include <algorithm>

namespace tagwire::protocol {

Receiver::~Receiver() {
  while (Held* held = on_heap_.front()) free_data(*held);
}

void Receiver::assemble(Peer& peer, Receive& receive, Bytes start) {
  Cursor room{receive.room};
  room.write(0, start.first(std::min(start.size(), room.size())));
  const std::size_t length = receive.status.sent_length;
  if (start.size() == length) return operations_.complete(receive);
  if (peer.failed()) return operations_.fail(receive, peer.failure, peer.rank);
  peer.assembly = {&receive, room, start.size(), length};
  ++assembling_;
}

void Receiver::on_fragment(Peer& peer, Bytes payload) {
  Assembly& assembly = peer.assembly;
  if (!assembly.active() || payload.size() > assembly.length - assembly.arrived) {
    throw Violation{"a fragment of no message"};
  }
  if (assembly.arrived < assembly.room.size()) {
    const std::size_t fitting = std::min(payload.size(), assembly.room.size() - assembly.arrived);
    assembly.room.write(assembly.arrived, payload.first(fitting));
  }
  assembly.arrived += payload.size();
  if (assembly.active()) return;
  if (assembly.receive != nullptr) {
    --assembling_;
    operations_.complete(*assembly.receive);
  }
  assembly = {};
}

void Receiver::abandon(Peer& peer) {
  if (Receive* receive = peer.assembly.receive) {
    peer.assembly = {};
    --assembling_;
    operations_.fail(*receive, peer.failure, peer.rank);
  }
}

Held& Receiver::hold(Peer& peer, const match::Envelope& envelope, std::size_t length,
                     std::size_t room, Bytes start) {
  Held& held = pool_.make(peer, envelope, length);
  held.data = {held.nearby.data(), room};
  if (room > held.nearby.size()) {
    held.data = {new std::byte[room], room};
    on_heap_.push_back(held);
  }
  copy_bytes(held.data.data(), start.data(), start.size());
  return held;
}

Held& Receiver::hold_eager(Peer& peer, const match::Envelope& envelope, std::size_t length,
                           Bytes payload) {
  Held& held = hold(peer, envelope, length, length, payload);
  if (payload.size() < length) {
    peer.assembly = {nullptr, Cursor{RecvBuffer{held.data}}, payload.size(), length};
  }
  credits_.hold(length);
  credits_.charge(peer, length);
  return held;
}

Held& Receiver::hold_offer(Peer& peer, const match::Envelope& envelope, std::size_t length,
                           const Offer& offer, Bytes enclosed) {
  Held& held = hold(peer, envelope, length, enclosed.size(), enclosed);
  held.offer = offer;
  return held;
}

void Receiver::take_held(Held& held, Receive& receive) {
  Peer& peer = *held.peer;
  receive.matched(held.envelope, held.length);
  if (held.offer) {
    fetcher_.start(peer, receive, *held.offer, held.data);
  } else {
    const Assembly& assembly = peer.assembly;
    const bool partial = assembly.active() && assembly.receive == nullptr &&
                         assembly.room.data() == held.data.data();
    const Bytes start = held.data.first(partial ? assembly.arrived : held.length);
    if (partial) peer.assembly = {};
    assemble(peer, receive, start);
  }
  discard(held);
}

void Receiver::discard(Held& held) {
  if (!held.offer) credits_.release(held.length);
  free_data(held);
  pool_.recycle(held);
}

void Receiver::free_data(Held& held) {
  if (!List<Held>::holds(held)) return;
  List<Held>::remove(held);
  delete[] held.data.data();
}

}  // namespace tagwire::protocol
