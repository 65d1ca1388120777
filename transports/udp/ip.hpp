// IP addresses of both families in one form, and this host's interfaces.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tagwire::udp {

/// IPv4 is held as ::ffff:a.b.c.d.
struct Ip {
  static std::optional<Ip> parse(const std::string& text);
  static Ip any(int family);

  [[nodiscard]] int family() const;
  [[nodiscard]] bool is_loopback() const;
  /// Not a wildcard, multicast or broadcast address, and not one that needs a scope.
  [[nodiscard]] bool names_one_host() const;
  /// `prefix` counts bits of the 128.
  [[nodiscard]] bool shares_prefix(const Ip& other, unsigned prefix) const;
  /// The IP and UDP headers.
  [[nodiscard]] std::size_t overhead() const { return family() == AF_INET ? 28 : 48; }
  [[nodiscard]] std::string text() const;

  bool operator==(const Ip&) const = default;

  std::array<std::uint8_t, 16> bytes;
};

/// An address and port as system calls take them. A dual-stack socket takes both families.
class SocketAddress {
 public:
  SocketAddress(const Ip& ip, std::uint16_t port);

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t size() const {
    return storage_.sin6_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  }

 private:
  sockaddr_in6 storage_{};
};

/// One address of an interface that is up.
struct Interface {
  /// Whether `text` is its name or its address.
  [[nodiscard]] bool goes_by(const std::string& text) const {
    return name == text || ip == Ip::parse(text);
  }
  [[nodiscard]] Ip subnet() const;

  std::string name;
  Ip ip;
  std::uint8_t prefix;
  std::size_t mtu;
  bool carrier = true;
};

/// Those whose address names one host, IPv4 first. Throws Error.
std::vector<Interface> list_interfaces();

/// What the kernel knows of the MTU on the way to `ip`. Empty, with errno set, if it has no route.
std::optional<std::size_t> path_mtu(const Ip& ip);

}  // namespace tagwire::udp
