// Packet buffers, and their passage through the wire.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "lib/base/clock.hpp"
#include "lib/base/list.hpp"
#include "lib/base/pages.hpp"
#include "lib/transport/wire.hpp"
#include "transports/reliable/format.hpp"

namespace tagwire::reliable {

struct InSequence;

/// The plain hook is for the list of its stage: free, waiting, in flight, lost or cooling.
///
/// On a wire that copies, a `lent` one may stand for a run of packets, and then describes the
/// first. Each of the others has the next sequence number and serial, and a body of the same size
/// that follows in the lender. The last word of its frame's header grows by that size.
struct Packet : Hook<>, Hook<InSequence> {
  static constexpr std::size_t lent_head = sizeof(PacketHeader) + sizeof(FrameHeader);

  /// Grows the head, and returns the new part.
  MutableBytes extend(std::size_t size) {
    datagram.head = {datagram.head.data(), datagram.head.size() + size};
    return datagram.head.last(size);
  }
  void append(Bytes bytes) { copy_bytes(extend(bytes.size()).data(), bytes.data(), bytes.size()); }
  [[nodiscard]] Bytes body() const { return Bytes{datagram.head}.subspan(sizeof(PacketHeader)); }
  [[nodiscard]] PacketHeader& header() const {
    return *reinterpret_cast<PacketHeader*>(datagram.head.data());
  }
  /// The first frame.
  [[nodiscard]] FrameHeader& frame() const {
    return *reinterpret_cast<FrameHeader*>(datagram.head.data() + sizeof(PacketHeader));
  }
  /// Whether a lent frame with this header and body would be the next of this run.
  [[nodiscard]] bool leads_to(const Header& next, Bytes next_body) const {
    const std::size_t length = count * datagram.body.size();
    return next_body.size() == datagram.body.size() &&
           next_body.data() == datagram.body.data() + length && next.control == frame().control &&
           next.first == frame().first && next.second == frame().second + length;
  }

  /// An `unused` one has been free since the last Packets::trim().
  enum class Stage : std::uint8_t { waiting, in_flight, lost, unused };

  Datagram datagram;
  const Cursor* loan = nullptr;  ///< Whose bytes a `lent` packet carries.
  Instant sent{};
  std::uint64_t ticket = 0;  ///< How many datagrams the wire had taken, with this one.
  Sequence sequence{};
  Sequence serial{};
  std::int32_t count = 1;  ///< Of the packets in its run.
  Type type{};
  Stage stage{};
  bool repeated = false;
};

/// Owns the wire, so that the wire goes before the memory that it knows.
class Packets {
 public:
  Packets(std::unique_ptr<Wire> wire, Counters& counters);

  [[nodiscard]] Wire& wire() const { return *wire_; }
  [[nodiscard]] Counters& counters() const { return counters_; }
  [[nodiscard]] const Wire::Limits& limits() const { return limits_; }

  /// A packet with room for its header, and nothing else yet. Null if memory is refused.
  Packet* make(Type type) {
    if (free_.empty() && !replenish()) return nullptr;
    Packet& packet = *free_.pop_front();
    packet.datagram.head = {packet.datagram.head.data(), sizeof(PacketHeader)};
    packet.datagram.body = packet.datagram.lender = {};
    packet.loan = nullptr;
    packet.count = 1;
    packet.type = type;
    packet.stage = Packet::Stage::waiting;
    packet.repeated = false;
    ++in_use_;
    return &packet;
  }
  /// Leaves `count` packets in a run, and returns the others, which are in no list yet.
  Packet& split(Packet& run, std::int32_t count);
  /// The buffer is used again only once the device has finished with it.
  void recycle(Packet& packet);
  /// Frees the slabs that nobody has used since the last call, but for the first few.
  void trim();
  /// Whether so many are in use that nobody should queue more than a few.
  [[nodiscard]] bool scarce() const { return in_use_ > plenty_; }
  /// How many may wait to be sent to one peer.
  [[nodiscard]] std::int32_t most_waiting() const { return scarce() ? few_waiting : many_waiting_; }

  /// Whether the device may still read the packet, which then must not change.
  [[nodiscard]] bool in_device(const Packet& packet);
  /// Spins until the device has read the packet with this ticket, or seems to have stopped.
  void await_device(std::uint64_t ticket);
  /// Takes no more packets than a burst has, those of runs included. Returns how many the wire
  /// took.
  std::size_t send(Route& route, std::span<Packet* const> burst);
  /// For a packet that is no run. Returns whether the wire took it.
  bool send(Route& route, Packet& packet) {
    if (wire_->send(route, {&packet.datagram, 1}) == 0) return false;
    if (!limits_.copies) packet.ticket = ++taken_;
    return true;
  }

 private:
  static constexpr std::int32_t few_waiting = 4;

  struct Slab {
    std::vector<Packet> packets;
    Pages memory;
  };

  [[nodiscard]] std::size_t stride() const;
  bool grow();
  /// Finds a packet for the empty free list.
  [[gnu::noinline]] bool replenish();
  void add_to_burst(const Packet& run);

  Counters& counters_;
  Wire::Limits limits_;
  std::size_t plenty_;
  std::int32_t many_waiting_;
  std::size_t in_use_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t finished_ = 0;
  List<Packet> free_;
  List<Packet> cooling_;
  std::vector<Slab> slabs_;
  std::vector<Datagram> burst_;
  std::vector<std::array<std::byte, Packet::lent_head>> run_heads_;  ///< By place in the burst.
  std::unique_ptr<Wire> wire_;
};

}  // namespace tagwire::reliable
