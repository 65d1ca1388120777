#include "transports/verbs/rc_connection_manager.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tagwire::verbs::rc {
namespace {

using namespace std::chrono_literals;
using Lock = AsyncProgress::Lock;

constexpr Duration shortest_wait = 4ms;
constexpr Duration longest_wait = 200ms;
/// The answer to a close may be lost after its sender has gone, so we do not wait for long.
constexpr Duration longest_linger = 100ms;

}  // namespace

void Connection::disconnect() { manager.disconnect(*this); }
void Connection::fail(std::string_view why) { manager.fail(*this, why); }

ConnectionManager::ConnectionManager(Resources& resources)
    : resources_(resources), cm_queue_pair_(resources) {}

void ConnectionManager::leave() {
  leaving_ = true;
  for (const auto& [peer, connection] : connections_) disconnect(*connection);
}

Connection& ConnectionManager::connect(const Identity& peer, const CmAddress& cm_address) {
  if (const auto refusal = refusals_.find(peer); refusal != refusals_.end()) {
    throw Error(Errc::unreachable, refusal->second);
  }
  if (const auto found = connections_.find(peer); found != connections_.end()) {
    if (found->second->stage >= Stage::open) note_news(*found->second);
    return *found->second;
  }
  Connection& connection = add(peer, cm_address);
  enter(connection, Stage::requesting);
  return connection;
}

Connection& ConnectionManager::add(const Identity& peer, const CmAddress& cm_address) {
  try {
    const std::size_t most = resources_.context.settings.rc_peers;
    if (queue_pairs_ >= most) {
      throw Error(Errc::unreachable, fmt::format("TAGWIRE_RC_PEERS allows only {} peers", most));
    }
    resources_.device.handle_for(cm_address.port);
    auto connection = std::make_unique<Connection>(resources_, *this, peer, cm_address);
    ++queue_pairs_;
    return *(connections_[peer] = std::move(connection));
  } catch (const Error& error) {
    refusals_[peer] = error.what();
    throw;
  }
}

Connection* ConnectionManager::on_first_completion(std::uint32_t number, bool is_message) {
  for (const auto& [peer, connection] : connections_) {
    if (connection->stage == Stage::declined || connection->terms().number != number) continue;
    connection->was_open |= is_message;
    if (is_message && connection->stage == Stage::replying) enter(*connection, Stage::open);
    return connection.get();
  }
  return nullptr;
}

void ConnectionManager::fail(Connection& connection, std::string_view reason) {
  const Lock lock{resources_.async_progress};
  end(connection, Stage::closing, reason);
}

void ConnectionManager::disconnect(Connection& connection) {
  const Lock lock{resources_.async_progress};
  connection.wanted = false;
  connection.halt();
  if (connection.stage <= Stage::open) enter(connection, Stage::closing);
}

void ConnectionManager::on_async_error(const AsyncError& async_error) {
  for (const auto& [peer, connection] : connections_) {
    if (async_error.qp == nullptr || connection->is(async_error.qp)) {
      fail(*connection, "is cut off: " + async_error.reason);
    }
  }
}

bool ConnectionManager::serve() {
  bool any = false;
  for (; const auto arrival = cm_queue_pair_.receive(); any = true) {
    on_cm_message(arrival->message, arrival->cm_address);
  }
  const Instant now = precise_now();
  repeating_.for_each([&](Connection& connection) {
    if (now >= connection.next_repeat) repeat(connection);
  });
  return any;
}

void ConnectionManager::arm() {
  static_cast<void>(resources_.take_events());
  took_event_ = false;
  cm_queue_pair_.arm();
  serve();
}

Duration ConnectionManager::async_poll() {
  took_event_ |= resources_.take_events();
  cm_queue_pair_.arm();
  serve();
  return time_to_repeat();
}

Duration ConnectionManager::sleep_limit() const {
  return took_event_ || has_news() ? 0ns : time_to_repeat();
}

Duration ConnectionManager::time_to_repeat() const {
  Instant due = Instant::max();
  for (const Connection* it = repeating_.front(); it != nullptr; it = repeating_.after(*it)) {
    due = std::min(due, it->next_repeat);
  }
  return repeating_.empty() ? Duration::max() : std::max(due - precise_now(), 0ns);
}

