#include "transports/reliable/reliable.hpp"

#include <algorithm>

namespace tagwire {
namespace {

using namespace std::chrono_literals;
using reliable::PacketHeader;
using reliable::Type;
using Lock = AsyncProgress::Lock;

/// Silence is counted in sweeps, not read off the clock, so a job that was suspended lives on.
constexpr int sweeps_per_timeout = 64;
constexpr Duration sharing_period = 20ms;
/// Packet buffers that go unused for this long are freed.
constexpr Duration trim_interval = 1s;
/// How soon a wire is tried again if it is full, or cannot tell of arrivals.
constexpr Duration short_nap = 200us;
constexpr Duration longest_linger = 200ms;

}  // namespace

std::unique_ptr<Transport> ReliableTransport::with_thread(const TransportContext& context,
                                                          std::unique_ptr<Wire> wire) {
  auto transport = std::make_unique<ReliableTransport>(context, std::move(wire), precise_now,
                                                       static_cast<std::uint32_t>(random_word()));
  transport->has_thread_ = true;
  transport->start_async_progress();
  return transport;
}

ReliableTransport::ReliableTransport(const TransportContext& context, std::unique_ptr<Wire> wire,
                                     std::function<Instant()> clock, std::uint32_t epoch)
    : resources_(context, std::move(wire), std::move(clock), epoch),
      sweep_interval_(std::min(context.settings.peer_timeout, context.settings.connect_timeout) /
                      sweeps_per_timeout),
      next_sweep_(resources_.now + sweep_interval_),
      next_period_(resources_.now) {}

// A close carries the last acknowledgement, so it is worth a short wait to get it across.
ReliableTransport::~ReliableTransport() {
  stop_async_progress();
  if (!has_thread_) return;
  for (const auto& connection : connections_) connection->disconnect();
  const Instant end = precise_now() + longest_linger;
  linger_until([&] { return drained() || precise_now() >= end; });
}

std::vector<std::byte> ReliableTransport::address() const {
  const Lock lock{resources_.async_progress};
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(resources_.epoch));
  append(bytes, wire().address());
  return bytes;
}

Link& ReliableTransport::connect(const Identity& peer, Bytes address) {
  const Lock lock{resources_.async_progress};
  const auto epoch = take<std::uint32_t>(address);
  if (!epoch) throw Error(Errc::bad_argument, "its address is malformed");
  Connection* found = find(peer);
  Connection& connection = found != nullptr ? *found : add_connection(peer, *epoch, address);
  resources_.now = resources_.clock();
  connection.open();
  resources_.note_traffic();
  return connection;
}

ReliableTransport::Connections::const_iterator ReliableTransport::place_of(
    const Identity& peer) const {
  return std::ranges::lower_bound(connections_, peer, {}, &Connection::peer);
}

reliable::Connection* ReliableTransport::find(const Identity& peer) const {
  const auto place = place_of(peer);
  return place != connections_.end() && (*place)->peer() == peer ? place->get() : nullptr;
}

reliable::Connection& ReliableTransport::add_connection(const Identity& peer, std::uint32_t epoch,
                                                        Bytes wire_address) {
  const std::uint32_t number = by_number_.vacancy();
  auto connection = std::make_unique<Connection>(resources_, peer, epoch, number, wire_address);
  Connection& added = **connections_.insert(place_of(peer), std::move(connection));
  by_number_.add(added);
  return added;
}

bool ReliableTransport::forget(const Identity& peer) {
  const Lock lock{resources_.async_progress};
  Connection* connection = find(peer);
  if (connection == nullptr) return true;
  if (!connection->retire()) return false;
  by_number_.remove(connection->number());
  connections_.erase(place_of(peer));
  return true;
}

bool ReliableTransport::service_device() {
  check_wire();
  return work(Caller::owner);
}

Duration ReliableTransport::async_poll() {
  check_wire();
  const Duration longest = arm_device();
  return work(Caller::async_progress) ? 0ns : std::min(longest, time_to_deadline());
}

Duration ReliableTransport::arm_device() { return wire().arm() ? Duration::max() : short_nap; }

Duration ReliableTransport::sleep_limit() {
  return std::exchange(polled_async_, false) ? 0ns : time_to_deadline();
}

Duration ReliableTransport::time_to_deadline() const {
  const Instant due =
      connections_.empty() ? Instant::max() : std::min(resources_.deadline, next_sweep_);
  const Duration left = due == Instant::max() ? Duration::max() : due - resources_.clock();
  return resources_.owing.empty() ? left : std::min(left, short_nap);
}

