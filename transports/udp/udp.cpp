#include "transports/udp/udp.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/standard_descriptors.hpp"
#include "lib/transport/memcheck.hpp"
#include "transports/udp/batches.hpp"
#include "transports/udp/host.hpp"

namespace tagwire::udp {
namespace {

constexpr std::uint64_t sends_of_a_busy_route = 256;
constexpr std::size_t most_shortcuts = 8;

struct UdpRoute final : Route {
  UdpRoute(const Destination& its_destination, const Socket& socket)
      : destination(its_destination),
        address(destination.ip, destination.port),
        in_runs(socket.splits()) {
    mtu = destination.mtu;
    backlog = socket.backlog(mtu);
  }

  [[nodiscard]] std::string describe() const override {
    std::string where = "UDP address " + destination.text();
    if (last_error == 0) return where;
    return fmt::format("{} (the last send failed: {})", where, error_text(last_error));
  }

  [[nodiscard]] std::string fault() const override {
    if (!too_narrow) return {};
    return fmt::format(
        "is behind a path whose MTU is {}, not the {} expected; set the MTU of the interface or "
        "the route to match",
        path_mtu(destination.ip).value_or(0), mtu + destination.ip.overhead());
  }

  Destination destination;
  SocketAddress address;
  std::shared_ptr<Socket> shortcut;
  std::uint32_t sends = 0;
  bool in_runs;
  bool too_narrow = false;
  int last_error = 0;
};

class UdpWire : public Wire {
 public:
  explicit UdpWire(const TransportContext& context)
      : settings_(context.settings),
        host_(context.device.empty() ? settings_.devices : std::vector{context.device}),
        socket_(host_.local(), settings_),
        incoming_(socket_, host_.mtu()) {}

  [[nodiscard]] std::string_view name() const override { return "udp"; }
  [[nodiscard]] int descriptor() const override { return socket_.descriptor(); }

  [[nodiscard]] Limits limits() const override {
    return {.mtu = host_.mtu(),
            .burst = std::clamp<std::size_t>(largest_run / host_.mtu(), 8, longest_run),
            .gathers = true,
            .copies = true};
  }

  [[nodiscard]] std::vector<std::byte> address() const override {
    return host_.address(socket_.port());
  }

  std::unique_ptr<Route> resolve(Bytes address) override {
    return std::make_unique<UdpRoute>(host_.resolve(address), socket_);
  }

  std::size_t send(Route& any_route, std::span<const Datagram> burst) override {
    auto& route = static_cast<UdpRoute&>(any_route);
    if (++route.sends == sends_of_a_busy_route) open_shortcut(route);
    const int socket = route.shortcut ? route.shortcut->descriptor() : descriptor();
    const SocketAddress* to = route.shortcut ? nullptr : &route.address;
    std::size_t taken = 0;
    while (taken < burst.size()) {
      const auto [count, error] = outgoing_.send(socket, to, burst.subspan(taken), route.in_runs);
      if (error == EAGAIN) break;
      // This device, or IPsec on the way, cannot split. If the path is too narrow, a single
      // datagram says so more clearly.
      if (count > 1 && (error == EIO || error == EINVAL)) {
        route.in_runs = false;
        continue;
      }
      route.last_error = error;
      route.too_narrow |= error == EMSGSIZE;
      taken += count;
    }
    return taken;
  }

  std::span<const Arrival> receive() override { return incoming_.receive(); }

 private:
  /// A connected socket spares each send the kernel's search for a route. It takes a port, so there
  /// is none where ports are rationed.
  void open_shortcut(UdpRoute& route) {
    std::erase_if(shortcuts_, [](const auto& it) { return it.expired(); });
    if (route.shortcut || shortcuts_.size() == most_shortcuts || settings_.udp_ports.first != 0) {
      return;
    }
    reserve_standard_descriptors();
    try {
      // A dual-stack socket would search for IPv4 routes all the same.
      const int family = route.destination.ip.family();
      const Ip local = host_.local().family() == family ? host_.local() : Ip::any(family);
      route.shortcut = std::make_shared<Socket>(local, settings_);
      shortcuts_.push_back(route.shortcut);
      const int socket = route.shortcut->descriptor();
      checked(connect(socket, route.address.get(), route.address.size()), "connect a UDP socket");
    } catch (const Error&) {
      route.shortcut.reset();
    }
  }

  const Settings& settings_;
  std::vector<std::weak_ptr<Socket>> shortcuts_;  ///< Each ends with its route.
  Host host_;
  Socket socket_;
  SendBatch outgoing_;
  ReceiveBatch incoming_;
};

/// A message may hold bytes that were never set, such as a struct's padding, but only its own.
class MemcheckedUdpWire final : public UdpWire {
 public:
  using UdpWire::UdpWire;

  std::size_t send(Route& route, std::span<const Datagram> burst) override {
    for (const Datagram& datagram : burst) memcheck::check_addressable(datagram.body);
    const memcheck::ReportsSuspended suspended;
    return UdpWire::send(route, burst);
  }
};

}  // namespace
}  // namespace tagwire::udp

std::unique_ptr<tagwire::Wire> tagwire::make_udp_wire(const TransportContext& context) {
  if (memcheck::running()) return std::make_unique<udp::MemcheckedUdpWire>(context);
  return std::make_unique<udp::UdpWire>(context);
}
