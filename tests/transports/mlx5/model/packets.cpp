#include "packets.hpp"

#include <netinet/in.h>

#include <algorithm>

namespace model {
namespace {

constexpr std::size_t ethernet_size = 14;
constexpr std::uint64_t ipv4 = 0x0800;

std::size_t ip_size(const Frame& frame, std::size_t ip) { return 4 * (frame[ip] & 15); }

/// Also gives where GRE starts.
Layers::Packet packet_at(const Frame& frame, std::size_t ip, std::size_t& gre) {
  if (ip + 20 > frame.size() || frame[ip] >> 4 != 4) return {};
  const std::size_t next = ip + ip_size(frame, ip);
  if (next + 8 > frame.size()) return {};
  if ((field(&frame[ip + 6], 2) & 0x1fff) != 0) return {ip};
  if (frame[ip + 9] == IPPROTO_GRE && gre == 0) gre = next;
  return {ip, frame[ip + 9] == IPPROTO_UDP ? next : 0};
}

std::uint16_t checksum(const Frame& frame, std::size_t start, std::size_t size, std::uint64_t sum) {
  for (std::size_t i = 0; i < size; ++i) sum += frame.at(start + i) << (i % 2 == 0 ? 8 : 0);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<std::uint16_t>(~sum);
}

std::uint16_t udp_checksum(const Frame& frame, const Layers::Packet& packet) {
  const std::size_t length = field(&frame[packet.udp + 4], 2);
  if (packet.udp + length > frame.size()) return 1;
  const std::uint64_t addresses =
      field(&frame[packet.ip + 12], 4) + field(&frame[packet.ip + 16], 4);
  return checksum(frame, packet.udp, length, addresses + IPPROTO_UDP + length);
}

/// The bytes that a spec's filter stands for, in its order. Nothing if the frame lacks that layer.
std::optional<Frame> seen_by(std::uint32_t type, const Frame& frame) {
  const Layers layers{frame};
  const Layers::Packet& packet = (type & IBV_FLOW_SPEC_INNER) != 0 ? layers.inner : layers.outer;
  const auto part = [&](std::size_t layer, std::size_t offset, std::size_t size) {
    const auto start = frame.begin() + layer + offset;
    return layer != 0 ? std::optional{Frame{start, start + size}} : std::nullopt;
  };
  switch (type & ~IBV_FLOW_SPEC_INNER) {
    case IBV_FLOW_SPEC_ETH: return Frame{frame.begin(), frame.begin() + ethernet_size};
    case IBV_FLOW_SPEC_IPV4: return part(packet.ip, 12, 8);
    case IBV_FLOW_SPEC_GRE: return part(layers.gre, 0, 4);
    case IBV_FLOW_SPEC_UDP: {
      auto ports = part(packet.udp, 0, 4);
      if (ports) std::rotate(ports->begin(), ports->begin() + 2, ports->end());
      return ports;
    }
    default: require(false, "a flow rule has an unknown spec"); return std::nullopt;
  }
}

}  // namespace

Layers::Layers(const Frame& frame) {
  if (field(&frame[12], 2) != ipv4) return;
  outer = packet_at(frame, ethernet_size, gre);
  if (gre != 0 && field(&frame[gre], 4) == ipv4) inner = packet_at(frame, gre + 4, gre);
}

void fill_checksums(Frame& frame, std::uint8_t flags) {
  const Layers::Packet packet = Layers{frame}.outer;
  if ((flags & 0x40) != 0 && packet.ip != 0) {
    set_field(&frame[packet.ip + 10], 2, 0);
    set_field(&frame[packet.ip + 10], 2, checksum(frame, packet.ip, ip_size(frame, packet.ip), 0));
  }
  if ((flags & 0x80) != 0 && packet.udp != 0) {
    set_field(&frame[packet.udp + 6], 2, 0);
    const std::uint16_t sum = udp_checksum(frame, packet);
    set_field(&frame[packet.udp + 6], 2, sum != 0 ? sum : 0xffff);
  }
}

std::uint8_t check_checksums(const Frame& frame) {
  const Layers::Packet packet = Layers{frame}.innermost();
  const bool ip_good =
      packet.ip != 0 && checksum(frame, packet.ip, ip_size(frame, packet.ip), 0) == 0;
  const bool udp_good = packet.udp != 0 &&
                        (field(&frame[packet.udp + 6], 2) == 0 || udp_checksum(frame, packet) == 0);
  return (ip_good ? 2 : 0) | (udp_good ? 4 : 0);
}

bool matches(const Rule& rule, const Frame& frame) {
  return std::ranges::all_of(rule.specs, [&](const Rule::Spec& spec) {
    const auto seen = seen_by(spec.type, frame);
    for (std::size_t i = 0; seen && i < spec.mask.size(); ++i) {
      require(i < seen->size() || spec.mask[i] == 0, "a flow rule tests an unknown field");
      if (spec.mask[i] != 0 && (((*seen)[i] ^ spec.value[i]) & spec.mask[i]) != 0) return false;
    }
    return seen.has_value();
  });
}

// Toeplitz, over the addresses and then the ports.
std::uint32_t hash_of(const Hasher& hasher, const Frame& frame) {
  const Layers layers{frame};
  const Layers::Packet& packet =
      (hasher.fields & IBV_RX_HASH_INNER) != 0 ? layers.inner : layers.outer;
  if (packet.udp == 0) return 0;
  Frame input{&frame[packet.ip + 12], &frame[packet.ip + 20]};
  for (std::size_t i = 0; i < 4; ++i) input.push_back(frame[packet.udp + i]);
  std::uint32_t hash = 0;
  for (std::size_t bit = 0; bit < 8 * input.size(); ++bit) {
    if ((input[bit / 8] & 0x80 >> bit % 8) == 0) continue;
    hash ^= static_cast<std::uint32_t>(field(&hasher.key[bit / 8], 5) >> (8 - bit % 8));
  }
  return hash;
}

}  // namespace model