bool ReliableTransport::drained() const {
  const Lock lock{resources_.async_progress};
  return std::all_of(connections_.begin(), connections_.end(), std::mem_fn(&Connection::drained));
}

[[gnu::always_inline]] inline std::optional<Count> ReliableTransport::on_arrival(
    const Arrival& arrival, Caller caller) {
  if (arrival.bytes.size() < sizeof(PacketHeader)) return Count::packets_short;
  alignas(std::uint64_t) PacketHeader header;
  std::memcpy(&header, arrival.bytes.data(), sizeof header);
  if (header.key != resources_.context.identity.key) return Count::packets_foreign;
  if (header.epoch != resources_.epoch) return Count::packets_stale;
  if (header.length > arrival.bytes.size()) return Count::packets_short;
  if (header.length < sizeof header || header.length > resources_.packets.limits().mtu ||
      header.type < Type::request || header.type > Type::close) {
    return Count::packets_garbled;
  }
  const Bytes body = arrival.bytes.first(header.length).subspan(sizeof header);
  if (header.type <= Type::reply) return on_hello(header, body);
  Connection* connection = by_number_.find(header.connection);
  if (connection == nullptr || !connection->on_packet(header, body, arrival.congested, caller)) {
    return Count::packets_garbled;
  }
  return std::nullopt;
}

bool ReliableTransport::work(Caller caller) {
  const bool owner = caller == Caller::owner;
  // What was held back goes first, since its sender now has nothing to add.
  if (!resources_.owing.empty()) dispatch();
  resources_.in_batch = true;
  bool happened = owner && report();
  const std::span<const Arrival> arrivals = wire().receive();
  resources_.now = resources_.clock();
  if (!arrivals.empty()) {
    resources_.context.counters.add(Count::packets_received, arrivals.size());
    for (const Arrival& arrival : arrivals) {
      if (const auto drop = on_arrival(arrival, caller)) resources_.context.counters.add(*drop);
    }
    wire().release();
    happened = true;
  }
  // Timeouts wait until the wire is empty, where the answers may be; but not for ever.
  const Instant due = std::min(resources_.deadline, next_sweep_);
  if (resources_.now >= due && (arrivals.empty() || resources_.now - due > short_nap))
    check_deadlines();
  happened |= owner && report();
  resources_.in_batch = false;
  dispatch();
  polled_async_ = !owner && (polled_async_ || happened || !resources_.news.empty());
  return happened;
}

void ReliableTransport::dispatch() {
  while (Connection* connection = resources_.owing.front()) {
    if (connection->transmit()) continue;
    // The wire is full. Someone else gets the first turn next time.
    resources_.owing.remove(*connection);
    return resources_.owing.push_back(*connection);
  }
}

bool ReliableTransport::report() {
  const bool any = !resources_.news.empty();
  while (Connection* connection = resources_.news.pop_front()) connection->report();
  return any;
}

std::optional<Count> ReliableTransport::on_hello(const PacketHeader& header, Bytes body) {
  if (header.type == Type::request && reliable::digest(body) != header.sequence) {
    return Count::packets_garbled;
  }
  const auto hello = take<reliable::Hello>(body);
  if (!hello || hello->identity == resources_.context.identity) return Count::packets_garbled;
  Connection* found = find(hello->identity);
  if (found == nullptr && header.type == Type::reply) return Count::packets_stale;
  try {
    Connection& connection =
        found != nullptr ? *found : add_connection(hello->identity, hello->epoch, body);
    if (!connection.on_hello(header, *hello, body)) return Count::packets_stale;
  } catch (const Error&) {
    return Count::packets_garbled;
  }
  return std::nullopt;
}

void ReliableTransport::check_deadlines() {
  const Instant now = resources_.now;
  resources_.deadline = Instant::max();
  resources_.timed.for_each([](Connection& connection) { connection.check_deadlines(); });
  if (now >= next_period_) {
    next_period_ = now + sharing_period;
    ++resources_.period;
    resources_.senders_before = std::exchange(resources_.senders, 0);
  }
  if (now < next_sweep_) return;
  next_sweep_ = now + sweep_interval_;
  for (const auto& connection : connections_) connection->count_silence(sweep_interval_);
  if (now < next_trim_) return;
  next_trim_ = now + trim_interval;
  resources_.packets.trim();
}

void ReliableTransport::check_wire() {
  const std::string trouble = wire().service();
  if (const std::uint32_t moves = wire().moves(); std::exchange(moves_, moves) != moves) {
    resources_.now = resources_.clock();
    for (const auto& connection : connections_) connection->on_moved();
  }
  if (trouble.empty()) return;
  for (const auto& connection : connections_) connection->fail("is cut off: " + trouble);
}

}  // namespace tagwire
