// How a Connection opens, follows a wire that moves, times out and ends.
#include <fmt/core.h>

#include <algorithm>

#include "transports/reliable/connection.hpp"

namespace tagwire::reliable {
namespace {

using namespace std::chrono_literals;

/// The answer to a close may be lost after its sender has gone, so we do not wait for long.
constexpr int close_attempts = 12;
constexpr Duration longest_close_wait = 10ms;

}  // namespace

void Connection::open() {
  if (gave_way_) throw Error(Errc::unreachable, *failure_);
  if (!std::exchange(announced_, true) && state_ == State::connecting) start_requests();
}

void Connection::start_requests() {
  retries_ = 0;
  retry_deadline_ = resources_.now;
  check_deadlines();
}

void Connection::on_moved() {
  if (state_ <= State::open) start_requests();
}

bool Connection::on_hello(const PacketHeader& header, const Hello& hello, Bytes address) {
  if (hello.epoch != peer_epoch_ || hello.identity != peer_) return false;
  // It has forgotten this connection, and its next starts from the first sequence number again.
  if (state_ == State::open && hello.connection != peer_number_) {
    if (header.type != Type::request || Sequence{hello.connection} < Sequence{peer_number_}) {
      return false;
    }
    fail("has dropped the connection");
  }
  if (state_ != State::open) peer_number_ = hello.connection;
  if (state_ > State::open) {
    send_control(Type::close);
    return true;
  }
  const bool request = header.type == Type::request;
  if (outbound_.plausible(header, {})) {
    const bool newest = newest_serial_ < header.serial;
    if (newest && request) follow(address);
    if (newest) newest_serial_ = header.serial;
    outbound_.on_packet(header, {}, newest, resources_.now);
  }
  // A request shows only that one direction works, which is too little to forgo the fallback.
  if (request && may_give_way()) {
    send_control(Type::reply);
    if (retry_deadline_ == Instant::max()) start_requests();
    return true;
  }
  if (state_ == State::connecting) become_open();
  silence_ = {};
  if (request) send_control(Type::reply);
  if (!request) retry_deadline_ = Instant::max();
  return true;
}

void Connection::become_open() {
  state_ = State::open;
  retry_deadline_ = Instant::max();
  if (!announced_) note_news();
  owe();
}

// Packets that are already made must still fit, and no later one need be larger.
void Connection::follow(Bytes address) {
  if (digest(address) == address_digest_) return;
  std::unique_ptr<Route> route = resources_.packets.wire().resolve(address);
  if (route->mtu < route_->mtu) throw Error(Errc::unreachable, "its MTU has shrunk");
  route->mtu = route_->mtu;
  route_ = std::move(route);
  address_digest_ = digest(address);
}

void Connection::on_close(const PacketHeader& header) {
  if (header.answer_now != 0 && peer_number_ != no_number) send_control(Type::close);
  fail("has dropped the connection");
  state_ = State::closed;
  retry_deadline_ = Instant::max();
}

void Connection::fail(std::string_view reason) {
  if (state_ > State::open) return;
  gave_way_ = may_give_way();
  state_ = State::closed;
  failure_ = std::make_unique<std::string>(fmt::format("{} {}", route_->describe(), reason));
  outbound_.clear();
  if (gave_way_ && !announced_) return;
  if (gave_way_) resources_.context.counters.add(Count::fallbacks);
  note_news();
}

void Connection::disconnect() {
  const AsyncProgress::Lock lock{resources_.async_progress};
  wanted_ = false;
  outbound_.clear();
  inbound_.clear(resources_.packets);
  if (state_ == State::connecting) state_ = State::closed;
  if (state_ != State::open) return;
  state_ = State::closing;
  retries_ = 0;
  retry_deadline_ = resources_.now = resources_.clock();
  check_deadlines();
  resources_.async_progress.note_traffic();
}

bool Connection::retire() {
  if (state_ != State::closed || resources_.news.holds(*this) || (wanted_ && announced_)) {
    return false;
  }
  inbound_.clear(resources_.packets);
  resources_.owing.remove(*this);
  resources_.timed.remove(*this);
  return true;
}

void Connection::check_deadlines() {
  const Instant now = resources_.now;
  if (now < deadline()) return schedule();
  if (state_ == State::open) {
    ack_owed_ |= now >= ack_deadline_;
    if (ack_owed_) ack_deadline_ = Instant::max();
    if (now >= outbound_.deadline()) question_owed_ |= outbound_.on_timeout(now);
    owe();
  }
  if (state_ == State::closing && retries_ == close_attempts) {
    state_ = State::closed;
  } else if (now >= retry_deadline_) {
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
  const Settings& settings = resources_.context.settings;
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
