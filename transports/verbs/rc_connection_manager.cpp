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
void Connection::give_up() { manager.strand(*this, "has been given up by the peer"); }
void Connection::fail(std::string_view why) { manager.fail(*this, why); }

ConnectionManager::ConnectionManager(Resources& resources)
    : resources_(resources), cm_queue_pair_(resources) {}

void ConnectionManager::leave() {
  leaving_ = true;
  for (const auto& [peer, connection] : connections_) disconnect(*connection);
}

Connection& ConnectionManager::connect(const Identity& peer, const CmAddress& cm_address) {
  const Key key{peer, cm_address.epoch};
  if (const auto refusal = refusals_.find(key); refusal != refusals_.end()) {
    throw Error(Errc::unreachable, refusal->second);
  }
  if (const auto found = connections_.find(key); found != connections_.end()) {
    if (found->second->stage >= Stage::open) note_news(*found->second);
    return *found->second;
  }
  Connection& connection = add(peer, cm_address);
  enter(connection, Stage::requesting);
  return connection;
}

Connection& ConnectionManager::add(const Identity& peer, const CmAddress& cm_address) {
  const Key key{peer, cm_address.epoch};
  try {
    if (!device_failure_.empty()) throw Error(Errc::unreachable, device_failure_);
    const std::size_t most = resources_.context.settings.rc_peers;
    if (queue_pairs_ >= most) {
      throw Error(Errc::unreachable, fmt::format("TAGWIRE_RC_PEERS allows only {} peers", most));
    }
    resources_.device.handle_for(cm_address.port);
    auto connection = std::make_unique<Connection>(resources_, *this, peer, cm_address);
    ++queue_pairs_;
    return *(connections_[key] = std::move(connection));
  } catch (const Error& error) {
    refusals_[key] = error.what();
    throw;
  }
}

