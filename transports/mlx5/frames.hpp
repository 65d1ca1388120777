// The Ethernet, IPv4 and UDP headers around a datagram.
#pragma once

#include <endian.h>

#include <array>
#include <cstdint>
#include <optional>

#include "lib/transport/wire.hpp"

namespace tagwire::mlx5 {

using Mac = std::array<std::uint8_t, 6>;

/// One end of a flow, in network order.
struct End {
  Mac mac;
  std::uint32_t ip;
  std::uint16_t port;
};

inline constexpr std::uint16_t ether_type_ipv4 = 0x0800;
inline constexpr std::uint8_t protocol_udp = 17;
inline constexpr std::uint8_t protocol_gre = 47;
inline constexpr std::uint8_t ipv4_without_options = 0x45;

struct [[gnu::packed]] EthernetHeader {
  Mac to;
  Mac from;
  std::uint16_t type;
};

struct [[gnu::packed]] IpHeader {
  std::uint8_t version_and_words;
  std::uint8_t service;
  std::uint16_t length;
  std::uint16_t identification;
  std::uint16_t fragment;
  std::uint8_t hops;
  std::uint8_t protocol;
  std::uint16_t checksum;
  std::uint32_t from;
  std::uint32_t to;
};

struct [[gnu::packed]] UdpHeader {
  std::uint16_t from;
  std::uint16_t to;
  std::uint16_t length;
  std::uint16_t checksum;
};

/// With no checksum, key or sequence number.
struct [[gnu::packed]] GreHeader {
  std::uint16_t flags;
  std::uint16_t type;
};

struct [[gnu::packed]] Headers {
  /// All but the lengths, and the checksums, which the adapter fills in.
  static Headers between(const End& from, const End& to) {
    constexpr std::uint8_t ecn_capable = 2;
    constexpr std::uint16_t dont_fragment = 0x4000;
    return {{to.mac, from.mac, htobe16(ether_type_ipv4)},
            {ipv4_without_options, ecn_capable, 0, 0, htobe16(dont_fragment), 64, protocol_udp, 0,
             from.ip, to.ip},
            {from.port, to.port, 0, 0}};
  }

  EthernetHeader ethernet;
  IpHeader ip;
  UdpHeader udp;
};

/// The datagram in a frame, if that is whole and for `us`. Short frames come padded.
[[gnu::always_inline]] inline std::optional<Arrival> unwrap(Bytes frame, const End& us) {
  constexpr std::uint16_t is_a_fragment = 0x3fff;
  constexpr std::uint8_t congestion_met = 3;
  if (frame.size() < sizeof(Headers)) return std::nullopt;
  const auto* headers = reinterpret_cast<const Headers*>(frame.data());
  if (headers->ethernet.type != htobe16(ether_type_ipv4)) return std::nullopt;
  const std::uint8_t outer_service = headers->ip.service;
  if (headers->ip.protocol != protocol_udp) [[unlikely]] {
    constexpr std::size_t tunnel = sizeof(IpHeader) + sizeof(GreHeader);
    const auto* gre = reinterpret_cast<const GreHeader*>(&headers->udp);
    if (headers->ip.protocol != protocol_gre || frame.size() < sizeof(Headers) + tunnel ||
        headers->ip.version_and_words != ipv4_without_options || gre->flags != 0 ||
        gre->type != htobe16(ether_type_ipv4)) {
      return std::nullopt;
    }
    frame = frame.subspan(tunnel);
    headers = reinterpret_cast<const Headers*>(frame.data());
    if (headers->ip.protocol != protocol_udp) return std::nullopt;
  }
  // A length under that of the header wraps around, and so is too long.
  const std::size_t length = std::size_t{be16toh(headers->udp.length)} - sizeof(UdpHeader);
  if (headers->ip.version_and_words != ipv4_without_options ||
      (headers->ip.fragment & htobe16(is_a_fragment)) != 0 || headers->ip.to != us.ip ||
      headers->udp.to != us.port || length > frame.size() - sizeof(Headers)) {
    return std::nullopt;
  }
  return Arrival{frame.subspan(sizeof(Headers), length),
                 (outer_service & congestion_met) == congestion_met};
}

}  // namespace tagwire::mlx5
