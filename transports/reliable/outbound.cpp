#include "transports/reliable/outbound.hpp"

#include <algorithm>

namespace tagwire::reliable {
namespace {

using Stage = Packet::Stage;

/// A packet overtaken by fewer than this may only have been reordered.
constexpr std::int32_t reordering = 3;
/// One silence is usually a peer that was off its core. This many mean trouble on the path.
constexpr std::int32_t silences_of_a_bad_path = 6;

}  // namespace

bool Outbound::full() const { return waiting_count_ >= packets_.most_waiting(); }

Packet* Outbound::queue(Type type, Instant now) {
  if (full()) return nullptr;
  Packet* packet = packets_.make(type);
  if (packet == nullptr) return nullptr;
  if (empty()) timer_start_ = now;
  packet->sequence = std::exchange(next_, next_ + 1);
  unacknowledged_.push_back(*packet);
  waiting_.push_back(*packet);
  ++waiting_count_;
  return packet;
}

bool Outbound::extend_run() {
  if (full()) return false;
  ++waiting_.back()->count;
  next_ = next_ + 1;
  ++waiting_count_;
  return true;
}

void Outbound::split(Packet& run, std::int32_t count) {
  if (count <= 0 || count >= run.count) return;
  Packet& rest = packets_.split(run, count);
  unacknowledged_.insert_after(&run, rest);
  (run.stage == Stage::waiting ? waiting_ : in_flight_).insert_after(&run, rest);
}

void Outbound::retire(Packet& packet) {
  if (&packet == unacknowledged_.front()) stall_ = {};
  waiting_count_ -= packet.stage == Stage::waiting ? packet.count : 0;
  in_flight_count_ -= packet.stage == Stage::in_flight ? packet.count : 0;
  packets_.recycle(packet);
}

void Outbound::recall(const Cursor& loan) {
  unacknowledged_.for_each([&](Packet& packet) {
    if (packet.loan == &loan) retire(packet);
  });
  // What has arrived has been read, but a repeat of it may not have been.
  packets_.await_device(last_lent_repeat_);
  if (loan.contiguous()) packets_.wire().forget({loan.data(), loan.size()});
}

void Outbound::clear() {
  unacknowledged_.for_each([&](Packet& packet) { retire(packet); });
  packets_.await_device(last_lent_);
  if (last_lent_ != 0) packets_.wire().forget({});
}

// A repeat gets a new header, which must not be written under a device that still reads the old.
Packet* Outbound::fit_to_resend(Packet& packet) {
  if (!packets_.in_device(packet)) return &packet;
  Packet* copy = packets_.make(packet.type);
  if (copy == nullptr) return nullptr;
  copy->append(packet.body());
  copy->datagram.body = packet.datagram.body;
  copy->datagram.lender = packet.datagram.lender;
  copy->loan = packet.loan;
  copy->sequence = packet.sequence;
  copy->stage = packet.stage;
  lost_.insert_after(&packet, *copy);
  unacknowledged_.insert_after(&packet, *copy);
  packets_.recycle(packet);
  return copy;
}

std::int32_t Outbound::choose(std::vector<Packet*>& burst, std::size_t most) {
  burst.clear();
  const auto room = std::min(std::max(window() - in_flight_count_, probe_due_ ? 1 : 0),
                             static_cast<std::int32_t>(most));
  std::int32_t count = 0;
  for (Packet* it = lost_.front(); it != nullptr && count < room; it = lost_.after(*it), ++count) {
    if ((it = fit_to_resend(*it)) == nullptr) return count;
    burst.push_back(it);
  }
  for (Packet* it = waiting_.front(); it != nullptr; it = waiting_.after(*it)) {
    const std::int32_t allowed = std::min(room - count, max_span - (it->sequence - acknowledged_));
    if (allowed <= 0) break;
    split(*it, allowed);
    burst.push_back(it);
    count += it->count;
  }
  return count;
}

void Outbound::on_sent(std::span<Packet* const> burst, std::int32_t count, Instant now) {
  if (count == 0) return;
  if (in_flight_count_ == 0 || probe_due_) timer_start_ = now;
  in_flight_count_ += count;
  if (std::exchange(probe_due_, false)) {
    probe_serial_ = burst.front()->serial + (count - 1);
    probe_sent_ = now;
  }
  for (Packet* packet : burst) {
    split(*packet, count);
    packet->repeated = packet->stage == Stage::lost;
    if (packet->repeated) {
      packets_.counters().add(Count::retransmissions);
    } else {
      waiting_count_ -= packet->count;
      unsent_ = packet->sequence + packet->count;
    }
    if (packet->loan != nullptr) last_lent_ = packet->ticket;
    if (packet->loan != nullptr && packet->repeated) last_lent_repeat_ = packet->ticket;
    packet->stage = Stage::in_flight;
    packet->sent = now;
    List<Packet>::remove(*packet);
    in_flight_.push_back(*packet);
    count -= packet->count;
    if (count == 0) break;
  }
}

bool Outbound::plausible(const PacketHeader& header, Bytes body) const {
  if (!was_sent(header.ack)) return false;
  if (header.type != Type::ack) return true;
  const auto echo = take<Sequence>(body);
  if (!echo || !(*echo < serial_) || body.size() > max_ranges * sizeof(Range)) return false;
  Sequence previous = header.ack;
  while (const auto range = take<Range>(body)) {
    if (range->begin <= previous || range->end <= range->begin || !was_sent(range->end))
      return false;
    previous = range->end;
  }
  return body.empty();
}

void Outbound::on_packet(const PacketHeader& header, Bytes body, bool newest, Instant now) {
  if (newest) {
    peer_window_ = header.window;
    const bool marked = std::exchange(marks_, std::uint16_t{header.marks}) != header.marks;
    const Sequence oldest = in_flight_.empty() ? serial_ : in_flight_.front()->serial;
    if (marked && congestion_.cut(oldest, serial_)) packets_.counters().add(Count::window_cuts);
  }
  const bool held_back = 2 * in_flight_count_ >= congestion_.size();
  std::int32_t retired = 0;
  Instant last_sent{};
  Packet* it = unacknowledged_.front();
  const auto retire_range = [&](Sequence begin, Sequence end) {
    while (it != nullptr && it->sequence < end && it->stage != Stage::waiting) {
      split(*it, (it->sequence < begin ? begin : end) - it->sequence);
      Packet& packet = *std::exchange(it, unacknowledged_.after(*it));
      if (packet.sequence < begin) continue;
      // Which transmission does this answer? After a timeout only the echo can tell.
      if (!packet.repeated && packet.stage == Stage::in_flight && packet.sent >= last_timeout_)
        last_sent = packet.sent;
      retired += packet.count;
      retire(packet);
    }
  };
  if (acknowledged_ < header.ack) {
    const Sequence before = std::exchange(acknowledged_, Sequence{header.ack});
    retire_range(before, acknowledged_);
  }
  if (header.type == Type::ack) {
    const Sequence echo = *take<Sequence>(body);
    const bool complete = body.size() < max_ranges * sizeof(Range);
    Sequence described = header.ack;
    while (const auto range = take<Range>(body)) retire_range(range->begin, described = range->end);
    if (probe_sent_ != Instant{} && probe_serial_ <= echo) {
      if (probe_serial_ == echo) round_trip_.sample(now - probe_sent_);
      probe_sent_ = {};
    }
    find_losses(echo, complete ? unsent_ : described, now);
  }
  if (retired == 0) return;
  if (last_sent != Instant{}) round_trip_.sample(now - last_sent);
  if (held_back) congestion_.grow(retired);
  silences_ = 0;
  timer_start_ = now;
}

void Outbound::find_losses(Sequence echo, Sequence known_before, Instant now) {
  const Instant overdue = now - round_trip_.smoothed() * 5 / 4;
  for (Packet* it = in_flight_.front(); it != nullptr && it->serial < echo;) {
    split(*it, 1);
    Packet& packet = *std::exchange(it, in_flight_.after(*it));
    if (packet.sequence >= known_before) continue;
    if (echo - packet.serial < reordering && packet.sent > overdue) break;
    if (congestion_.cut(packet.serial, serial_)) packets_.counters().add(Count::window_cuts);
    declare_lost(packet);
  }
}

void Outbound::declare_lost(Packet& packet) {
  --in_flight_count_;
  packet.stage = Stage::lost;
  List<Packet>::remove(packet);
  lost_.push_back(packet);
}

Instant Outbound::deadline() const {
  return empty() ? Instant::max() : timer_start_ + round_trip_.timeout(silences_);
}

Duration Outbound::count_stall(Duration interval) {
  const bool stalled =
      !empty() && unacknowledged_.front()->stage != Stage::waiting && peer_window_ > 0;
  return stall_ = stalled ? stall_ + interval : Duration{};
}

// One packet goes again, and the answer to it tells what else is lost.
bool Outbound::on_timeout(Instant now) {
  timer_start_ = last_timeout_ = now;
  silences_ = static_cast<std::uint8_t>(std::min(silences_ + 1, 64));
  if (in_flight_.empty()) return true;
  packets_.counters().add(Count::timeouts);
  if (silences_ == silences_of_a_bad_path) congestion_.restart();
  if (lost_.empty()) {
    split(*in_flight_.front(), 1);
    declare_lost(*in_flight_.front());
  }
  probe_due_ = true;
  return false;
}

}  // namespace tagwire::reliable
