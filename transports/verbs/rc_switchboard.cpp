#include "transports/verbs/rc_switchboard.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tagwire::verbs::rc {
namespace {

using namespace std::chrono_literals;
using Turn = Attendant::Turn;

constexpr Duration shortest_wait = 4ms;
constexpr Duration longest_wait = 200ms;
/// The answer to a close may be lost after its sender has gone, so we do not wait for long.
constexpr Duration longest_linger = 100ms;

}  // namespace

void Connection::disconnect() { switchboard.disconnect(*this); }
void Connection::fail(std::string_view why) { switchboard.fail(*this, why); }

Switchboard::Switchboard(Station& station) : station_(station), greeter_(station) {}

void Switchboard::leave() {
  leaving_ = true;
  for (const auto& [peer, connection] : connections_) disconnect(*connection);
}

Connection& Switchboard::connect(const Identity& peer, const Door& door) {
  if (const auto refusal = refusals_.find(peer); refusal != refusals_.end()) {
    throw Error(Errc::unreachable, refusal->second);
  }
  if (const auto found = connections_.find(peer); found != connections_.end()) {
    if (found->second->stage >= Stage::open) note_news(*found->second);
    return *found->second;
  }
  Connection& connection = add(peer, door);
  enter(connection, Stage::requesting);
  return connection;
}

Connection& Switchboard::add(const Identity& peer, const Door& door) {
  try {
    const std::size_t most = station_.context.settings.rc_peers;
    if (queue_pairs_ >= most) {
      throw Error(Errc::unreachable, fmt::format("TAGWIRE_RC_PEERS allows only {} peers", most));
    }
    station_.device.handle_for(door.port);
    auto connection = std::make_unique<Connection>(station_, *this, peer, door);
    ++queue_pairs_;
    return *(connections_[peer] = std::move(connection));
  } catch (const Error& error) {
    refusals_[peer] = error.what();
    throw;
  }
}

Connection* Switchboard::on_first_completion(std::uint32_t number, bool is_message) {
  for (const auto& [peer, connection] : connections_) {
    if (connection->stage == Stage::declined || connection->terms().number != number) continue;
    connection->was_open |= is_message;
    if (is_message && connection->stage == Stage::replying) enter(*connection, Stage::open);
    return connection.get();
  }
  return nullptr;
}

void Switchboard::fail(Connection& connection, std::string_view reason) {
  const Turn turn{station_.attendant};
  end(connection, Stage::closing, reason);
}

void Switchboard::disconnect(Connection& connection) {
  const Turn turn{station_.attendant};
  connection.wanted = false;
  connection.halt();
  if (connection.stage <= Stage::open) enter(connection, Stage::closing);
}

void Switchboard::on_mishap(const Mishap& mishap) {
  for (const auto& [peer, connection] : connections_) {
    if (mishap.qp == nullptr || connection->is(mishap.qp)) {
      fail(*connection, "is cut off: " + mishap.reason);
    }
  }
}

bool Switchboard::serve() {
  bool any = false;
  for (; const auto arrival = greeter_.receive(); any = true) {
    on_greeting(arrival->greeting, arrival->door);
  }
  const Instant now = precise_now();
  repeating_.for_each([&](Connection& connection) {
    if (now >= connection.next_greeting) repeat(connection);
  });
  return any;
}

void Switchboard::arm() {
  static_cast<void>(station_.take_events());
  took_event_ = false;
  greeter_.arm();
  serve();
}

Duration Switchboard::tend() {
  took_event_ |= station_.take_events();
  greeter_.arm();
  serve();
  return time_to_repeat();
}

Duration Switchboard::sleep_limit() const {
  return took_event_ || has_news() ? 0ns : time_to_repeat();
}

Duration Switchboard::time_to_repeat() const {
  Instant due = Instant::max();
  for (const Connection* it = repeating_.front(); it != nullptr; it = repeating_.after(*it)) {
    due = std::min(due, it->next_greeting);
  }
  return repeating_.empty() ? Duration::max() : std::max(due - precise_now(), 0ns);
}

