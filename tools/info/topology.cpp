#include <fmt/core.h>

#include <array>

#include "lib/topology/handles.hpp"
#include "tools/info/report.hpp"

namespace tagwire::info {
namespace {

bool is_network_device(const hwloc_obj& object) {
  if (object.type == HWLOC_OBJ_PCI_DEVICE) {
    constexpr unsigned network_class = 0x02;
    constexpr unsigned infiniband = 0x0c06;
    const unsigned pci_class = object.attr->pcidev.class_id;
    return pci_class >> 8 == network_class || pci_class == infiniband;
  }
  return object.type == HWLOC_OBJ_OS_DEVICE &&
         (object.attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK ||
          object.attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS);
}

/// Null for what is of no interest: cores, and the parts of the PCI tree that lead to no network.
Json describe(hwloc_topology_t topology, hwloc_obj& object) {
  if (object.type == HWLOC_OBJ_CORE || object.type == HWLOC_OBJ_PU) return nullptr;
  Json children = Json::array();
  for (hwloc_obj_t child = nullptr;
       (child = hwloc_get_next_child(topology, &object, child)) != nullptr;) {
    if (Json it = describe(topology, *child); !it.is_null()) children.push_back(std::move(it));
  }
  const bool io = hwloc_obj_type_is_io(object.type) != 0;
  if (io && children.empty() && !is_network_device(object)) return nullptr;

  std::array<char, 64> type{};
  hwloc_obj_type_snprintf(type.data(), type.size(), &object, 0);
  Json node{{"type", type.data()}};
  if (object.type == HWLOC_OBJ_PCI_DEVICE) {
    const auto& pci = object.attr->pcidev;
    node["name"] = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
  } else if (object.type == HWLOC_OBJ_OS_DEVICE && object.name != nullptr) {
    node["name"] = object.name;
  } else if (object.type == HWLOC_OBJ_PACKAGE || object.type == HWLOC_OBJ_NUMANODE) {
    node["name"] = std::to_string(object.os_index);
  }
  if (!io) {
    node["cores"] = hwloc_get_nbobjs_inside_cpuset_by_type(topology, object.cpuset, HWLOC_OBJ_CORE);
    node["cpuset"] = as_list(object.cpuset);
  }
  node["children"] = std::move(children);
  return node;
}

}  // namespace

Json describe_topology() {
  const HwlocTopology topology = new_topology();
  hwloc_topology_t raw = topology.get();
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_cache_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_io_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_ALL);
  checked(hwloc_topology_load(raw), "discover this node's topology");
  return describe(raw, *hwloc_get_root_obj(raw));
}

}  // namespace tagwire::info
