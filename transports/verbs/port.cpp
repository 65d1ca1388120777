#include "transports/verbs/port.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "lib/transport/wire.hpp"
#include "tagwire/types.hpp"

namespace tagwire::verbs {
namespace {

constexpr std::uint8_t hop_limit = 64;
/// DSCP 26 with ECN, which lossless fabrics are commonly set up for.
constexpr std::uint8_t usual_roce_class = 106;

struct Objection {
  std::string reason;  ///< Empty if there is none.
  std::string remedy;
};

Objection unfitness(const PortFacts& port) {
  if (!port.trouble.empty()) return {port.trouble, "check the permissions in /dev/infiniband"};
  if (port.transport != IBV_TRANSPORT_IB)
    return {"is neither InfiniBand nor RoCE", "use it through ofi"};
  if (port.attributes.state != IBV_PORT_ACTIVE)
    return {"is not active", "check its cable, and its interface or the subnet manager"};
  if (mtu_bytes(port.attributes.active_mtu) < Wire::least_mtu) {
    return {fmt::format("has an MTU under {}", Wire::least_mtu), "raise the MTU"};
  }
  return {};
}

/// Keeps the GIDs that the first fitting item of TAGWIRE_DEVICES allows, and returns its place.
std::optional<std::size_t> narrow(std::vector<GidEntry>& gids, const Port& port,
                                  std::span<const std::string> devices) {
  if (devices.empty()) return 0;
  for (std::size_t place = 0; place < devices.size(); ++place) {
    const std::string& item = devices[place];
    if (item == port.device || item == port.name) return place;
    const auto other = [&](const GidEntry& it) {
      return it.interface != item && gid_text(it.gid) != item;
    };
    if (std::all_of(gids.begin(), gids.end(), other)) continue;
    std::erase_if(gids, other);
    return place;
  }
  return std::nullopt;
}

auto drawbacks(const GidEntry& it) {
  // On InfiniBand the first is the port's own, and the others are aliases.
  const bool roce = it.type != IBV_GID_TYPE_IB;
  return std::tuple{it.type == IBV_GID_TYPE_ROCE_V1, roce && is_link_local(it.gid),
                    !is_ipv4(it.gid), it.index};
}

Objection choose_gid(Port& port, const Settings& settings) {
  std::vector<GidEntry> gids = port.gids;
  const auto place = narrow(gids, port, settings.devices);
  if (!place) return {"is not in TAGWIRE_DEVICES", "name it there"};
  const auto wanted = settings.verbs_gid_index;
  std::erase_if(gids, [&](const GidEntry& it) {
    return wanted ? it.index != *wanted : it.index > UINT8_MAX;
  });
  if (gids.empty()) {
    if (!wanted) return {"has no GID", "give its interface an address"};
    return {fmt::format("has no GID at TAGWIRE_VERBS_GID_INDEX={}", *wanted), "choose another"};
  }
  const GidEntry& best = *std::ranges::min_element(gids, {}, drawbacks);
  port.preference = *place;
  port.gid_entry = best;
  port.gid_index = static_cast<std::uint8_t>(best.index);
  port.address.gid = best.gid;
  port.address.gid_type = best.type;
  return {};
}

Objection choose_partition(Port& port, const Settings& settings) {
  const auto wanted = settings.verbs_partition;
  for (const std::uint16_t membership : {full_member, std::uint16_t{0}}) {
    const auto found = std::ranges::find_if(port.partitions, [&](std::uint16_t key) {
      return (key & full_member) == membership && partition_of(key) != 0 &&
             partition_of(key) == partition_of(wanted.value_or(key));
    });
    if (found == port.partitions.end()) continue;
    port.partition_index = static_cast<std::uint16_t>(found - port.partitions.begin());
    port.address.partition = *found;
    return {};
  }
  return {wanted ? fmt::format("is not in TAGWIRE_VERBS_PARTITION={:#x}", *wanted)
                 : "is in no partition",
          "have the subnet manager add it"};
}

/// Differs between ports that may not reach each other. Most InfiniBand fabrics keep the default
/// prefix, so only IPoIB's subnet or the subnet manager's LID tells them apart.
std::uint32_t network_of(const Port& port) {
  const PortAddress& address = port.address;
  std::string subnet = port.gid_entry.subnet;
  Gid prefix{};
  if (address.gid_type == IBV_GID_TYPE_IB) {
    std::copy_n(address.gid.begin(), 8, prefix.begin());
    if (subnet.empty()) subnet = std::to_string(port.attributes.sm_lid);
  }
  return network_id(fmt::format("{} {} {} {} {}", static_cast<int>(address.gid_type),
                                partition_of(address.partition), is_ipv4(address.gid),
                                gid_text(prefix), subnet));
}

}  // namespace

Port::Port(PortFacts facts, const Settings& settings)
    : PortFacts(std::move(facts)),
      name(number == 0 ? device : fmt::format("{}:{}", device, number)),
      adapter(adapter_of(pci_id)),
      pace(pace_of(attributes, adapter)) {
  Objection objection = unfitness(*this);
  if (objection.reason.empty()) objection = choose_gid(*this, settings);
  if (objection.reason.empty()) objection = choose_partition(*this, settings);
  rejection = std::move(objection.reason);
  remedy = std::move(objection.remedy);
  address.lid = attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? 0 : attributes.lid;
  address.mtu = attributes.active_mtu;
}

DeviceInfo Port::info() const {
  return {name,       pci_address, {pace.bandwidth, pace.latency, {network_of(*this)}},
          preference, rejection,   remedy};
}

ibv_ah_attr Port::path_to(const PortAddress& peer, const Settings& settings) const {
  if (const std::string obstacle = obstacle_between(address, peer); !obstacle.empty()) {
    throw Error(Errc::unreachable,
                fmt::format("{} does not reach {}: {}", name, peer.text(), obstacle));
  }
  ibv_ah_attr path{};
  path.dlid = peer.lid;
  path.sl = settings.verbs_service_level;
  path.port_num = number;
  if (address.gid_type != IBV_GID_TYPE_IB || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    path.is_global = 1;
    std::ranges::copy(peer.gid, path.grh.dgid.raw);
    path.grh.sgid_index = gid_index;
    path.grh.hop_limit = hop_limit;
    path.grh.traffic_class = settings.verbs_traffic_class.value_or(
        address.gid_type == IBV_GID_TYPE_ROCE_V2 ? traffic_class.value_or(usual_roce_class) : 0);
  }
  return path;
}

bool Port::find_address(const PortFacts& now) {
  if (now.attributes.state != IBV_PORT_ACTIVE) return false;
  if (raw) return true;
  if (address.lid != 0 && now.attributes.lid != address.lid) return false;
  // VLANs may share a GID, so the interface counts too.
  const auto gid = std::ranges::find_if(now.gids, [&](const GidEntry& it) {
    return it.gid == address.gid && it.type == address.gid_type && it.index <= UINT8_MAX &&
           (it.type == IBV_GID_TYPE_IB || it.interface == gid_entry.interface);
  });
  const auto key = std::ranges::find(now.partitions, address.partition);
  if (gid == now.gids.end() || key == now.partitions.end()) return false;
  gid_index = static_cast<std::uint8_t>(gid->index);
  partition_index = static_cast<std::uint16_t>(key - now.partitions.begin());
  return true;
}

void rank(std::vector<Port>& ports) {
  std::ranges::sort(ports, {}, [](const Port& it) {
    return std::tuple{!it.rejection.empty(),    it.preference,   it.adapter.rank == 0,
                      -it.pace.bandwidth,       it.pace.latency, -it.adapter.rank,
                      std::string_view{it.name}};
  });
}

const Port& best_of(std::span<const Port> ranked) {
  if (ranked.empty()) throw Error(Errc::unreachable, "there is no RDMA device");
  if (ranked.front().rejection.empty()) return ranked.front();
  std::string reasons;
  for (const Port& port : ranked) {
    reasons += fmt::format("{}{} {}", reasons.empty() ? "" : ", ", port.name, port.rejection);
  }
  throw Error(Errc::unreachable, "no RDMA port can be used: " + reasons);
}

}  // namespace tagwire::verbs
