#include "lib/topology/locator.hpp"

#include <fmt/core.h>

#include "lib/topology/handles.hpp"

namespace tagwire {
namespace {

HwlocTopology discover_devices() {
  HwlocTopology topology = new_topology();
  hwloc_topology_t raw = topology.get();
  // A device may be next to cores that this job may not use.
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  for (const auto type : {HWLOC_OBJ_BRIDGE, HWLOC_OBJ_PCI_DEVICE}) {
    hwloc_topology_set_type_filter(raw, type, HWLOC_TYPE_FILTER_KEEP_ALL);
  }
  checked(hwloc_topology_load(raw), "discover this node's devices");
  return topology;
}

CpuSet processors_of(hwloc_topology_t topology, const Seat& seat) {
  CpuSet set = new_cpuset();
  if (seat.cpuset.empty()) {
    checked(hwloc_get_cpubind(topology, set.get(), HWLOC_CPUBIND_THREAD), "read the cpuset");
  } else if (hwloc_bitmap_list_sscanf(set.get(), seat.cpuset.c_str()) != 0) {
    hwloc_bitmap_zero(set.get());
  }
  hwloc_bitmap_and(set.get(), set.get(), hwloc_topology_get_topology_cpuset(topology));
  if (hwloc_bitmap_iszero(set.get()) != 0) {
    throw Error(Errc::bad_argument,
                fmt::format("the cpuset '{}' names no processor of this node", seat.cpuset));
  }
  return set;
}

double share_outside(const CpuSet& processors, const hwloc_obj& object) {
  const CpuSet outside = new_cpuset();
  hwloc_bitmap_andnot(outside.get(), processors.get(), object.cpuset);
  return static_cast<double>(hwloc_bitmap_weight(outside.get())) /
         hwloc_bitmap_weight(processors.get());
}

bool is_pci_bridge(const hwloc_obj& object) {
  return object.type == HWLOC_OBJ_BRIDGE &&
         object.attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI;
}

Location locate(hwloc_topology_t topology, const CpuSet& processors, const std::string& address) {
  hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology, address.c_str());
  if (device == nullptr) return {};
  while (is_pci_bridge(*device->parent)) device = device->parent;
  Location location{.uplink = device->gp_index};
  hwloc_obj_t home = hwloc_get_non_io_ancestor_obj(topology, device);
  if (home == hwloc_get_root_obj(topology)) return location;
  hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, home);
  location.distance = share_outside(processors, *home) +
                      share_outside(processors, package != nullptr ? *package : *home);
  return location;
}

// The core says more than the rank: ranks may be dealt out to the packages in turn.
std::size_t turn_of(hwloc_topology_t topology, const CpuSet& processors, const Seat& seat) {
  hwloc_obj_t core = hwloc_get_obj_covering_cpuset(topology, processors.get());
  while (core != nullptr && core->type != HWLOC_OBJ_CORE) core = core->parent;
  return core != nullptr ? core->logical_index : static_cast<std::size_t>(seat.local_rank);
}

}  // namespace
}  // namespace tagwire

extern "C" [[gnu::visibility("default")]] tagwire::LocateDevices tagwire_locate_devices;

std::size_t tagwire_locate_devices(const tagwire::Seat& seat,
                                   std::span<const std::string> pci_addresses,
                                   std::span<tagwire::Location> locations) {
  using namespace tagwire;
  const HwlocTopology topology = discover_devices();
  const CpuSet processors = processors_of(topology.get(), seat);
  for (std::size_t i = 0; i < pci_addresses.size(); ++i) {
    locations[i] = locate(topology.get(), processors, pci_addresses[i]);
  }
  return turn_of(topology.get(), processors, seat);
}
