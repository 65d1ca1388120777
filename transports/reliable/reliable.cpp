#include "transports/reliable/reliable.hpp"

#include <algorithm>

namespace tagwire {
namespace {

using namespace std::chrono_literals;
using reliable::PacketHeader;
using reliable::Type;
using Turn = Attendant::Turn;

/// Silence is counted in sweeps, not read off the clock, so a job that was suspended lives on.
constexpr int sweeps_per_timeout = 64;
constexpr Duration sharing_period = 20ms;
/// Packet buffers that go unused for this long are freed.
constexpr Duration trim_interval = 1s;
/// How soon a wire is tried again if it is full, or cannot tell of arrivals.
constexpr Duration short_nap = 200us;
constexpr Duration longest_linger = 200ms;

}  // namespace

std::unique_ptr<Transport> ReliableTransport::attended(const TransportContext& context,
                                                       std::unique_ptr<Wire> wire) {
  auto transport = std::make_unique<ReliableTransport>(context, std::move(wire), precise_now,
                                                       static_cast<std::uint32_t>(random_word()));
  transport->attended_ = true;
  transport->start_async_progress();
  return transport;
}

ReliableTransport::ReliableTransport(const TransportContext& context, std::unique_ptr<Wire> wire,
                                     std::function<Instant()> clock, std::uint32_t epoch)
    : station_(context, std::move(wire), std::move(clock), epoch),
      sweep_interval_(std::min(context.settings.peer_timeout, context.settings.connect_timeout) /
                      sweeps_per_timeout),
      next_sweep_(station_.now + sweep_interval_),
      next_period_(station_.now) {}

// A close carries the last acknowledgement, so it is worth a short wait to get it across.
ReliableTransport::~ReliableTransport() {
  stop_async_progress();
  if (!attended_) return;
  for (const auto& connection : connections_) connection->disconnect();
  const Instant end = precise_now() + longest_linger;
  linger_until([&] { return drained() || precise_now() >= end; });
}

std::vector<std::byte> ReliableTransport::address() const {
  const Turn turn{station_.attendant};
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(station_.epoch));
  append(bytes, wire().address());
  return bytes;
}

Link& ReliableTransport::connect(const Identity& peer, Bytes address) {
  const Turn turn{station_.attendant};
  const auto epoch = take<std::uint32_t>(address);
  if (!epoch) throw Error(Errc::bad_argument, "its address is malformed");
  Connection* found = find(peer);
  Connection& connection = found != nullptr ? *found : add_connection(peer, *epoch, address);
  station_.now = station_.clock();
  connection.open();
  station_.note_traffic();
  return connection;
}

std::vector<std::uint32_t>::const_iterator ReliableTransport::place_of(const Identity& peer) const {
  return std::partition_point(by_peer_.begin(), by_peer_.end(), [&](std::uint32_t number) {
    return connections_[number]->peer() < peer;
  });
}

reliable::Connection* ReliableTransport::find(const Identity& peer) const {
  const auto place = place_of(peer);
  const bool found = place != by_peer_.end() && connections_[*place]->peer() == peer;
  return found ? connections_[*place].get() : nullptr;
}

reliable::Connection& ReliableTransport::add_connection(const Identity& peer, std::uint32_t epoch,
                                                        Bytes wire_address) {
  const auto number = static_cast<std::uint32_t>(connections_.size());
  auto connection =
      std::make_unique<Connection>(station_, peer, epoch, number, wire().resolve(wire_address));
  by_peer_.insert(place_of(peer), number);
  return *connections_.emplace_back(std::move(connection));
}

bool ReliableTransport::service_device() {
  check_wire();
  return work(Caller::owner);
}

Duration ReliableTransport::tend() {
  check_wire();
  const Duration longest = arm_device();
  return work(Caller::attendant) ? 0ns : std::min(longest, time_to_deadline());
}

Duration ReliableTransport::arm_device() { return wire().arm() ? Duration::max() : short_nap; }

Duration ReliableTransport::sleep_limit() {
  return std::exchange(tended_, false) ? 0ns : time_to_deadline();
}

Duration ReliableTransport::time_to_deadline() const {
  const Instant due =
      connections_.empty() ? Instant::max() : std::min(station_.deadline, next_sweep_);
  const Duration left = due == Instant::max() ? Duration::max() : due - station_.clock();
  return station_.owing.empty() ? left : std::min(left, short_nap);
}

