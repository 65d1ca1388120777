// Owners of hwloc's objects.
#pragma once

#include <hwloc.h>

#include <memory>
#include <string>

#include "lib/base/system.hpp"

namespace tagwire {

using HwlocTopology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

inline CpuSet new_cpuset() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

/// Such as "0-3,8".
inline std::string as_list(hwloc_const_bitmap_t set) {
  std::string text(hwloc_bitmap_list_snprintf(nullptr, 0, set), '\0');
  hwloc_bitmap_list_snprintf(text.data(), text.size() + 1, set);
  return text;
}

/// Not yet loaded. Throws Error.
inline HwlocTopology new_topology() {
  hwloc_topology_t raw = nullptr;
  checked(hwloc_topology_init(&raw), "start hwloc");
  // The x86 component visits every processor, waiting for the busy ones, to add nothing we use.
  hwloc_topology_set_components(raw, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  return {raw, hwloc_topology_destroy};
}

}  // namespace tagwire
