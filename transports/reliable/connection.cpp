// A connection's life, and what it does with each packet.
#include "transports/reliable/connection.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tagwire::reliable {
namespace {

using namespace std::chrono_literals;
using Verdict = Inbound::Verdict;

constexpr std::size_t eager_limit = 64 << 10;
constexpr std::size_t overhead = sizeof(PacketHeader) + sizeof(FrameHeader);
/// The answer to a close may be lost after its sender has gone, so we do not wait for long.
constexpr int close_attempts = 12;
constexpr Duration longest_close_wait = 10ms;

}  // namespace

Connection::Connection(Station& station, const Identity& peer, std::uint32_t peer_epoch,
                       std::uint32_t number, std::unique_ptr<Route> route)
    : Link({.max_payload = route->mtu - overhead, .eager_limit = eager_limit}),
      station_(station),
      route_(std::move(route)),
      outbound_(station.packets, station.context.counters),
      inbound_(station.packets),
      peer_(peer),
      peer_epoch_(peer_epoch),
      number_(number) {}

void Connection::open() {
  if (std::exchange(announced_, true) || state_ != State::connecting) return;
  retry_deadline_ = station_.now;
  check_deadlines();
}

bool Connection::on_hello(const PacketHeader& header, const Hello& hello) {
  if (hello.epoch != peer_epoch_ || hello.identity != peer_) return false;
  if (state_ != State::open) peer_number_ = hello.connection;
  if (state_ > State::open) {
    send_control(Type::close);
    return true;
  }
  if (state_ == State::connecting) {
    state_ = State::open;
    retry_deadline_ = Instant::max();
    if (!announced_) note_news();
    owe();
  }
  silence_ = {};
  if (outbound_.plausible(header, {})) {
    const bool newest = newest_serial_ < header.serial;
    if (newest) newest_serial_ = header.serial;
    outbound_.on_packet(header, {}, newest, station_.now);
  }
  if (header.type == Type::request) send_control(Type::reply);
  return true;
}

bool Connection::on_packet(const PacketHeader& header, Bytes body, bool congested, Caller caller) {
  const bool data = header.type == Type::messages || header.type == Type::lent;
  const bool well_formed = data ? is_whole_frames(body) : header.type == Type::ack || body.empty();
  if (!well_formed || !outbound_.plausible(header, body)) return false;
  if (header.type == Type::close) {
    on_close(header);
    return true;
  }
  if (state_ != State::open) {
    // The reply to a request tells us where to send a close, if we gave up before we knew.
    if (state_ > State::open) send_control(peer_number_ == no_number ? Type::request : Type::close);
    return true;
  }
  silence_ = {};
  const bool newest = newest_serial_ < header.serial;
  if (newest) newest_serial_ = header.serial;
  outbound_.on_packet(header, body, newest, station_.now);
  // Marked acknowledgements that were acknowledged would go to and fro for ever.
  congested &= data;
  marks_ += congested ? 1 : 0;
  if (congested) station_.context.counters.add(Count::congestion_marks);
  ack_owed_ |= header.answer_now != 0 || congested;
  owe();
  if (data) on_data(header, body, caller);
  return true;
}

void Connection::on_data(const PacketHeader& header, Bytes frames, Caller caller) {
  Counters& counters = station_.context.counters;
  const Verdict verdict = inbound_.judge(header.sequence);
  if (verdict >= Verdict::duplicate) {
    counters.add(verdict == Verdict::duplicate ? Count::duplicates : Count::packets_stale);
    ack_owed_ = true;
    return;
  }
  if (std::exchange(sending_period_, station_.period) != station_.period) ++station_.senders;
  if (verdict == Verdict::early) counters.add(Count::early_packets);
  const bool deliverable = caller == Caller::owner && announced_ && !inbound_.has_due() &&
                           (verdict == Verdict::next || header.type == Type::lent);
  if (!deliverable && !inbound_.hold(header.sequence, frames)) return;
  // A gap is reported at once, and so is each packet around it, in case that report is lost.
  inbound_.record(header.sequence);
  ack_owed_ |= !inbound_.ranges().empty();
  ack_deadline_ = std::min(ack_deadline_, station_.now + ack_delay);
  if (!deliverable) return inbound_.has_due() ? note_news() : void();
  deliver(frames);
  deliver_due();
}

