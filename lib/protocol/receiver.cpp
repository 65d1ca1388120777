#include "lib/protocol/receiver.hpp"

#include <algorithm>

namespace tagwire::protocol {

Receiver::~Receiver() {
  while (UnexpectedMessage* message = on_heap_.front()) free_data(*message);
}

void Receiver::assemble(Peer& peer, Receive& receive, Bytes start) {
  if (gpu::is_marked(receive.room.layout)) [[unlikely]]
    return assemble_for_gpu(peer, receive, start);
  Cursor room{receive.room};
  room.write(0, start.first(std::min(start.size(), room.size())));
  const std::size_t length = receive.status.sent_length;
  if (start.size() == length) return operations_.complete(receive);
  if (peer.failed()) return operations_.fail(receive, peer.failure, peer.rank);
  peer.assembly = {&receive, room, start.size(), length};
  ++assembling_;
}

void Receiver::assemble_for_gpu(Peer& peer, Receive& receive, Bytes start) {
  const std::size_t length = receive.status.sent_length;
  const Bytes fitting = start.first(std::min(start.size(), receive.status.length));
  if (start.size() == length) {
    gpu_.write_whole(receive, fitting);
    return operations_.complete(receive);
  }
  if (peer.failed()) return operations_.fail(receive, peer.failure, peer.rank);
  std::vector<std::byte> gathered(receive.status.length);
  std::ranges::copy(fitting, gathered.begin());
  const Cursor room{RecvBuffer{gathered.data(), gathered.size()}};
  peer.assembly = {&receive, room, start.size(), length, std::move(gathered)};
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
    if (!assembly.gathered.empty()) gpu_.write_whole(*assembly.receive, assembly.gathered);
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

UnexpectedMessage& Receiver::hold(Peer& peer, const match::Envelope& envelope, std::size_t length,
                                  std::size_t room, Bytes start) {
  UnexpectedMessage& message = pool_.make(peer, envelope, length);
  message.data = {message.nearby.data(), room};
  if (room > message.nearby.size()) {
    message.data = {new std::byte[room], room};
    on_heap_.push_back(message);
  }
  copy_bytes(message.data.data(), start.data(), start.size());
  return message;
}

UnexpectedMessage& Receiver::hold_eager(Peer& peer, const match::Envelope& envelope,
                                        std::size_t length, Bytes payload) {
  UnexpectedMessage& message = hold(peer, envelope, length, length, payload);
  if (payload.size() < length) {
    peer.assembly = {nullptr, Cursor{RecvBuffer{message.data}}, payload.size(), length};
  }
  credits_.hold(length);
  credits_.charge(peer, length);
  return message;
}

UnexpectedMessage& Receiver::hold_rts(Peer& peer, const match::Envelope& envelope,
                                      std::size_t length, const Rts& rts, Bytes enclosed) {
  UnexpectedMessage& message = hold(peer, envelope, length, enclosed.size(), enclosed);
  message.rts = rts;
  return message;
}

void Receiver::take_unexpected(UnexpectedMessage& message, Receive& receive) {
  Peer& peer = *message.peer;
  receive.matched(message.envelope, message.length);
  if (message.rts) {
    rendezvous_.start(peer, receive, *message.rts, message.data);
  } else {
    const bool partial = message.is_arriving();
    const Bytes start = message.data.first(partial ? peer.assembly.arrived : message.length);
    if (partial) peer.assembly = {};
    assemble(peer, receive, start);
  }
  discard(message);
}

void Receiver::discard(UnexpectedMessage& message) {
  if (!message.rts) credits_.release(message.length);
  free_data(message);
  pool_.recycle(message);
}

void Receiver::drop(UnexpectedMessage& message) {
  if (message.is_arriving()) message.peer->assembly.room = {};
  discard(message);
}

void Receiver::skip_eager(Peer& peer, std::size_t length, Bytes payload) {
  if (payload.size() < length) peer.assembly = {nullptr, {}, payload.size(), length};
  credits_.charge(peer, length);
}

void Receiver::free_data(UnexpectedMessage& message) {
  if (!List<UnexpectedMessage>::holds(message)) return;
  List<UnexpectedMessage>::remove(message);
  delete[] message.data.data();
}

}  // namespace tagwire::protocol
