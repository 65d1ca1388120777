#include "lib/runtime/tcp.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include <algorithm>

#include "tagwire/types.hpp"
#include "transports/udp/host.hpp"

namespace tagwire {
namespace {

Fd tcp_socket(int family) {
  Fd fd{socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  const int on = 1;  // Accepted sockets inherit it.
  if (fd) setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

/// Empty if the port is taken.
Fd listen_on(const udp::Ip& ip, std::uint16_t port) {
  Fd fd = tcp_socket(ip.family());
  checked(fd.get(), "open a TCP socket");
  const int on = 1;
  const int off = 0;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (ip.family() == AF_INET6) setsockopt(fd.get(), SOL_IPV6, IPV6_V6ONLY, &off, sizeof off);
  const udp::SocketAddress address{ip, port};
  if (bind(fd.get(), address.get(), address.size()) == 0 && listen(fd.get(), SOMAXCONN) == 0)
    return fd;
  if (errno != EADDRINUSE) throw_system_error("listen on a TCP port");
  return {};
}

}  // namespace

Fd listen_for_other_hosts(const Settings& settings, TcpAddress& address) {
  address = {};
  const std::vector<udp::Interface> all = udp::list_interfaces();
  if (all.empty()) return {};
  // If the devices are all RDMA's, they say nothing of interfaces.
  const bool chosen = std::ranges::any_of(settings.devices, [&](const std::string& device) {
    return std::ranges::any_of(all, [&](const udp::Interface& it) { return it.goes_by(device); });
  });
  const udp::Host host{chosen ? settings.devices : std::vector<std::string>{}};
  for (const udp::Interface& it : host.interfaces()) {
    if (!it.ip.is_loopback()) address.ips.push_back(it.ip.text());
  }
  if (address.ips.empty()) return {};

  const auto [first, last] = settings.udp_ports;
  for (unsigned port = first; port <= last; ++port) {
    Fd fd = listen_on(host.local(), static_cast<std::uint16_t>(port));
    if (!fd) continue;
    sockaddr_in6 bound{};  // The port is at the same place in both families.
    socklen_t size = sizeof bound;
    checked(getsockname(fd.get(), reinterpret_cast<sockaddr*>(&bound), &size), "read a TCP port");
    address.port = ntohs(bound.sin6_port);
    return fd;
  }
  throw Error(Errc::system,
              first == 0
                  ? "every TCP port is in use"
                  : fmt::format("the TCP ports {} to {} are all in use (see TAGWIRE_UDP_PORTS)",
                                first, last));
}

Fd start_connecting(const std::string& ip, std::uint16_t port) {
  const std::optional<udp::Ip> parsed = udp::Ip::parse(ip);
  errno = EINVAL;
  Fd fd = parsed ? tcp_socket(parsed->family()) : Fd{};
  if (!fd) return {};
  const udp::SocketAddress address{*parsed, port};
  if (connect(fd.get(), address.get(), address.size()) == 0 || errno == EINPROGRESS) return fd;
  const int error = errno;
  fd.reset();
  errno = error;
  return {};
}

}  // namespace tagwire
