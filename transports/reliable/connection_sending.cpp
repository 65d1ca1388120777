// How a connection turns messages into packets, and when it sends them.
#include <algorithm>
#include <cstring>

#include "transports/reliable/connection.hpp"

namespace tagwire::reliable {
namespace {

using namespace std::chrono_literals;
using Turn = Attendant::Turn;

/// Sends that follow each other this closely come faster than a wire takes them one by one.
constexpr Duration streak_gap = 2us;
/// The first few of them go at once all the same, since most streaks are short.
constexpr std::uint8_t unheld_streak = 2;
/// The attendant stops a sender once this much awaits the owner.
constexpr std::size_t most_undelivered_bytes = 2 << 20;

}  // namespace

Packet* Connection::add_frame(Type type, const Header& header, std::size_t size) {
  if (state_ > State::open) return nullptr;
  Packet* packet = outbound_.last_waiting();
  if (packet != nullptr && packet->type == Type::messages && type == Type::messages &&
      packet->datagram.size() + sizeof(FrameHeader) + size <= route_->mtu) {
    station_.context.counters.add(Count::coalesced);
  } else {
    if (outbound_.empty() && !station_.in_batch) station_.now = station_.clock();
    packet = outbound_.queue(type, station_.now);
    if (packet == nullptr) return nullptr;
  }
  packet->append(bytes_of(
      FrameHeader{static_cast<std::uint16_t>(size), header.control, header.first, header.second}));
  return packet;
}

bool Connection::inject(const Header& header, Bytes payload) {
  const Turn turn{station_.attendant};
  Packet* packet = add_frame(Type::messages, header, payload.size());
  if (packet != nullptr) packet->append(payload);
  flush();
  return packet != nullptr;
}

bool Connection::send(const Header& header, Cursor& payload, std::size_t offset,
                      std::size_t length) {
  const Turn turn{station_.attendant};
  Packet* packet = add_frame(Type::messages, header, length);
  if (packet != nullptr) payload.read(offset, packet->extend(length));
  return packet != nullptr;
}

bool Connection::lend(const Header& header, Cursor& payload, std::size_t offset,
                      std::size_t length) {
  const Turn turn{station_.attendant};
  Packet* packet = add_frame(Type::lent, header, length);
  if (packet == nullptr) return false;
  if (payload.contiguous() && station_.packets.limits().gathers) {
    packet->loan = &payload;
    packet->datagram.lender = {payload.data(), payload.size()};
    packet->datagram.body = packet->datagram.lender.subspan(offset, length);
  } else {
    payload.read(offset, packet->extend(length));
  }
  return true;
}

void Connection::recall(const Cursor& payload) {
  const Turn turn{station_.attendant};
  outbound_.recall(payload);
}

void Connection::flush() {
  const Turn turn{station_.attendant};
  if (outbound_.waiting() == 0) return;
  owe();
  if (station_.in_batch) return;
  station_.attendant.note_traffic();
  station_.backoff.reset();
  station_.now = station_.clock();
  streak_ = station_.now - last_flush_ > streak_gap ? 0 : std::min<int>(streak_ + 1, unheld_streak);
  last_flush_ = station_.now;
  const bool full_burst = outbound_.waiting() > std::int32_t(station_.packets.limits().burst);
  if (streak_ == unheld_streak && !full_burst) return station_.attendant.note_held();
  if (!transmit()) station_.attendant.note_held();
  last_flush_ = station_.clock();
}

void Connection::owe() {
  if (!station_.owing.holds(*this)) station_.owing.push_back(*this);
}

bool Connection::transmit() {
  bool room = true;
  std::vector<Packet*>& burst = station_.burst;
  while (room && state_ == State::open) {
    outbound_.choose(burst, station_.packets.limits().burst);
    if (burst.empty()) break;
    const bool question = outbound_.wants_answer(burst);
    for (Packet* packet : burst) write_header(*packet, question && packet == burst.back());
    const std::size_t taken = station_.packets.send(*route_, burst);
    station_.context.counters.add(Count::packets_sent, taken);
    outbound_.on_sent(std::span{burst}.first(taken), station_.now);
    room = taken == burst.size();
    // Unless there are gaps, any header is as good as an `ack` packet that nobody asked for.
    if (taken > 0 && inbound_.ranges().empty()) ack_deadline_ = Instant::max();
  }
  if (state_ == State::open && (ack_owed_ || question_owed_)) {
    if (send_control(Type::ack, question_owed_)) {
      ack_owed_ = question_owed_ = false;
      ack_deadline_ = Instant::max();
    } else {
      room = false;
    }
  }
  if (room) station_.owing.remove(*this);
  schedule();
  return room;
}

std::uint16_t Connection::window_to_offer() const {
  const std::size_t undelivered = inbound_.undelivered();
  if (undelivered * route_->mtu >= most_undelivered_bytes || undelivered >= max_span) return 0;
  if (undelivered > 0 && station_.packets.scarce()) return 0;
  const std::size_t sharers = std::max({station_.senders, station_.senders_before, 1U});
  return static_cast<std::uint16_t>(
      std::clamp<std::size_t>(route_->backlog / sharers, 2, max_span));
}

void Connection::write_header(Packet& packet, bool answer_now) {
  packet.serial = outbound_.next_serial();
  const PacketHeader header{.key = peer_.key,
                            .epoch = peer_epoch_,
                            .connection = peer_number_,
                            .sequence = packet.sequence,
                            .serial = packet.serial,
                            .ack = inbound_.expected(),
                            .length = static_cast<std::uint16_t>(packet.datagram.size()),
                            .window = window_to_offer(),
                            .marks = marks_,
                            .type = packet.type,
                            .answer_now = answer_now};
  stopped_peer_ = header.window == 0;
  std::memcpy(packet.datagram.head.data(), &header, sizeof header);
}

bool Connection::send_control(Type type, bool answer_now) {
  Packet* packet = station_.packets.make(type);
  if (packet == nullptr) return false;
  packet->sequence = {};
  if (type == Type::request || type == Type::reply) {
    packet->append(bytes_of(Hello{station_.context.identity, station_.epoch, number_}));
    if (type == Type::request) {
      packet->append(station_.packets.wire().address());
      packet->sequence = digest(packet->body());
    }
  } else if (type == Type::ack) {
    const std::span<const Range> ranges = inbound_.ranges();
    packet->append(bytes_of(newest_serial_));
    packet->append(std::as_bytes(ranges.first(std::min(ranges.size(), max_ranges))));
    station_.context.counters.add(ranges.empty() ? Count::acks_sent : Count::naks_sent);
  }
  write_header(*packet, answer_now);
  const bool sent = station_.packets.send(*route_, {&packet, 1}) == 1;
  station_.packets.recycle(*packet);
  return sent;
}

}  // namespace tagwire::reliable
