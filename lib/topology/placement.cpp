#include "lib/topology/placement.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "lib/base/local_socket.hpp"

namespace tagwire {
namespace {

/// Keeps hwloc from loading its plugins, which pull in XML, PCI and GPU libraries.
class WithoutPlugins {
 public:
  WithoutPlugins() {
    if (const char* value = std::getenv(variable)) original_ = value;
    setenv(variable, "", 1);
  }
  WithoutPlugins(const WithoutPlugins&) = delete;
  WithoutPlugins& operator=(const WithoutPlugins&) = delete;
  ~WithoutPlugins() {
    if (original_) {
      setenv(variable, original_->c_str(), 1);
    } else {
      unsetenv(variable);
    }
  }

 private:
  static constexpr const char* variable = "HWLOC_PLUGINS_PATH";
  std::optional<std::string> original_;
};

/// Returns no descriptor if another job holds the core.
Fd claim(const hwloc_obj& core) {
  Fd holder = datagram_socket(SOCK_CLOEXEC);
  const AbstractName name(fmt::format("tagwire-core-{}", hwloc_bitmap_first(core.complete_cpuset)));
  return name.bind(holder.get()) ? std::move(holder) : Fd();
}

}  // namespace

HwlocTopology Placement::discover_cores() {
  const WithoutPlugins without_plugins;
  HwlocTopology topology = new_topology();
  hwloc_topology_t raw = topology.get();
  hwloc_topology_set_all_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
  for (const auto type : {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_CORE}) {
    hwloc_topology_set_type_filter(raw, type, HWLOC_TYPE_FILTER_KEEP_ALL);
  }
  checked(hwloc_topology_load(raw), "discover this node's cores");
  return topology;
}

Placement::Placement(std::size_t ranks, bool bind) : topology_(discover_cores()) {
  hwloc_topology_t topology = topology_.get();
  const CpuSet given(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  checked(hwloc_get_cpubind(topology, given.get(), HWLOC_CPUBIND_THREAD), "read the cpuset");

  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  hwloc_obj_t core = nullptr;
  while (cores_.size() < ranks && (core = hwloc_get_next_obj_covering_cpuset_by_depth(
                                       topology, given.get(), depth, core)) != nullptr) {
    Fd held = claim(*core);
    if (!held) continue;
    claims_.push_back(std::move(held));
    cores_.emplace_back(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    hwloc_bitmap_and(cores_.back().get(), core->cpuset, given.get());
  }
  crowded_ = cores_.size() < ranks;
  if (crowded_ || !bind) cores_.clear();
}

std::string Placement::cpuset_of(std::size_t local_rank) const {
  if (cores_.empty()) return {};
  const hwloc_bitmap_s* core = cores_[local_rank].get();
  std::string text(hwloc_bitmap_list_snprintf(nullptr, 0, core), '\0');
  hwloc_bitmap_list_snprintf(text.data(), text.size() + 1, core);
  return text;
}

bool Placement::bind(std::size_t local_rank) const {
  return cores_.empty() ||
         hwloc_set_cpubind(topology_.get(), cores_[local_rank].get(), HWLOC_CPUBIND_THREAD) == 0;
}

}  // namespace tagwire
