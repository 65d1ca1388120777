#include "transports/verbs/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "tagwire/types.hpp"

namespace tagwire::verbs {
namespace {

constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::array<std::uint8_t, 8> link_prefix{0xfe, 0x80};
/// What a packed GID may leave out.
constexpr std::array<std::span<const std::uint8_t>, 3> prefixes{{ipv4_prefix, link_prefix, {}}};

/// The rest of the GID follows.
struct Packed {
  std::uint16_t lid;
  std::uint16_t partition;
  std::uint8_t mtu;
  std::uint8_t gid_type : 4;
  std::uint8_t prefix : 4;
};
static_assert(sizeof(Packed) == 6);

bool starts_with(const Gid& gid, std::span<const std::uint8_t> prefix) {
  return std::equal(prefix.begin(), prefix.end(), gid.begin());
}

const char* fabric_of(const PortAddress& address) {
  if (address.gid_type == IBV_GID_TYPE_IB) return "InfiniBand";
  return address.gid_type == IBV_GID_TYPE_ROCE_V1 ? "RoCE v1" : "RoCE v2";
}

}  // namespace

bool is_ipv4(const Gid& gid) { return starts_with(gid, ipv4_prefix); }

bool is_link_local(const Gid& gid) {
  return is_ipv4(gid) ? gid[12] == 169 && gid[13] == 254 : starts_with(gid, link_prefix);
}

std::string gid_text(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_ipv4(gid) ? inet_ntop(AF_INET, &gid[ipv4_prefix.size()], text.data(), text.size())
                      : inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

void PortAddress::pack(std::vector<std::byte>& bytes) const {
  std::uint8_t prefix = 0;
  while (!starts_with(gid, prefixes.at(prefix))) ++prefix;
  append(bytes, bytes_of(Packed{lid, partition, static_cast<std::uint8_t>(mtu),
                                static_cast<std::uint8_t>(gid_type), prefix}));
  append(bytes, bytes_of(gid).subspan(prefixes.at(prefix).size()));
}

PortAddress PortAddress::unpack(Bytes& bytes) {
  const auto packed = take<Packed>(bytes);
  if (!packed || packed->mtu < IBV_MTU_256 || packed->mtu > IBV_MTU_4096 ||
      packed->gid_type > IBV_GID_TYPE_ROCE_V2 || packed->prefix >= prefixes.size() ||
      bytes.size() + prefixes.at(packed->prefix).size() < sizeof(Gid)) {
    throw Error(Errc::bad_argument, "the address of its RDMA port is malformed");
  }
  PortAddress address{.lid = packed->lid,
                      .partition = packed->partition,
                      .mtu = static_cast<ibv_mtu>(packed->mtu),
                      .gid_type = static_cast<ibv_gid_type>(packed->gid_type)};
  const auto prefix = prefixes.at(packed->prefix);
  const std::size_t rest = sizeof(Gid) - prefix.size();
  std::copy(prefix.begin(), prefix.end(), address.gid.begin());
  std::memcpy(&address.gid.at(prefix.size()), bytes.data(), rest);
  bytes = bytes.subspan(rest);
  return address;
}

std::string PortAddress::text() const {
  return gid_type == IBV_GID_TYPE_IB ? fmt::format("LID {} (GID {})", lid, gid_text(gid))
                                     : fmt::format("GID {}", gid_text(gid));
}

std::string obstacle_between(const PortAddress& ours, const PortAddress& theirs) {
  if (ours.gid_type != theirs.gid_type) {
    return fmt::format("it is on {} and we are on {}", fabric_of(theirs), fabric_of(ours));
  }
  if (partition_of(ours.partition) != partition_of(theirs.partition)) {
    return fmt::format("it is in partition {:#x} and we are in {:#x} (TAGWIRE_VERBS_PARTITION)",
                       partition_of(theirs.partition), partition_of(ours.partition));
  }
  if (((ours.partition | theirs.partition) & full_member) == 0) {
    return fmt::format("both are limited members of partition {:#x}", ours.partition);
  }
  if (ours.gid_type == IBV_GID_TYPE_IB) {
    const auto subnet = std::span{theirs.gid}.first(link_prefix.size());
    if (!starts_with(ours.gid, subnet)) return "it is on another InfiniBand subnet";
  } else if (ours.gid_type == IBV_GID_TYPE_ROCE_V2 && is_ipv4(ours.gid) != is_ipv4(theirs.gid)) {
    return "one GID is IPv4 and the other IPv6 (TAGWIRE_VERBS_GID_INDEX)";
  }
  return {};
}

}  // namespace tagwire::verbs
