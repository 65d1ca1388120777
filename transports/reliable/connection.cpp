#include "transports/reliable/connection.hpp"

#include <algorithm>
#include <new>

namespace tagwire::reliable {
namespace {

using namespace std::chrono_literals;
using Lock = AsyncProgress::Lock;
using Verdict = Inbound::Verdict;

constexpr std::size_t eager_limit = 64 << 10;
constexpr std::size_t overhead = sizeof(PacketHeader) + sizeof(FrameHeader);
/// Sends that follow each other this closely come faster than a wire takes them one by one.
constexpr Duration streak_gap = 2us;
/// The first few of them go at once all the same, since most streaks are short.
constexpr std::uint8_t unheld_streak = 2;
/// The progress thread stops a sender once this much awaits the owner.
constexpr std::size_t most_undelivered_bytes = 2 << 20;

void start_frame(Packet& packet, const Header& header, std::size_t size) {
  new (packet.extend(sizeof(FrameHeader)).data())
      FrameHeader{static_cast<std::uint16_t>(size), header.control, header.first, header.second};
}

}  // namespace

Connection::Connection(Resources& resources, std::unique_ptr<Route> route)
    : Link({.max_payload = route->mtu - overhead, .eager_limit = eager_limit}),
      resources_(resources),
      route_(std::move(route)),
      outbound_(resources.packets) {}

Connection::Connection(Resources& resources, const Identity& peer, std::uint32_t peer_epoch,
                       std::uint32_t number, Bytes address)
    : Connection(resources, resources.packets.wire().resolve(address)) {
  peer_ = peer;
  peer_epoch_ = peer_epoch;
  number_ = number;
  address_digest_ = digest(address);
}

Packet* Connection::add_frame(Type type, const Header& header, std::size_t size) {
  if (state_ > State::open || may_give_way()) return nullptr;
  Packet* packet = outbound_.last_waiting();
  if (packet != nullptr && packet->type == Type::messages && type == Type::messages &&
      packet->datagram.size() + sizeof(FrameHeader) + size <= route_->mtu) {
    resources_.context.counters.add(Count::coalesced);
  } else {
    if (outbound_.empty() && !resources_.in_batch) resources_.now = resources_.clock();
    packet = outbound_.queue(type, resources_.now);
    if (packet == nullptr) return nullptr;
  }
  start_frame(*packet, header, size);
  return packet;
}

// What add_frame(), flush() and transmit() come to for a message that has the way to itself.
inline bool Connection::send_at_once(const Header& header, Bytes payload) {
  if (state_ != State::open || resources_.in_batch || !outbound_.clear_to_send()) return false;
  resources_.now = resources_.clock();
  const std::uint8_t streak = next_streak();
  if (streak == unheld_streak) return false;
  Packet* packet = resources_.packets.make(Type::messages);
  if (packet == nullptr) return false;
  start_frame(*packet, header, payload.size());
  packet->append(payload);
  packet->sequence = outbound_.next_sequence();
  write_header(*packet, offer_window(), outbound_.wants_answer(*packet, 1));
  if (!resources_.packets.send(*route_, *packet)) {
    resources_.packets.recycle(*packet);
    return false;
  }
  resources_.context.counters.add(Count::packets_sent);
  const bool starts_timer = outbound_.empty();
  outbound_.on_sent_at_once(*packet, resources_.now);
  if (inbound_.ranges().empty()) ack_deadline_ = Instant::max();
  resources_.note_traffic();
  if (starts_timer) schedule();
  streak_ = streak;
  last_flush_ = resources_.clock();
  return true;
}

std::uint8_t Connection::next_streak() const {
  return resources_.now - last_flush_ > streak_gap ? 0 : std::min<int>(streak_ + 1, unheld_streak);
}

[[gnu::flatten]] bool Connection::inject(const Header& header, Bytes payload) {
  const Lock lock{resources_.async_progress};
  return send_at_once(header, payload) || send_in_turn(header, payload);
}

bool Connection::send_in_turn(const Header& header, Bytes payload) {
  Packet* packet = add_frame(Type::messages, header, payload.size());
  if (packet != nullptr) packet->append(payload);
  flush();
  return packet != nullptr;
}

bool Connection::send(const Header& header, Cursor& payload, std::size_t offset,
                      std::size_t length) {
  const Lock lock{resources_.async_progress};
  Packet* packet = add_frame(Type::messages, header, length);
  if (packet != nullptr) payload.read(offset, packet->extend(length));
  return packet != nullptr;
}

bool Connection::lend(const Header& header, Cursor& payload, std::size_t offset,
                      std::size_t length) {
  const Lock lock{resources_.async_progress};
  if (Packet* run = outbound_.last_waiting();
      run != nullptr && run->loan == &payload && resources_.packets.limits().copies &&
      run->leads_to(header, {payload.data() + offset, length})) {
    return outbound_.extend_run();
  }
  Packet* packet = add_frame(Type::lent, header, length);
  if (packet == nullptr) return false;
  if (payload.contiguous() && resources_.packets.limits().gathers) {
    packet->loan = &payload;
    packet->datagram.lender = {payload.data(), payload.size()};
    packet->datagram.body = packet->datagram.lender.subspan(offset, length);
  } else {
    payload.read(offset, packet->extend(length));
  }
  return true;
}

void Connection::recall(const Cursor& payload) {
  const Lock lock{resources_.async_progress};
  outbound_.recall(payload);
}

void Connection::flush() {
  const Lock lock{resources_.async_progress};
  if (outbound_.waiting() == 0) return;
  owe();
  if (resources_.in_batch) return;
  resources_.note_traffic();
  resources_.now = resources_.clock();
  streak_ = next_streak();
  last_flush_ = resources_.now;
  const bool full_burst = outbound_.waiting() > std::int32_t(resources_.packets.limits().burst);
  if (streak_ == unheld_streak && !full_burst) return resources_.async_progress.note_held();
  if (!transmit()) resources_.async_progress.note_held();
  last_flush_ = resources_.clock();
}

void Connection::owe() {
  if (!resources_.owing.holds(*this)) resources_.owing.push_back(*this);
}

bool Connection::transmit() {
  bool room = true;
  std::vector<Packet*>& burst = resources_.burst;
  while (room && state_ == State::open && outbound_.has_unsent()) {
    const std::int32_t chosen = outbound_.choose(burst, resources_.packets.limits().burst);
    if (chosen == 0) break;
    write_headers(burst, outbound_.wants_answer(*burst.front(), chosen));
    const auto taken = static_cast<std::int32_t>(resources_.packets.send(*route_, burst));
    resources_.context.counters.add(Count::packets_sent, taken);
    outbound_.on_sent(burst, taken, resources_.now);
    room = taken == chosen;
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
  if (room) resources_.owing.remove(*this);
  schedule();
  return room;
}

std::uint16_t Connection::offer_window() {
  const std::size_t undelivered = inbound_.undelivered();
  stopped_peer_ = undelivered > 0 && (undelivered * route_->mtu >= most_undelivered_bytes ||
                                      undelivered >= max_span || resources_.packets.scarce());
  if (stopped_peer_) return 0;
  const std::size_t sharers = std::max({resources_.senders, resources_.senders_before, 1U});
  return static_cast<std::uint16_t>(
      std::clamp<std::size_t>(route_->backlog / sharers, 2, max_span));
}

void Connection::write_headers(std::span<Packet* const> burst, bool answer_now) {
  const std::uint16_t window = offer_window();
  for (Packet* packet : burst) write_header(*packet, window, answer_now && packet == burst.back());
}

inline void Connection::write_header(Packet& packet, std::uint16_t window, bool answer_now) {
  packet.serial = outbound_.next_serials(packet.count);
  // In place, since a copy would read the fields back before their stores have finished.
  new (packet.datagram.head.data())
      PacketHeader{.key = peer_.key,
                   .epoch = peer_epoch_,
                   .connection = peer_number_,
                   .sequence = packet.sequence,
                   .serial = packet.serial,
                   .ack = inbound_.expected(),
                   .length = static_cast<std::uint16_t>(packet.datagram.size()),
                   .window = window,
                   .marks = marks_,
                   .type = packet.type,
                   .answer_now = answer_now};
}

bool Connection::send_control(Type type, bool answer_now) {
  Packet* packet = resources_.packets.make(type);
  if (packet == nullptr) return false;
  packet->sequence = {};
  if (type == Type::request || type == Type::reply) {
    packet->append(bytes_of(Hello{resources_.context.identity, resources_.epoch, number_}));
    if (type == Type::request) {
      packet->append(resources_.packets.wire().address());
      packet->sequence = digest(packet->body());
    }
  } else if (type == Type::ack) {
    const std::span<const Range> ranges = inbound_.ranges();
    packet->append(bytes_of(newest_serial_));
    packet->append(std::as_bytes(ranges.first(std::min(ranges.size(), max_ranges))));
    resources_.context.counters.add(ranges.empty() ? Count::acks_sent : Count::naks_sent);
  }
  write_header(*packet, offer_window(), answer_now);
  const bool sent = resources_.packets.send(*route_, *packet);
  resources_.packets.recycle(*packet);
  return sent;
}

// What on_any() and on_data() come to for the next packet of an untroubled connection.
[[gnu::flatten]] bool Connection::on_predicted(const PacketHeader& header, Bytes frames) {
  if (!is_whole_frames(frames) || !outbound_.was_sent(header.ack)) return false;
  silence_ = {};
  newest_serial_ = header.serial;
  if (outbound_.is_news(header)) outbound_.on_packet(header, frames, true, resources_.now);
  ack_owed_ |= header.answer_now != 0;
  owe();
  count_as_sender();
  inbound_.advance();
  ack_deadline_ = std::min(ack_deadline_, resources_.now + ack_delay);
  deliver(frames);
  return true;
}

void Connection::count_as_sender() {
  if (std::exchange(sending_period_, resources_.period) != resources_.period) ++resources_.senders;
}

bool Connection::on_any(const PacketHeader& header, Bytes body, bool congested, Caller caller) {
  const bool data = header.type == Type::messages || header.type == Type::lent;
  const bool well_formed = data ? is_whole_frames(body) : header.type == Type::ack || body.empty();
  if (!well_formed || !outbound_.plausible(header, body)) return false;
  if (header.type == Type::close) {
    on_close(header);
    return true;
  }
  // The peer names our number, so it has heard us.
  if (may_give_way() && peer_number_ != no_number) become_open();
  if (state_ != State::open) {
    // The reply to a request tells us where to send a close, if we gave up before we knew.
    if (state_ > State::open) send_control(peer_number_ == no_number ? Type::request : Type::close);
    return true;
  }
  silence_ = {};
  const bool newest = newest_serial_ < header.serial;
  if (newest) newest_serial_ = header.serial;
  outbound_.on_packet(header, body, newest, resources_.now);
  // Marked acknowledgements that were acknowledged would go to and fro for ever.
  congested &= data;
  marks_ += congested ? 1 : 0;
  if (congested) resources_.context.counters.add(Count::congestion_marks);
  ack_owed_ |= header.answer_now != 0 || congested;
  owe();
  if (data) on_data(header, body, caller);
  return true;
}

void Connection::on_data(const PacketHeader& header, Bytes frames, Caller caller) {
  Counters& counters = resources_.context.counters;
  const Verdict verdict = inbound_.judge(header.sequence);
  if (verdict >= Verdict::duplicate) {
    counters.add(verdict == Verdict::duplicate ? Count::duplicates : Count::packets_stale);
    ack_owed_ = true;
    return;
  }
  count_as_sender();
  if (verdict == Verdict::early) counters.add(Count::early_packets);
  const bool deliverable = caller == Caller::owner && announced_ && !inbound_.has_due() &&
                           (verdict == Verdict::next || header.type == Type::lent);
  if (!deliverable && !inbound_.hold(resources_.packets, header.sequence, frames)) return;
  // A gap is reported at once, and so is each packet around it, in case that report is lost.
  inbound_.record(header.sequence);
  ack_owed_ |= !inbound_.ranges().empty();
  ack_deadline_ = std::min(ack_deadline_, resources_.now + ack_delay);
  if (!deliverable) return inbound_.has_due() ? note_news() : void();
  deliver(frames);
  deliver_due();
}

void Connection::deliver(Bytes frames) {
  while (!frames.empty() && wanted_) {
    const Frame frame = take_frame(frames);
    resources_.context.sink.deliver(*this, frame.header, frame.payload);
  }
}

void Connection::deliver_due() {
  while (Packet* packet = inbound_.take_due()) {
    deliver(packet->body());
    resources_.packets.recycle(*packet);
  }
}

void Connection::note_news() {
  if (!resources_.news.holds(*this)) resources_.news.push_back(*this);
}

void Connection::report() {
  Sink& sink = resources_.context.sink;
  if (!std::exchange(announced_, true)) sink.accept(peer_, *this);
  if (stopped_peer_) {
    ack_owed_ = true;
    owe();
  }
  deliver_due();
  if (!failure_) return;
  if (gave_way_) return wanted_ ? sink.declined(*this, *failure_) : void();
  if (const auto failure = std::move(failure_); wanted_) sink.lost(*this, *failure);
}

Instant Connection::deadline() const {
  if (state_ == State::open)
    return std::min({ack_deadline_, retry_deadline_, outbound_.deadline()});
  return state_ == State::closed ? Instant::max() : retry_deadline_;
}

void Connection::schedule() {
  const Instant due = deadline();
  if (due == Instant::max()) return resources_.timed.remove(*this);
  if (!resources_.timed.holds(*this)) resources_.timed.push_back(*this);
  resources_.deadline = std::min(resources_.deadline, due);
}

}  // namespace tagwire::reliable
