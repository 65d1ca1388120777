#include "transports/udp/ip.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
// Only after net/if.h, whose names it would otherwise define too.
#include <linux/if.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "lib/base/standard_descriptors.hpp"
#include "lib/base/system.hpp"

namespace tagwire::udp {
namespace {

constexpr std::size_t v4_offset = 12;
constexpr Ip any_v4{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};

Ip ip_of(const sockaddr* address) {
  Ip ip = any_v4;
  if (address->sa_family == AF_INET) {
    std::memcpy(&ip.bytes[v4_offset], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  } else {
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
  }
  return ip;
}

std::uint8_t prefix_of(const sockaddr* mask) {
  int bits = mask->sa_family == AF_INET ? 80 : 0;  // The zeros that lead the mapped form.
  for (const std::uint8_t byte : ip_of(mask).bytes) bits += std::popcount(byte);
  return static_cast<std::uint8_t>(bits);
}

}  // namespace

std::optional<Ip> Ip::parse(const std::string& text) {
  Ip ip = any_v4;
  if (inet_pton(AF_INET, text.c_str(), &ip.bytes[v4_offset]) == 1) return ip;
  if (inet_pton(AF_INET6, text.c_str(), ip.bytes.data()) == 1) return ip;
  return std::nullopt;
}

Ip Ip::any(int family) { return family == AF_INET ? any_v4 : Ip{}; }

int Ip::family() const { return shares_prefix(any_v4, 8 * v4_offset) ? AF_INET : AF_INET6; }

bool Ip::is_loopback() const {
  if (family() == AF_INET) return bytes[v4_offset] == IN_LOOPBACKNET;
  return std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

bool Ip::names_one_host() const {
  if (family() == AF_INET) return bytes[v4_offset] != 0 && bytes[v4_offset] < 224;
  return *this != Ip{} && bytes[0] != 0xff && !shares_prefix({{0xfe, 0x80}}, 10);
}

bool Ip::shares_prefix(const Ip& other, unsigned prefix) const {
  unsigned common = 0;
  for (std::size_t i = 0; i < bytes.size() && common == 8 * i; ++i) {
    common += std::countl_zero(static_cast<std::uint8_t>(bytes[i] ^ other.bytes[i]));
  }
  return common >= prefix;
}

std::string Ip::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family(), &bytes[family() == AF_INET ? v4_offset : 0], text.data(), text.size());
  return text.data();
}

SocketAddress::SocketAddress(const Ip& ip, std::uint16_t port) {
  if (ip.family() == AF_INET) {
    sockaddr_in v4{AF_INET, htons(port), {}, {}};
    std::memcpy(&v4.sin_addr, &ip.bytes[v4_offset], sizeof v4.sin_addr);
    std::memcpy(&storage_, &v4, sizeof v4);
  } else {
    storage_.sin6_family = AF_INET6;
    storage_.sin6_port = htons(port);
    std::memcpy(&storage_.sin6_addr, ip.bytes.data(), ip.bytes.size());
  }
}

Ip Interface::subnet() const {
  Ip first = ip;
  for (unsigned bit = prefix; bit < 8 * first.bytes.size(); ++bit) {
    first.bytes.at(bit / 8) &= ~(0x80U >> bit % 8);
  }
  return first;
}

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{first, freeifaddrs};
  const Fd asker{checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a UDP socket")};
  std::vector<Interface> interfaces;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* it = first; it != nullptr; it = it->ifa_next) {
      if (it->ifa_addr == nullptr || it->ifa_addr->sa_family != family) continue;
      const Ip ip = ip_of(it->ifa_addr);
      if ((it->ifa_flags & IFF_UP) == 0 || !ip.names_one_host()) continue;
      ifreq request{};
      std::string_view{it->ifa_name}.copy(request.ifr_name, IFNAMSIZ - 1);
      if (ioctl(asker.get(), SIOCGIFMTU, &request) != 0) continue;  // It has just gone.
      interfaces.push_back({it->ifa_name, ip, prefix_of(it->ifa_netmask),
                            static_cast<std::size_t>(request.ifr_mtu),
                            (it->ifa_flags & IFF_LOWER_UP) != 0});
    }
  }
  return interfaces;
}

// Connecting a UDP socket looks up the route, and sends nothing.
std::optional<std::size_t> path_mtu(const Ip& ip) {
  const bool v4 = ip.family() == AF_INET;
  const SocketAddress address{ip, 1};
  reserve_standard_descriptors();
  const Fd asker{socket(ip.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  int mtu = 0;
  socklen_t size = sizeof mtu;
  if (!asker || connect(asker.get(), address.get(), address.size()) != 0 ||
      getsockopt(asker.get(), v4 ? SOL_IP : SOL_IPV6, v4 ? IP_MTU : IPV6_MTU, &mtu, &size) != 0) {
    return std::nullopt;
  }
  return mtu;
}

}  // namespace tagwire::udp
