// The receiving side of a rendezvous: reads the sender's buffer, or grants it windows to fill.
#pragma once

#include <cstddef>

#include "lib/base/slot_table.hpp"
#include "lib/protocol/gpu_receiver.hpp"
#include "lib/protocol/outbox.hpp"

namespace tagwire::protocol {

/// A matched RTS whose payload is on its way.
struct Fetch : Transfer, Hook<> {
  Fetch(Peer& its_peer, Receive& its_receive, Token its_token)
      : peer(&its_peer), receive(&its_receive), token(its_token), room(its_receive.room) {}

  [[nodiscard]] std::size_t length() const { return receive->status.length; }

  Peer* peer;
  Receive* receive;
  Token token;
  Cursor room;
  std::optional<gpu::Payload> gpu_room;  ///< If it is there, `room` is of no use.
  std::size_t granted = 0;
  std::size_t arrived = 0;  ///< In the room, or given up after a fault.
  gpu::Fault fault = 0;
};

/// A TID session: one granted window.
struct TidSession : Hook<> {
  TidSession(Fetch& its_fetch, const TidWindow& its_window)
      : fetch(&its_fetch), window(its_window) {}

  Fetch* fetch;
  TidWindow window;
  Path* path = nullptr;
  std::optional<RegisteredBuffer> registered;
  gpu::PinnedBuffer* staging = nullptr;  ///< Takes the window of a GPU's room.
  TidSessionId id = 0;
  std::size_t next_offset = 0;
  std::size_t arrived = 0;
};

class RendezvousReceiver {
 public:
  RendezvousReceiver(const Settings& settings, Operations& operations, Outbox& outbox,
                     GpuReceiver& gpu, Counters& counters);

  /// `receive` has matched the RTS, and its status says how much to fetch. `enclosed` is the
  /// data, the Strides or the Export that came with the RTS.
  void start(Peer& peer, Receive& receive, const Rts& rts, Bytes enclosed);
  /// Someone waits for this fetch, so it gets the next free slots.
  void hurry(Fetch& fetch);

  void on_transferred(Transfer& transfer, bool copied);
  void on_data(Peer& peer, const Header& header, Bytes payload);
  void on_spoiled(Peer& peer, const Header& header);
  void on_landed(Peer& peer, TidSessionId id);
  /// Goes on with the fetches whose copies to a GPU have ended; returns whether any had.
  bool poll_landings();
  /// The link by which a window was granted. Null, and counted, if the session is over.
  Link* link_of(TidSessionId id);
  /// Grants anew, by the first link, the windows of one that has been disconnected.
  void leave(Peer& peer, const Path& path);
  /// Fails every fetch from a peer whose link has been disconnected.
  void abandon(Peer& peer);

  [[nodiscard]] bool idle() const { return fetch_count_ == 0; }

  void trim() { fetches_.trim(); }

 private:
  /// Starts one copy of the whole message, if there is a way.
  bool read(Fetch& fetch, const Rts& rts, Bytes enclosed);
  void fall_back_to_windows(Fetch& fetch);
  void await_windows(Fetch& fetch);
  void get_in_line(Peer& peer);
  void grant_windows();
  void grant(Peer& peer);
  void open(TidSession& session, Path& path);
  /// Makes the session's id and key void.
  void revoke(TidSession& session);
  /// Null, and counted, if the session is over.
  TidSession* find(const Peer& peer, TidSessionId id);
  void on_filled(TidSession& session);
  /// Nothing more is granted, and the fetch fails once its open windows have ended.
  void spoil(Fetch& fetch, gpu::Fault fault);
  /// May end the fetch.
  void add_arrived(Fetch& fetch, std::size_t bytes);
  void close(TidSession& session);
  void finish(Fetch& fetch);
  Receive& discard(Fetch& fetch);

  const Settings& settings_;
  Operations& operations_;
  Outbox& outbox_;
  GpuReceiver& gpu_;
  Counters& counters_;
  Pool<Fetch> fetches_;
  std::size_t fetch_count_ = 0;
  Pool<TidSession> session_pool_;
  SlotTable<TidSession, TidSessionId, session_slot_bits> sessions_;
  /// A peer that is computing fills no window, so none may hold all the slots.
  std::size_t slots_per_peer_;
  std::size_t staged_per_peer_;               ///< Nor all the pinned buffers.
  List<Peer, AwaitingSlot> line_;             ///< Peers take turns, a window each.
  List<Peer, AwaitingSlot> awaiting_buffer_;  ///< Those whose turn came with no pinned one free.
};

}  // namespace tagwire::protocol
