#include "transports/mlx5/mlx5.hpp"

#include <fmt/core.h>

#include <atomic>

#include "lib/base/pages.hpp"
#include "transports/mlx5/drops.hpp"
#include "transports/mlx5/neighbours.hpp"
#include "transports/mlx5/ports.hpp"
#include "transports/mlx5/queues.hpp"
#include "transports/reliable/reliable.hpp"
#include "transports/udp/host.hpp"
#include "transports/udp/socket.hpp"

namespace tagwire::mlx5 {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t longest_burst = 32;
constexpr std::size_t line_size = 64;
/// Puts the payload of a frame at the start of a cache line.
constexpr std::size_t frame_offset = line_size - sizeof(Headers);
constexpr std::size_t vlan_tag = 4;
constexpr Duration drops_interval = 250ms;
constexpr int most_fruitless_restarts = 16;

std::uint32_t ipv4_of(const udp::Ip& ip) {
  Bytes tail = std::as_bytes(std::span{ip.bytes}).last(4);
  return *take<std::uint32_t>(tail);
}

struct RawRoute final : Route {
  [[nodiscard]] std::string describe() const override {
    return fmt::format("UDP address {} (through {}{})", destination.text(), device,
                       headers ? "" : ", where ARP gets no answer");
  }

  udp::Destination destination{};
  std::string device;
  std::uint32_t hop = 0;
  std::optional<Template> headers;
};

class RawWire final : public Wire {
 public:
  RawWire(const TransportContext& context, const RawPort& raw);
  RawWire(const RawWire&) = delete;
  RawWire& operator=(const RawWire&) = delete;
  ~RawWire() override { count_drops(); }

  [[nodiscard]] std::string_view name() const override { return "mlx5"; }
  /// The channel of a removed adapter is readable for ever.
  [[nodiscard]] int descriptor() const override { return given_up_ ? -1 : channel_->fd; }
  [[nodiscard]] Limits limits() const override { return {host_.mtu(), longest_burst, false}; }
  [[nodiscard]] std::vector<std::byte> address() const override {
    return host_.address(reservation_.port());
  }

  std::unique_ptr<Route> resolve(Bytes address) override;
  std::uint32_t register_memory(MutableBytes memory) override {
    return regions_.emplace_back(device_.pin(memory))->lkey;
  }
  void deregister_memory(std::uint32_t key) override {
    std::erase_if(regions_, [&](const auto& region) { return region->lkey == key; });
  }
  std::size_t send(Route& any_route, std::span<const Datagram> burst) override;
  std::size_t reap() override { return queues_ ? queues_->sends().reap() : 0; }
  std::span<const Arrival> receive() override;
  void release() override;
  bool arm() override;
  std::string service() override;

 private:
  void start_queues();
  void restart_queues(std::string_view cause);
  void find_headers(RawRoute& route);
  void take_events();
  void count_drops() { counters_.add(Count::out_of_buffer, drops_.take()); }