void Connection::deliver(Bytes frames) {
  while (const std::optional<Frame> frame = take_frame(frames)) {
    if (wanted_) station_.context.sink.deliver(*this, frame->header, frame->payload);
  }
}

void Connection::deliver_due() {
  while (Packet* packet = inbound_.take_due()) {
    deliver(packet->body());
    station_.packets.recycle(*packet);
  }
}

void Connection::note_news() {
  if (!station_.news.holds(*this)) station_.news.push_back(*this);
}

void Connection::report() {
  Sink& sink = station_.context.sink;
  if (!std::exchange(announced_, true)) sink.accept(peer_, *this);
  if (stopped_peer_) {
    ack_owed_ = true;
    owe();
  }
  deliver_due();
  if (const auto failure = std::move(failure_); failure && wanted_) sink.lost(*this, *failure);
}

void Connection::on_close(const PacketHeader& header) {
  if (header.answer_now != 0 && peer_number_ != no_number) send_control(Type::close);
  fail("has dropped the connection");
  state_ = State::closed;
  retry_deadline_ = Instant::max();
}

void Connection::fail(std::string_view reason) {
  if (state_ > State::open) return;
  state_ = State::closed;
  failure_ = std::make_unique<std::string>(fmt::format("{} {}", route_->describe(), reason));
  outbound_.clear();
  note_news();
}

void Connection::disconnect() {
  const Attendant::Turn turn{station_.attendant};
  wanted_ = false;
  outbound_.clear();
  inbound_.clear();
  if (state_ == State::connecting) state_ = State::closed;
  if (state_ != State::open) return;
  state_ = State::closing;
  retries_ = 0;
  retry_deadline_ = station_.now = station_.clock();
  check_deadlines();
  station_.attendant.note_traffic();
}

Instant Connection::deadline() const {
  if (state_ == State::open) return std::min(ack_deadline_, outbound_.deadline());
  return state_ == State::closed ? Instant::max() : retry_deadline_;
}

void Connection::schedule() {
  const Instant due = deadline();
  if (due == Instant::max()) return station_.timed.remove(*this);
  if (!station_.timed.holds(*this)) station_.timed.push_back(*this);
  station_.deadline = std::min(station_.deadline, due);
}

void Connection::check_deadlines() {
  const Instant now = station_.now;
  if (now < deadline()) return schedule();
  if (state_ == State::open) {
    ack_owed_ |= now >= ack_deadline_;
    if (ack_owed_) ack_deadline_ = Instant::max();
    if (now >= outbound_.deadline()) question_owed_ |= outbound_.on_timeout(now);
    owe();
  } else if (state_ == State::closing && retries_ == close_attempts) {
    state_ = State::closed;
  } else {
    const bool closing = state_ == State::closing;
    send_control(closing ? Type::close : Type::request, true);
    const Duration wait = outbound_.round_trip().timeout(retries_);
    retry_deadline_ = now + (closing ? std::min(wait, longest_close_wait) : wait);
    retries_ = std::min(retries_ + 1, close_attempts);
  }
  schedule();
}

void Connection::count_silence(Duration interval) {
  if (state_ > State::open) return;
  if (const std::string fault = route_->fault(); !fault.empty()) return fail(fault);
  const Settings& settings = station_.context.settings;
  const bool open = state_ == State::open;
  const Duration limit = open ? settings.peer_timeout : settings.connect_timeout;
  if (silence_ >= limit) {
    const double seconds = std::chrono::duration<double>{silence_}.count();
    return fail(
        open ? fmt::format("has been silent for {:.1f} s (see TAGWIRE_PEER_TIMEOUT)", seconds)
             : fmt::format("did not answer a request to connect for {:.1f} s; check the "
                           "firewall and TAGWIRE_DEVICES (see TAGWIRE_CONNECT_TIMEOUT)",
                           seconds));
  }
  inbound_.trim();
  // A path that passes only small packets never falls silent.
  if (const Duration stall = outbound_.count_stall(interval); stall > 2 * limit) {
    return fail(
        fmt::format("answers, but a packet has not reached it for {:.1f} s; check the MTU "
                    "of the links on the way",
                    std::chrono::duration<double>{stall}.count()));
  }
  silence_ += interval;
  if (!open || silence_ < limit / 4) return;
  question_owed_ = true;
  owe();
}

}  // namespace tagwire::reliable
