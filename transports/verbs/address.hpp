// Where a port is on its fabric, and whether it reaches another.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/bytes.hpp"

namespace tagwire::verbs {

using Gid = std::array<std::uint8_t, 16>;

bool is_ipv4(const Gid& gid);
bool is_link_local(const Gid& gid);
/// As an IP address.
std::string gid_text(const Gid& gid);

constexpr std::size_t mtu_bytes(ibv_mtu mtu) { return std::size_t{128} << mtu; }

/// The top bit of a partition key. Two limited members cannot talk to each other.
constexpr std::uint16_t full_member = 0x8000;
constexpr std::uint16_t partition_of(std::uint16_t key) { return key & (full_member - 1); }

struct PortAddress {
  /// Takes one off the front of `bytes`. Throws Error.
  static PortAddress unpack(Bytes& bytes);
  /// Appends 10 to 22 bytes.
  void pack(std::vector<std::byte>& bytes) const;
  [[nodiscard]] std::string text() const;

  auto operator<=>(const PortAddress&) const = default;

  Gid gid{};
  std::uint16_t lid = 0;  ///< Zero on RoCE.
  std::uint16_t partition = 0;
  ibv_mtu mtu{};
  ibv_gid_type gid_type{};
};

/// Why `ours` cannot reach `theirs`, or nothing.
std::string obstacle_between(const PortAddress& ours, const PortAddress& theirs);

}  // namespace tagwire::verbs
