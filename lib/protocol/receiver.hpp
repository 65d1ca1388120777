// The receiving side of eager messages, and the keeping of messages that no receive has matched.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "lib/protocol/credits.hpp"
#include "lib/protocol/rendezvous_receiver.hpp"

/// The type by which the public Message points to an UnexpectedMessage.
struct tagwire::detail::Held {};

namespace tagwire::protocol {

/// An eager message or an RTS that awaits its receive.
struct UnexpectedMessage : detail::Held, match::Unexpected, Hook<> {
  UnexpectedMessage(Peer& its_peer, const match::Envelope& its_envelope, std::size_t its_length)
      : Unexpected(its_envelope), peer(&its_peer), length(its_length) {}

  [[nodiscard]] Status status() const {
    return {Errc::ok, envelope.source, Tag{envelope.tag}, length, length};
  }
  [[nodiscard]] bool is_arriving() const {
    const Assembly& assembly = peer->assembly;
    return assembly.active() && assembly.receive == nullptr && assembly.room.data() == data.data();
  }

  Peer* peer;
  std::size_t length;
  std::optional<Rts> rts;
  MutableBytes data;  ///< In `nearby` or on the heap.
  std::array<std::byte, 32> nearby;
};

class Receiver {
 public:
  Receiver(Operations& operations, Credits& credits, RendezvousReceiver& rendezvous,
           GpuReceiver& gpu)
      : operations_(operations), credits_(credits), rendezvous_(rendezvous), gpu_(gpu) {}
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  ~Receiver();

  /// Throws Violation unless the peer may send this eager message now.
  static void check_eager(const Peer& peer, std::size_t length, Bytes payload) {
    if (peer.allowance <= 0 || peer.assembly.active() || payload.size() > length ||
        length > max_eager) [[unlikely]] {
      throw Violation{"an eager message that is too long, out of turn or without credit"};
    }
  }

  /// An eager message has found its receive posted.
  void take_eager(Peer& peer, Receive& receive, const match::Envelope& envelope, std::size_t length,
                  Bytes payload) {
    if (payload.size() == length && receive.has_plain_room_for(length)) [[likely]] {
      take_whole(receive, envelope, payload);
    } else {
      receive.matched(envelope, length);
      assemble(peer, receive, payload);
    }
    credits_.charge(peer, length);
  }

  /// Its common case, for which the caller charges. The receive has plain room for all of
  /// `message`.
  [[gnu::always_inline]] void take_whole(Receive& receive, const match::Envelope& envelope,
                                         Bytes message) {
    receive.status = {Errc::ok, envelope.source, Tag{envelope.tag}, message.size(), message.size()};
    copy_bytes(static_cast<std::byte*>(receive.room.base), message.data(), message.size());
    operations_.complete(receive);
  }

  UnexpectedMessage& hold_eager(Peer& peer, const match::Envelope& envelope, std::size_t length,
                                Bytes payload);
  UnexpectedMessage& hold_rts(Peer& peer, const match::Envelope& envelope, std::size_t length,
                              const Rts& rts, Bytes enclosed);
  /// Gives an unexpected message, which has left its match queue, to `receive`.
  void take_unexpected(UnexpectedMessage& message, Receive& receive);
  void discard(UnexpectedMessage& message);
  /// The same for one whose fragments may still be arriving.
  void drop(UnexpectedMessage& message);
  /// Passes over an eager message that is arriving.
  void skip_eager(Peer& peer, std::size_t length, Bytes payload);

  void on_fragment(Peer& peer, Bytes payload);
  /// Fails a receive that a failed peer has left half filled.
  void abandon(Peer& peer);

  /// Whether a receive awaits further fragments.
  [[nodiscard]] bool assembling() const { return assembling_ > 0; }

  void trim() { pool_.trim(); }

 private:
  /// Directs the peer's message into `receive`; `start` is what has arrived of it.
  void assemble(Peer& peer, Receive& receive, Bytes start);
  /// The same for a room in a GPU's memory, which takes one copy, after the last fragment.
  void assemble_for_gpu(Peer& peer, Receive& receive, Bytes start);
  UnexpectedMessage& hold(Peer& peer, const match::Envelope& envelope, std::size_t length,
                          std::size_t room, Bytes start);
  static void free_data(UnexpectedMessage& message);

  Operations& operations_;
  Credits& credits_;
  RendezvousReceiver& rendezvous_;
  GpuReceiver& gpu_;
  std::size_t assembling_ = 0;
  Pool<UnexpectedMessage> pool_;
  List<UnexpectedMessage> on_heap_;  ///< Those whose data the destructor must free.
};

}  // namespace tagwire::protocol
