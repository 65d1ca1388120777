// Peers that listen to the engine, so that what they say is plausible unless the script bends it.
#pragma once

#include <algorithm>
#include <vector>

#include "lib/protocol/messages.hpp"
#include "tests/fuzz/script.hpp"
#include "tests/transports/reliable/scripted_wire.hpp"

namespace tagwire::fuzz {

inline constexpr std::uint64_t job_key = 99;
inline constexpr std::uint32_t own_epoch = 7;
inline constexpr std::uint32_t peer_epoch = 8;

struct Message {
  Header header;
  Buffer payload;
};

/// Speaks the messages of lib/protocol.
class MessagePeer {
 public:
  void hear(const Header& header, Bytes payload);
  Message speak(Script& script);

 private:
  /// A token or a session that the engine has named, and how much of its length is dealt with.
  struct Named {
    std::uint64_t name = 0;
    std::uint64_t length = 0;
    std::uint64_t done = 0;
  };

  Message compose(Script& script);
  static Named& pick(std::vector<Named>& all, Script& script);

  std::vector<Named> open_rts_;
  std::vector<Named> open_cts_;
  std::uint64_t fragments_owed_ = 0;
  std::uint64_t active_owed_ = 0;  ///< Bytes of an active message.
};

/// Wraps them in the packets of transports/reliable.
class PacketPeer {
 public:
  explicit PacketPeer(Rank rank) : rank_(rank) {}

  void hear(const Datagram& datagram);
  Buffer speak(Script& script);

 private:
  Buffer ack_body(Script& script, reliable::Sequence ack) const;
  reliable::Sequence pick_sequence(Script& script);

  Rank rank_;
  MessagePeer messages_;
  std::uint32_t connection_ = 0;
  std::uint16_t marks_ = 0;
  reliable::Sequence next_ = reliable::first_sequence;
  std::vector<reliable::Sequence> skipped_;
  reliable::Sequence serial_ = reliable::first_sequence;
  reliable::Sequence heard_ = reliable::first_sequence;  ///< One past the highest sequence.
  reliable::Sequence heard_serial_ = reliable::first_sequence;
  reliable::Sequence acknowledged_ = reliable::first_sequence;
};

/// A link with no transport: messages go straight to and from the Sink.
class DirectLink final : public Link {
 public:
  DirectLink() : Link({.max_payload = 1024, .eager_limit = 4096}) {}

  bool inject(const Header& header, Bytes payload) override {
    require(payload.size() <= limits.max_payload, "a message fits its link");
    if (full || !connected) return false;
    peer.hear(header, payload);
    return true;
  }
  bool send(const Header& header, Cursor& payload, std::size_t offset,
            std::size_t length) override {
    Buffer copy(length);
    payload.read(offset, copy);
    return inject(header, copy);
  }
  bool get(Transfer& transfer) override {
    reads.push_back(&transfer);
    return true;
  }
  void disconnect() override {
    connected = false;
    reads.clear();
  }

  MessagePeer peer;
  std::vector<Transfer*> reads;
  bool full = false;
  bool connected = true;
};

}  // namespace tagwire::fuzz