Connection* ConnectionManager::on_first_completion(std::uint32_t number, bool is_message) {
  for (const auto& [peer, connection] : connections_) {
    if (connection->is(nullptr) || connection->terms().number != number) continue;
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
  if (!connection.has_ended() || connection.stage == Stage::stranded) {
    enter(connection, Stage::closing);
  }
}

// A path may carry the handshake and still lose all else, so renewing has a limit of its own.
void ConnectionManager::interrupt(Connection& connection, std::string_view reason) {
  const Lock lock{resources_.async_progress};
  if (connection.stage > Stage::open) return;
  if (!connection.was_open) return cut_off(connection, reason);
  const Instant now = precise_now();
  if (connection.breaks++ == 0) connection.first_break = now;
  if (connection.breaks > 2 &&
      now - connection.first_break >= resources_.context.settings.peer_timeout) {
    return strand(connection, reason);
  }
  break_for(connection, connection.generation + 1);
}

void ConnectionManager::break_for(Connection& connection, std::uint32_t generation) {
  connection.generation = generation;
  enter(connection, Stage::broken);
}

void ConnectionManager::renew(Connection& connection) {
  try {
    connection.renew(connection.generation);
  } catch (const Error& error) {
    return strand(connection, fmt::format("is cut off: {}", error.what()));
  }
  enter(connection, Stage::requesting);
}

void ConnectionManager::strand(Connection& connection, std::string_view reason) {
  const Lock lock{resources_.async_progress};
  end(connection, Stage::stranded, reason);
}

// The progress thread calls this too, so it takes no Lock.
void ConnectionManager::cut_off(Connection& connection, std::string_view reason) {
  if (connection.has_ended()) return;
  if (connection.was_open) return end(connection, Stage::stranded, reason);
  if (!resources_.context.has_fallback) return end(connection, Stage::closed, reason);
  connection.gave_way = true;
  decline(connection, reason);
}

void ConnectionManager::decline(Connection& connection, std::string_view reason) {
  end(connection, Stage::declined, reason);
  refusals_[{connection.peer, connection.cm_address.epoch}] = connection.reason;
}

void ConnectionManager::discard(Connection& connection) {
  if (connection.is(nullptr)) return;
  connection.discard();
  --queue_pairs_;
}

std::optional<std::vector<Connection*>> ConnectionManager::ended_with(const Identity& peer) const {
  std::vector<Connection*> ended;
  for (auto it = connections_.lower_bound({peer, 0});
       it != connections_.end() && it->first.first == peer; ++it) {
    Connection& connection = *it->second;
    if (connection.stage <= Stage::closing || news_.holds(connection) ||
        (connection.announced && connection.wanted)) {
      return std::nullopt;
    }
    ended.push_back(&connection);
  }
  return ended;
}

void ConnectionManager::forget(const Identity& peer) {
  const Key first{peer, 0};
  const Key last{peer, UINT32_MAX};
  const auto end = connections_.upper_bound(last);
  for (auto it = connections_.lower_bound(first); it != end; it = connections_.erase(it)) {
    it->second->halt();
    discard(*it->second);
  }
  refusals_.erase(refusals_.lower_bound(first), refusals_.upper_bound(last));
}

void ConnectionManager::on_async_error(const AsyncError& async_error) {
  const std::string reason = "is cut off: " + async_error.reason;
  if (async_error.kind == AsyncError::Kind::device) device_failure_ = async_error.reason;
  // Only a partition's new index needs that restart, which not every RoCE adapter can do.
  if (async_error.kind == AsyncError::Kind::transient && async_error.qp == nullptr &&
      resources_.device.address().gid_type == IBV_GID_TYPE_IB)
    cm_queue_pair_.mark_broken();
  for (const auto& [key, connection] : connections_) {
    if (async_error.qp != nullptr && !connection->is(async_error.qp)) continue;
    switch (async_error.kind) {
      case AsyncError::Kind::transient: interrupt(*connection, reason); break;
      case AsyncError::Kind::refusal: fail(*connection, reason); break;
      case AsyncError::Kind::device: cut_off(*connection, reason); break;
    }
  }
}

bool ConnectionManager::serve() {
  bool any = false;
  if (device_failure_.empty()) cm_queue_pair_.restart_if_broken();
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
  take_cq_events(resources_.channel.get());
  took_event_ = false;
  cm_queue_pair_.arm();
  serve();
}

Duration ConnectionManager::async_poll() {
  took_event_ |= take_cq_events(resources_.channel.get());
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
  const Key key{peer, cm_address.epoch};
  if (refusals_.contains(key)) return asks ? send_cm(peer, cm_address, Type::decline) : void();
  if (const auto found = connections_.find(key); found != connections_.end()) {
    return on_cm_message(*found->second, message);
  }
  if (message.type != Type::request || message.terms.generation != 0) return;
  if (leaving_) return send_cm(peer, cm_address, Type::close);
  try {
    on_cm_message(add(peer, cm_address), message);
  } catch (const Error&) {
    send_cm(peer, cm_address, Type::decline);
  }
}

void ConnectionManager::on_cm_message(Connection& connection, const CmMessage& message) {
  const Type type = message.type;
  if (connection.stage == Stage::stranded) return;
  if (type == Type::close || type == Type::closed) {
    end(connection, Stage::closed, "has dropped the connection");
    return enter(connection, Stage::closed);
  }
  if (type == Type::decline && connection.shakes_hands()) {
    if (connection.was_open) return end(connection, Stage::closed, "has dropped the connection");
    return decline(connection, "has no room for another connection (see TAGWIRE_RC_PEERS)");
  }
  if (type == Type::busy && connection.shakes_hands()) {
    const Duration allowed = resources_.context.settings.peer_timeout;
    connection.waited = std::min({connection.waited, 2 * longest_wait, allowed / 4});
  }
  if (type < Type::request || type > Type::confirm) return;
  if (connection.has_ended()) return send_cm(connection.peer, connection.cm_address, Type::close);
  if (type == Type::request && message.terms.generation > connection.generation) {
    break_for(connection, message.terms.generation);
  }
  if (connection.stage == Stage::broken) {
    return send_cm(connection.peer, connection.cm_address, Type::busy);
  }
  if (message.terms.generation == connection.generation) shake_hands(connection, message);
}

// Nobody sends before the other has joined, since what a device drops costs a whole timeout.
void ConnectionManager::shake_hands(Connection& connection, const CmMessage& message) {
  if (connection.stage == Stage::requesting) {
    try {
      connection.join(connection.cm_address.port, message.terms);
      connection.peer_terms = message.terms;
    } catch (const Error& error) {
      if (connection.was_open) return;  // The route may not be back yet. A repeat tries again.
      const std::string reason = fmt::format("is out of reach: {}", error.what());
      if (resources_.context.has_fallback) return cut_off(connection, reason);
      return end(connection, Stage::closing, reason);
    }
  }
  if (connection.stage != Stage::open) {
    enter(connection, message.type == Type::request ? Stage::replying : Stage::open);
  }
  if (message.type == Type::reply) {
    send_cm(connection.peer, connection.cm_address, Type::confirm, connection.terms());
  }
}

void ConnectionManager::enter(Connection& connection, Stage stage) {
  if (std::exchange(connection.stage, stage) != stage) connection.waited = {};
  repeating_.remove(connection);
  if (stage == Stage::open || stage == Stage::broken) {
    connection.was_open = true;
    note_news(connection);
  } else if (stage <= Stage::closing) {
    repeating_.push_back(connection);
    resources_.async_progress.note_traffic();
    repeat(connection);
  }
}

void ConnectionManager::end(Connection& connection, Stage stage, std::string_view reason) {
  if (connection.has_ended()) return;
  connection.reason = fmt::format("{} (by rc from {}) {}", connection.cm_address.port.text(),
                                  resources_.device.name(), reason);
  note_news(connection);
  enter(connection, stage);
}

void ConnectionManager::repeat(Connection& connection) {
  const Stage stage = connection.stage;
  const Duration waited = connection.waited;
  if (stage == Stage::closing && waited >= longest_linger) return enter(connection, Stage::closed);
  const Settings& settings = resources_.context.settings;
  if (connection.shakes_hands() && connection.was_open && waited >= settings.peer_timeout) {
    return cut_off(connection, silent);
  }
  if (connection.shakes_hands() && !connection.was_open && waited >= settings.connect_timeout) {
    return cut_off(connection,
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