void Switchboard::on_greeting(const Greeting& greeting, const Door& door) {
  const Identity& peer = greeting.from;
  if (greeting.type == Type::close) greet(peer, door, Type::closed);
  const bool asks = greeting.type == Type::request || greeting.type == Type::reply;
  if (refusals_.contains(peer)) return asks ? greet(peer, door, Type::decline) : void();
  if (const auto found = connections_.find(peer); found != connections_.end()) {
    if (found->second->door.epoch == door.epoch) on_greeting(*found->second, greeting);
    return;
  }
  if (greeting.type != Type::request) return;
  if (leaving_) return greet(peer, door, Type::close);
  try {
    on_greeting(add(peer, door), greeting);
  } catch (const Error&) {
    greet(peer, door, Type::decline);
  }
}

// Nobody sends before the other has joined, since what a device drops costs a whole timeout.
void Switchboard::on_greeting(Connection& connection, const Greeting& greeting) {
  const Type type = greeting.type;
  if (type == Type::close || type == Type::closed) {
    end(connection, Stage::closed, "has dropped the connection");
    return enter(connection, Stage::closed);
  }
  if (type == Type::decline && connection.stage < Stage::open) return on_decline(connection);
  if (type < Type::request || type > Type::confirm) return;
  if (connection.stage > Stage::open) return greet(connection.peer, connection.door, Type::close);
  if (connection.stage == Stage::requesting) {
    try {
      connection.join(connection.door.port, greeting.terms);
    } catch (const Error& error) {
      return end(connection, Stage::closing, fmt::format("is out of reach: {}", error.what()));
    }
  }
  if (connection.stage != Stage::open) {
    enter(connection, type == Type::request ? Stage::replying : Stage::open);
  }
  if (type == Type::reply) {
    greet(connection.peer, connection.door, Type::confirm, connection.terms());
  }
}

void Switchboard::on_decline(Connection& connection) {
  end(connection, Stage::declined, "has no room for another connection (see TAGWIRE_RC_PEERS)");
  refusals_[connection.peer] = connection.reason;
  connection.discard();
  --queue_pairs_;
}

void Switchboard::enter(Connection& connection, Stage stage) {
  if (std::exchange(connection.stage, stage) != stage) connection.waited = {};
  repeating_.remove(connection);
  if (stage == Stage::open) {
    connection.was_open = true;
    note_news(connection);
  } else if (stage <= Stage::closing) {
    repeating_.push_back(connection);
    station_.attendant.note_traffic();
    repeat(connection);
  }
}

void Switchboard::end(Connection& connection, Stage stage, std::string_view reason) {
  if (connection.stage > Stage::open) return;
  connection.reason = fmt::format("{} (by rc from {}) {}", connection.door.port.text(),
                                  station_.device.name(), reason);
  note_news(connection);
  enter(connection, stage);
}

void Switchboard::repeat(Connection& connection) {
  const Stage stage = connection.stage;
  const Duration waited = connection.waited;
  if (stage == Stage::closing && waited >= longest_linger) return enter(connection, Stage::closed);
  if (stage != Stage::closing && waited >= station_.context.settings.connect_timeout) {
    return end(connection, Stage::closed,
               fmt::format("did not answer a request to connect for {:.1f} s; check the fabric "
                           "and TAGWIRE_DEVICES (see TAGWIRE_CONNECT_TIMEOUT)",
                           std::chrono::duration<double>{waited}.count()));
  }
  const Type type = stage == Stage::requesting ? Type::request
                    : stage == Stage::replying ? Type::reply
                                               : Type::close;
  greet(connection.peer, connection.door, type, connection.terms());
  const Duration wait = std::clamp(waited / 2, shortest_wait, longest_wait);
  connection.waited += wait;
  connection.next_greeting = precise_now() + wait;
}

void Switchboard::greet(const Identity& peer, const Door& door, Type type, const Terms& terms) {
  try {
    greeter_.send(door, {peer.key, station_.context.identity, type, terms});
  } catch (const Error&) {
    return;  // As good as lost: a peer that we cannot answer gives up by itself.
  }
}

void Switchboard::note_news(Connection& connection) {
  if (!news_.holds(connection)) news_.push_back(connection);
  has_news_.store(true, std::memory_order_relaxed);
}

Connection* Switchboard::take_news() {
  Connection* connection = news_.pop_front();
  has_news_.store(!news_.empty(), std::memory_order_relaxed);
  return connection;
}

}  // namespace tagwire::verbs::rc
