#include "transports/udp/socket.hpp"

#include <fmt/core.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include <algorithm>
#include <bit>

#include "tagwire/types.hpp"

namespace tagwire::udp {

Socket::Socket(const Ip& local, const Settings& settings)
    : fd_(Fd{checked(socket(local.family(), SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                     "open a UDP socket")}) {
  // An IPv6 socket applies the IPv4 options to its IPv4 traffic.
  set_option(SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
  set_option(SOL_IP, IP_TOS, IPTOS_ECN_ECT0);
  set_option(SOL_IP, IP_RECVTOS, 1);
  if (local.family() == AF_INET6) {
    set_option(SOL_IPV6, IPV6_V6ONLY, 0);
    set_option(SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
    set_option(SOL_IPV6, IPV6_TCLASS, IPTOS_ECN_ECT0);
    set_option(SOL_IPV6, IPV6_RECVTCLASS, 1);
  }
  splits_ = settings.udp_offload && try_option(SOL_UDP, UDP_SEGMENT, 0);
  joins_ = settings.udp_offload && try_option(SOL_UDP, UDP_GRO, 1);

  // The kernel doubles the request, after cutting it down to its limit.
  set_option(SOL_SOCKET, SO_SNDBUF, static_cast<int>(settings.udp_buffer / 2));
  set_option(SOL_SOCKET, SO_RCVBUF, static_cast<int>(settings.udp_buffer / 2));
  socklen_t size = sizeof receive_buffer_;
  checked(getsockopt(fd_.get(), SOL_SOCKET, SO_RCVBUF, &receive_buffer_, &size),
          "read the size of a UDP socket's buffer");

  bind_in_range(local, settings.udp_ports);
  sockaddr_in6 bound{};  // The port is at the same place in both families.
  size = sizeof bound;
  checked(getsockname(fd_.get(), reinterpret_cast<sockaddr*>(&bound), &size), "read a UDP port");
  port_ = ntohs(bound.sin6_port);
}

bool Socket::try_option(int level, int name, int value) const {
  return setsockopt(fd_.get(), level, name, &value, sizeof value) == 0;
}

void Socket::set_option(int level, int name, int value) const {
  if (try_option(level, name, value)) return;
  throw_system_error(fmt::format("set option {} of level {} on a UDP socket", name, level));
}

// A random start spares the ranks of a node from trying the same ports in step.
void Socket::bind_in_range(const Ip& local, PortRange ports) {
  const unsigned count = ports.last - ports.first + 1U;
  const auto start = static_cast<unsigned>(random_word() % count);
  int error = 0;
  for (unsigned i = 0; i < count; ++i) {
    const SocketAddress address{local,
                                static_cast<std::uint16_t>(ports.first + (start + i) % count)};
    if (bind(fd_.get(), address.get(), address.size()) == 0) return;
    error = errno;
    if (error != EADDRINUSE && error != EACCES) break;
  }
  const std::string which =
      ports.first == 0 ? "" : fmt::format(" of TAGWIRE_UDP_PORTS={}-{}", ports.first, ports.last);
  throw Error(Errc::system, fmt::format("cannot bind to any UDP port{} on {}: {}", which,
                                        local.text(), error_text(error)));
}

// The kernel charges for a datagram what it allocated: a power of two that also holds the headers
// and skb_shared_info, plus the sk_buff. It may go on charging a quarter of the buffer for
// datagrams that have been read. An eighth is left for what no window counts: acknowledgements,
// and the repeats after a timeout.
std::size_t Socket::backlog(std::size_t size) const {
  const std::size_t charge = std::bit_ceil(size + 448) + 320;
  return std::max<std::size_t>(static_cast<std::size_t>(receive_buffer_) / 8 * 5 / charge, 1);
}

}  // namespace tagwire::udp
