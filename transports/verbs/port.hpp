// What an RDMA port can do, and which is best. Nothing here touches a device.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/settings.hpp"
#include "lib/transport/device.hpp"
#include "transports/verbs/adapters.hpp"
#include "transports/verbs/address.hpp"

namespace tagwire::verbs {

struct GidEntry {
  Gid gid{};
  std::uint32_t index = 0;
  ibv_gid_type type{};
  std::string interface;  ///< On RoCE the one that has this address; on InfiniBand, IPoIB's.
  std::string subnet{};   ///< The IP subnet of that interface, such as "10.1.0.0", if known.
};

/// What the device and the kernel say of a port.
struct PortFacts {
  std::string device;
  std::uint8_t number = 0;
  std::string trouble;  ///< Why nothing more could be learnt, or nothing.
  ibv_transport_type transport{};
  ibv_device_attr device_attributes{};
  ibv_port_attr attributes{};
  std::vector<GidEntry> gids;
  std::vector<std::uint16_t> partitions;  ///< The table of keys.
  PciId pci_id;
  std::string pci_address;                    ///< Such as "0000:3b:00.0". Empty for software.
  std::optional<std::uint8_t> traffic_class;  ///< What the administrator has set for all RoCE.
  std::string interface;                      ///< Its own network interface, if it has one.
};

/// A port as the settings would have it used.
struct Port : PortFacts {
  explicit Port(PortFacts facts, const Settings& settings);

  [[nodiscard]] DeviceInfo info() const;
  /// With the service level, traffic class and GID. Throws Error with the reason if out of reach.
  [[nodiscard]] ibv_ah_attr path_to(const PortAddress& peer, const Settings& settings) const;
  /// Whether the port is active and still has `address`, whose indices this then brings up to date.
  bool find_address(const PortFacts& now);

  std::string name;  ///< Such as "mlx5_0:1".
  Adapter adapter;
  Pace pace;
  std::string rejection;  ///< Why it cannot be used. Only if empty is the rest set.
  std::string remedy;
  std::size_t preference = 0;  ///< Its place in TAGWIRE_DEVICES.
  GidEntry gid_entry;          ///< The chosen one, as first surveyed.
  std::uint8_t gid_index = 0;
  std::uint16_t partition_index = 0;
  PortAddress address;
  bool raw = false;  ///< It is used for raw Ethernet, which needs no address of this kind.
};

/// Puts the best first and the rejected last.
void rank(std::vector<Port>& ports);
/// The first of `ranked`. Throws Error with every port's reason if none can be used.
const Port& best_of(std::span<const Port> ranked);

}  // namespace tagwire::verbs
