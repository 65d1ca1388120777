#include "lib/topology/resources.hpp"

#include <string>

#include "lib/topology/handles.hpp"

namespace tagwire {
namespace {

HwlocTopology discover_resources() {
  HwlocTopology topology = new_topology();
  // Processes in different control groups must number the parts alike.
  hwloc_topology_set_flags(topology.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  checked(hwloc_topology_load(topology.get()), "discover this node's hardware");
  return topology;
}

/// NUMA nodes may overlap, as when two kinds of memory are near the same cores. The one with the
/// fewest processors then counts.
std::int32_t instance_around(hwloc_topology_t topology, const std::string& type_name,
                             const CpuSet& binding) {
  hwloc_obj_type_t type{};
  if (hwloc_type_sscanf(type_name.c_str(), &type, nullptr, 0) != 0 ||
      hwloc_get_nbobjs_by_type(topology, type) <= 0) {
    return no_instances;
  }
  const hwloc_obj* smallest = nullptr;
  for (hwloc_obj_t it = nullptr;
       (it = hwloc_get_next_obj_by_type(topology, type, it)) != nullptr;) {
    if (hwloc_bitmap_intersects(binding.get(), it->cpuset) == 0) continue;
    if (hwloc_bitmap_isincluded(binding.get(), it->cpuset) == 0) return several_instances;
    if (smallest == nullptr ||
        hwloc_bitmap_weight(it->cpuset) < hwloc_bitmap_weight(smallest->cpuset)) {
      smallest = it;
    }
  }
  return smallest != nullptr ? static_cast<std::int32_t>(smallest->logical_index)
                             : several_instances;
}

}  // namespace
}  // namespace tagwire

extern "C" [[gnu::visibility("default")]] tagwire::FindResources tagwire_find_resources;

void tagwire_find_resources(tagwire::ResourceInstances& instances) {
  using namespace tagwire;
  // Kept for good: discovery is slow on large nodes, and exit handlers may still ask.
  static hwloc_topology* const topology = discover_resources().release();
  const CpuSet binding = new_cpuset();
  checked(hwloc_get_cpubind(topology, binding.get(), HWLOC_CPUBIND_PROCESS), "read the cpuset");
  hwloc_bitmap_and(binding.get(), binding.get(), hwloc_topology_get_topology_cpuset(topology));
  for (std::size_t type = 0; type < instances.size(); ++type) {
    instances[type] = instance_around(topology, std::string{resource_types[type]}, binding);
  }
}
