// The sending half of a connection: which packet goes next, and which are lost.
//
// Every transmission has a serial, and an `ack` packet names the highest that has arrived. What was
// sent clearly before that one and is not acknowledged is lost, whether or not it was a repeat.
#pragma once

#include <cstdint>
#include <vector>

#include "transports/reliable/packets.hpp"
#include "transports/reliable/path.hpp"

namespace tagwire::reliable {

class Outbound {
 public:
  explicit Outbound(Packets& packets) : packets_(packets) {}

  /// The last packet queued, if it is not yet sent.
  [[nodiscard]] Packet* last_waiting() const { return waiting_.back(); }
  /// Queues an empty packet. Null if enough are queued.
  Packet* queue(Type type, Instant now);
  /// Adds a packet to the run of last_waiting(). False if enough are queued.
  [[nodiscard]] bool extend_run();
  /// Drops the packets that carry `loan`, all of which the peer has.
  void recall(const Cursor& loan);
  void clear();

  [[nodiscard]] bool empty() const { return unacknowledged_.empty(); }
  [[nodiscard]] std::int32_t waiting() const { return waiting_count_; }
  /// Whether choose() may find anything.
  [[nodiscard]] bool has_unsent() const { return waiting_count_ != 0 || !lost_.empty(); }
  [[nodiscard]] const RoundTrip& round_trip() const { return round_trip_; }

  /// Up to `most` packets that the windows allow, lost ones first. Returns their number, those of
  /// runs included.
  std::int32_t choose(std::vector<Packet*>& burst, std::size_t most);
  /// Whether a burst should ask for an acknowledgement at once.
  [[nodiscard]] bool wants_answer(const Packet& first, std::int32_t count) {
    since_question_ += count;
    const bool wants = first.stage == Packet::Stage::lost || since_question_ >= window() / 3 ||
                       in_flight_count_ + count >= window();
    if (wants) since_question_ = 0;
    return wants;
  }
  Sequence next_serials(std::int32_t count) { return std::exchange(serial_, serial_ + count); }
  /// The wire has taken the first `count` packets of `burst`.
  void on_sent(std::span<Packet* const> burst, std::int32_t count, Instant now);

  /// Whether a new packet would be the next to go, and may go now.
  [[nodiscard]] bool clear_to_send() const {
    return waiting_count_ == 0 && lost_.empty() && !probe_due_ && in_flight_count_ < window() &&
           next_ - acknowledged_ < max_span;
  }
  /// Of the next packet.
  [[nodiscard]] Sequence next_sequence() const { return next_; }
  /// The wire has taken a packet with that number, which was never queued.
  void on_sent_at_once(Packet& packet, Instant now) {
    if (in_flight_count_++ == 0) timer_start_ = now;
    unsent_ = next_ = next_ + 1;
    packet.stage = Packet::Stage::in_flight;
    packet.sent = now;
    unacknowledged_.push_back(packet);
    in_flight_.push_back(packet);
  }

  [[nodiscard]] bool was_sent(Sequence end) const { return unsent_ - end >= 0; }
  /// False if on_packet() would learn nothing from the header of a data packet.
  [[nodiscard]] bool is_news(const PacketHeader& header) const {
    return acknowledged_ != header.ack || header.window != peer_window_ || header.marks != marks_;
  }
  /// Whether a peer could have sent this header and, if it is an `ack`, this body.
  [[nodiscard]] bool plausible(const PacketHeader& header, Bytes body) const;
  /// `newest` says that the peer has sent no later packet that we know of.
  [[gnu::noinline]] void on_packet(const PacketHeader& header, Bytes body, bool newest,
                                   Instant now);

  /// When on_timeout() is due, or never.
  [[nodiscard]] Instant deadline() const;
  /// Returns whether the peer has to be asked for an acknowledgement, no packet being fit for it.
  [[nodiscard]] bool on_timeout(Instant now);
  /// Another `interval` has passed. Returns for how long the oldest packet has failed to arrive
  /// though the peer had room for it.
  Duration count_stall(Duration interval);

 private:
  [[nodiscard]] std::int32_t window() const { return std::min(congestion_.size(), peer_window_); }
  [[nodiscard]] bool full() const;
  /// If `run` has more than `count` packets, and `count` is positive, the others become a run of
  /// their own that follows it in its lists.
  void split(Packet& run, std::int32_t count);
  void retire(Packet& packet);
  void declare_lost(Packet& packet);
  void find_losses(Sequence echo, Sequence known_before, Instant now);
  Packet* fit_to_resend(Packet& packet);

  Packets& packets_;
  List<Packet, InSequence> unacknowledged_;  ///< Each is also in one of the next three.
  List<Packet> waiting_;
  List<Packet> in_flight_;  ///< In order of transmission.
  List<Packet> lost_;       ///< None is a run.
  RoundTrip round_trip_;
  CongestionWindow congestion_;
  Instant timer_start_{};
  Duration stall_{};
  Instant last_timeout_{};
  std::uint64_t last_lent_ = 0;         ///< The ticket of the last packet with a body,
  std::uint64_t last_lent_repeat_ = 0;  ///< and of the last such that was a repeat.
  /// Of the packet that a timeout has sent, whose echo measures the round trip. Zero if none.
  Instant probe_sent_{};
  Sequence probe_serial_{};
  Sequence next_ = first_sequence;
  Sequence unsent_ = first_sequence;
  Sequence acknowledged_ = first_sequence;
  Sequence serial_ = first_sequence;
  std::int32_t waiting_count_ = 0;
  std::int32_t in_flight_count_ = 0;
  std::int32_t peer_window_ = 0;
  std::int32_t since_question_ = 0;
  std::uint16_t marks_ = 0;
  std::uint8_t silences_ = 0;
  bool probe_due_ = false;  ///< One packet may go whatever the windows say.
};

}  // namespace tagwire::reliable