  Counters& counters_;
  verbs::Device device_;
  udp::Host host_;
  /// The kernel knows nothing of flow rules, and would give the port to someone else.
  udp::Socket reservation_;
  Neighbours neighbours_;
  Drops drops_{device_};
  const Queues::Shape shape_;
  const std::uint32_t frame_size_;
  const std::uint32_t stride_ =
      (frame_offset + frame_size_ + line_size - 1) / line_size * line_size;
  std::size_t buffers_size_;
  Pages buffers_;
  std::vector<Owned<ibv_mr, ibv_dereg_mr>> regions_;  ///< The first is of `buffers_`.
  verbs::Channel channel_;
  std::optional<Queues> queues_;  ///< Empty once there is `trouble_`.
  std::array<Arrival, longest_burst> arrivals_{};
  std::size_t turn_ = 0;  ///< Whose arrivals those are.
  int fruitless_restarts_ = 0;
  Instant next_count_;
  std::string trouble_;
  std::atomic<bool> given_up_ = false;  ///< For a sleeper, which does not hold the lock.
};

RawWire::RawWire(const TransportContext& context, const RawPort& raw)
    : counters_(context.counters),
      device_(context, raw.port),
      host_(std::array{raw.interface.ip.text()}),
      reservation_(raw.interface.ip, context.settings),
      neighbours_(raw.interface.name),
      shape_{{neighbours_.own_mac(), ipv4_of(raw.interface.ip), htobe16(reservation_.port())},
             context.settings.mlx5_queues,
             context.settings.mlx5_gre},
      frame_size_(
          static_cast<std::uint32_t>(raw.interface.mtu + sizeof(EthernetHeader) + vlan_tag)),
      buffers_size_(shape_.receivers * Queues::receive_depth * stride_ + line_size),
      buffers_(allocate_pages(buffers_size_)),
      channel_(device_.create_channel()) {
  regions_.push_back(device_.pin({buffers_.get(), buffers_size_}));
  start_queues();
}

void RawWire::start_queues() {
  // Receive queues outside a queue pair cannot have a count of their own.
  queues_.emplace(device_, shape_, channel_.get(), [&](const ibv_qp& pair) {
    if (!shape_.hashed()) drops_.follow(pair);
  });
  std::byte* next = buffers_.get() + frame_offset;
  for (ReceiveRing& ring : queues_->receives()) {
    ring.stock({next, stride_, frame_size_, regions_.front()->lkey});
    next += std::size_t{Queues::receive_depth} * stride_;
  }
  queues_->steer();
}

std::unique_ptr<Route> RawWire::resolve(Bytes address) {
  auto route = std::make_unique<RawRoute>();
  route->destination = host_.resolve(address);
  if (route->destination.ip.is_loopback()) {
    throw Error(Errc::unreachable, "it listens on this node's loopback, which mlx5 does not reach");
  }
  const std::uint32_t ip = ipv4_of(route->destination.ip);
  route->device = device_.name();
  route->hop = ip == shape_.us.ip ? ip : neighbours_.next_hop(ip);
  route->mtu = route->destination.mtu;
  route->backlog = Queues::receive_depth - longest_burst;
  find_headers(*route);
  return route;
}

void RawWire::find_headers(RawRoute& route) {
  const auto mac = route.hop == shape_.us.ip ? shape_.us.mac : neighbours_.mac_of(route.hop);
  if (!mac) return;
  const End peer{*mac, ipv4_of(route.destination.ip), htobe16(route.destination.port)};
  route.headers.emplace(Headers::between(shape_.us, peer));
}

std::size_t RawWire::send(Route& any_route, std::span<const Datagram> burst) {
  auto& route = static_cast<RawRoute&>(any_route);
  if (!queues_) return burst.size();
  if (!route.headers) [[unlikely]]
    find_headers(route);
  if (route.headers) return queues_->sends().send(*route.headers, burst);
  queues_->sends().drop(burst.size());
  return burst.size();
}

std::span<const Arrival> RawWire::receive() {
  if (!queues_) return {};
  const std::span<ReceiveRing> rings = queues_->receives();
  for (std::size_t tried = 0; tried < rings.size(); ++tried) {
    turn_ = (turn_ + 1) & (rings.size() - 1);
    if (const std::size_t count = rings[turn_].receive(arrivals_)) return {arrivals_.data(), count};
  }
  return {};
}

void RawWire::release() {
  queues_->receives()[turn_].release();
  fruitless_restarts_ = 0;
}

void RawWire::take_events() {
  ibv_cq* queue = nullptr;
  void* unused = nullptr;
  while (ibv_get_cq_event(channel_.get(), &queue, &unused) == 0) queues_->on_event(queue);
}

bool RawWire::arm() {
  if (!queues_) return true;
  take_events();
  for (ReceiveRing& ring : queues_->receives()) ring.completions().arm();
  return true;
}

std::string RawWire::service() {
  if (!queues_) return trouble_;
  if (const Instant now = coarse_now(); now >= next_count_) {
    next_count_ = now + drops_interval;
    count_drops();
  }
  queues_->sends().reap();
  std::uint8_t syndrome = queues_->sends().syndrome();
  for (ReceiveRing& ring : queues_->receives()) {
    counters_.add(Count::packets_garbled, ring.take_skipped());
    if (syndrome == 0) syndrome = ring.syndrome();
  }
  std::string cause = syndrome != 0 ? fmt::format("error syndrome {:#x}", syndrome) : "";
  for (verbs::AsyncError& async_error : device_.take_async_errors()) {
    (async_error.qp != nullptr ? cause : trouble_) = std::move(async_error.reason);
  }
  if (trouble_.empty() && !cause.empty()) restart_queues(cause);
  if (!trouble_.empty()) {
    queues_.reset();
    given_up_ = true;
  }
  return trouble_;
}

// What the old queues held is lost, and sent again like any other loss.
void RawWire::restart_queues(std::string_view cause) {
  counters_.add(Count::queue_restarts);
  count_drops();
  try {
    if (++fruitless_restarts_ > most_fruitless_restarts)
      throw Error(Errc::system, "it keeps happening");
    start_queues();
    arm();
  } catch (const Error& error) {
    trouble_ =
        fmt::format("the queues of {} have failed ({}): {}", device_.name(), cause, error.what());
  }
}

}  // namespace
}  // namespace tagwire::mlx5

std::unique_ptr<tagwire::Wire> tagwire::make_mlx5_wire(const TransportContext& context) {
  return std::make_unique<mlx5::RawWire>(context,
                                         mlx5::usable_port(context.settings, context.device));
}

extern "C" [[gnu::visibility("default")]] tagwire::Transport* tagwire_open_mlx5(
    const tagwire::TransportContext& context) {
  return tagwire::ReliableTransport::with_thread(context, tagwire::make_mlx5_wire(context))
      .release();
}
