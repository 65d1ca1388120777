// The address that a wire over IP publishes, and the choice among those of a peer.
#pragma once

#include <span>

#include "lib/base/bytes.hpp"
#include "transports/udp/ip.hpp"

namespace tagwire::udp {

/// Where a peer's datagrams go.
struct Destination {
  /// As "10.0.0.1:7000" or "[fd00::1]:7000".
  [[nodiscard]] std::string text() const;

  Ip ip;
  std::uint16_t port;
  std::size_t mtu;  ///< The largest datagram, without its IP and UDP headers.
};

/// What a Host learns from the kernel.
struct Surroundings {
  std::uint64_t node;
  std::vector<Interface> interfaces;
  std::optional<std::size_t> (*path_mtu)(const Ip&);
};

/// The interfaces that a wire uses.
class Host {
 public:
  /// `devices` holds names or addresses of interfaces; empty means all. Those that are neither are
  /// left to other wires. Throws Error if nothing remains.
  explicit Host(std::span<const std::string> devices);
  Host(std::span<const std::string> devices, Surroundings surroundings);

  /// Those in use, best first.
  [[nodiscard]] std::span<const Interface> interfaces() const { return used_; }
  /// The address to bind to: the only one in use, or else a wildcard.
  [[nodiscard]] Ip local() const { return local_; }
  /// No destination's is larger.
  [[nodiscard]] std::size_t mtu() const { return mtu_; }

  [[nodiscard]] std::vector<std::byte> address(std::uint16_t port) const;
  /// `address` may come from anyone. Throws Error with the reason if it is out of reach.
  [[nodiscard]] Destination resolve(Bytes address) const;

 private:
  [[nodiscard]] bool on_our_subnet(const Ip& ip) const;
  /// Why `ip` is no way to a peer, or nothing.
  [[nodiscard]] std::string objection(const Ip& ip, bool same_node) const;

  std::uint64_t node_;
  decltype(Surroundings::path_mtu) path_mtu_;
  std::vector<Interface> all_;
  std::vector<Interface> used_;  ///< Best first.
  Ip local_{};
  std::size_t mtu_ = 0;
};

}  // namespace tagwire::udp