bool ReliableTransport::drained() const {
  const Turn turn{station_.attendant};
  return std::all_of(connections_.begin(), connections_.end(), std::mem_fn(&Connection::drained));
}

bool ReliableTransport::work(Caller caller) {
  const bool owner = caller == Caller::owner;
  // What was held back goes first, since its sender now has nothing to add.
  if (!station_.owing.empty()) dispatch();
  station_.in_batch = true;
  bool happened = owner && report();
  const std::span<const Arrival> arrivals = wire().receive();
  station_.now = station_.clock();
  if (!arrivals.empty()) {
    station_.context.counters.add(Count::packets_received, arrivals.size());
    for (const Arrival& arrival : arrivals) {
      if (const auto drop = on_arrival(arrival, caller)) station_.context.counters.add(*drop);
    }
    wire().release();
    happened = true;
  }
  // Timeouts wait until the wire is empty, where the answers may be; but not for ever.
  const Instant due = std::min(station_.deadline, next_sweep_);
  if (station_.now >= due && (arrivals.empty() || station_.now - due > short_nap))
    check_deadlines();
  happened |= owner && report();
  station_.in_batch = false;
  dispatch();
  tended_ = !owner && (tended_ || happened || !station_.news.empty());
  return happened;
}

void ReliableTransport::dispatch() {
  while (Connection* connection = station_.owing.front()) {
    if (connection->transmit()) continue;
    // The wire is full. Someone else gets the first turn next time.
    station_.owing.remove(*connection);
    return station_.owing.push_back(*connection);
  }
}

bool ReliableTransport::report() {
  const bool any = !station_.news.empty();
  while (Connection* connection = station_.news.pop_front()) connection->report();
  return any;
}

std::optional<Count> ReliableTransport::on_arrival(const Arrival& arrival, Caller caller) {
  Bytes body = arrival.bytes;
  const auto header = take<PacketHeader>(body);
  if (!header) return Count::packets_short;
  if (header->key != station_.context.identity.key) return Count::packets_foreign;
  if (header->epoch != station_.epoch) return Count::packets_stale;
  if (header->length > arrival.bytes.size()) return Count::packets_short;
  if (header->length < sizeof *header || header->length > station_.packets.limits().mtu ||
      header->type < Type::request || header->type > Type::close) {
    return Count::packets_garbled;
  }
  body = body.first(header->length - sizeof *header);
  if (header->type <= Type::reply) return on_hello(*header, body);
  if (header->connection >= connections_.size() ||
      !connections_[header->connection]->on_packet(*header, body, arrival.congested, caller)) {
    return Count::packets_garbled;
  }
  return std::nullopt;
}

std::optional<Count> ReliableTransport::on_hello(const PacketHeader& header, Bytes body) {
  if (header.type == Type::request && reliable::digest(body) != header.sequence) {
    return Count::packets_garbled;
  }
  const auto hello = take<reliable::Hello>(body);
  if (!hello || hello->identity == station_.context.identity) return Count::packets_garbled;
  Connection* found = find(hello->identity);
  if (found == nullptr && header.type == Type::reply) return Count::packets_stale;
  try {
    Connection& connection =
        found != nullptr ? *found : add_connection(hello->identity, hello->epoch, body);
    if (!connection.on_hello(header, *hello)) return Count::packets_stale;
  } catch (const Error&) {
    return Count::packets_garbled;
  }
  return std::nullopt;
}

void ReliableTransport::check_deadlines() {
  const Instant now = station_.now;
  station_.deadline = Instant::max();
  station_.timed.for_each([](Connection& connection) { connection.check_deadlines(); });
  if (now >= next_period_) {
    next_period_ = now + sharing_period;
    ++station_.period;
    station_.senders_before = std::exchange(station_.senders, 0);
  }
  if (now < next_sweep_) return;
  next_sweep_ = now + sweep_interval_;
  for (const auto& connection : connections_) connection->count_silence(sweep_interval_);
  if (now < next_trim_) return;
  next_trim_ = now + trim_interval;
  station_.packets.trim();
}

void ReliableTransport::check_wire() {
  const std::string trouble = wire().service();
  if (trouble.empty()) return;
  for (const auto& connection : connections_) connection->fail("is cut off: " + trouble);
}

}  // namespace tagwire