void ConnectionManager::on_cm_message(const CmMessage& message, const CmAddress& cm_address) {
  const Identity& peer = message.from;
  if (message.type == Type::close) send_cm(peer, cm_address, Type::closed);
  const bool asks = message.type == Type::request || message.type == Type::reply;
  if (refusals_.contains(peer)) return asks ? send_cm(peer, cm_address, Type::decline) : void();
  if (const auto found = connections_.find(peer); found != connections_.end()) {
    if (found->second->cm_address.epoch == cm_address.epoch) on_cm_message(*found->second, message);
    return;
  }
  if (message.type != Type::request) return;
  if (leaving_) return send_cm(peer, cm_address, Type::close);
  try {
    on_cm_message(add(peer, cm_address), message);
  } catch (const Error&) {
    send_cm(peer, cm_address, Type::decline);
  }
}

// Nobody sends before the other has joined, since what a device drops costs a whole timeout.
void ConnectionManager::on_cm_message(Connection& connection, const CmMessage& message) {
  const Type type = message.type;
  if (type == Type::close || type == Type::closed) {
    end(connection, Stage::closed, "has dropped the connection");
    return enter(connection, Stage::closed);
  }
  if (type == Type::decline && connection.stage < Stage::open) return on_decline(connection);
  if (type < Type::request || type > Type::confirm) return;
  if (connection.stage > Stage::open)
    return send_cm(connection.peer, connection.cm_address, Type::close);
  if (connection.stage == Stage::requesting) {
    try {
      connection.join(connection.cm_address.port, message.terms);
    } catch (const Error& error) {
      return end(connection, Stage::closing, fmt::format("is out of reach: {}", error.what()));
    }
  }
  if (connection.stage != Stage::open) {
    enter(connection, type == Type::request ? Stage::replying : Stage::open);
  }
  if (type == Type::reply) {
    send_cm(connection.peer, connection.cm_address, Type::confirm, connection.terms());
  }
}

void ConnectionManager::on_decline(Connection& connection) {
  end(connection, Stage::declined, "has no room for another connection (see TAGWIRE_RC_PEERS)");
  refusals_[connection.peer] = connection.reason;
  connection.discard();
  --queue_pairs_;
}

void ConnectionManager::enter(Connection& connection, Stage stage) {
  if (std::exchange(connection.stage, stage) != stage) connection.waited = {};
  repeating_.remove(connection);
  if (stage == Stage::open) {
    connection.was_open = true;
    note_news(connection);
  } else if (stage <= Stage::closing) {
    repeating_.push_back(connection);
    resources_.async_progress.note_traffic();
    repeat(connection);
  }
}

void ConnectionManager::end(Connection& connection, Stage stage, std::string_view reason) {
  if (connection.stage > Stage::open) return;
  connection.reason = fmt::format("{} (by rc from {}) {}", connection.cm_address.port.text(),
                                  resources_.device.name(), reason);
  note_news(connection);
  enter(connection, stage);
}

void ConnectionManager::repeat(Connection& connection) {
  const Stage stage = connection.stage;
  const Duration waited = connection.waited;
  if (stage == Stage::closing && waited >= longest_linger) return enter(connection, Stage::closed);
  if (stage != Stage::closing && waited >= resources_.context.settings.connect_timeout) {
    return end(connection, Stage::closed,
               fmt::format("did not answer a request to connect for {:.1f} s; check the fabric "
                           "and TAGWIRE_DEVICES (see TAGWIRE_CONNECT_TIMEOUT)",
                           std::chrono::duration<double>{waited}.count()));
  }
  const Type type = stage == Stage::requesting ? Type::request
                    : stage == Stage::replying ? Type::reply
                                               : Type::close;
  send_cm(connection.peer, connection.cm_address, type, connection.terms());
  const Duration wait = std::clamp(waited / 2, shortest_wait, longest_wait);
  connection.waited += wait;
  connection.next_repeat = precise_now() + wait;
}

void ConnectionManager::send_cm(const Identity& peer, const CmAddress& cm_address, Type type,
                                const Terms& terms) {
  try {
    cm_queue_pair_.send(cm_address, {peer.key, resources_.context.identity, type, terms});
  } catch (const Error&) {
    return;  // As good as lost: a peer that we cannot answer gives up by itself.
  }
}

void ConnectionManager::note_news(Connection& connection) {
  if (!news_.holds(connection)) news_.push_back(connection);
  has_news_.store(true, std::memory_order_relaxed);
}

Connection* ConnectionManager::take_news() {
  Connection* connection = news_.pop_front();
  has_news_.store(!news_.empty(), std::memory_order_relaxed);
  return connection;
}

}  // namespace tagwire::verbs::rc
