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
  // Without groups, the NUMA nodes within a package would all seem to have all of its cores.
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  checked(hwloc_topology_load(raw), "discover this node's cores");
  return topology;
}

Placement::Placement(std::size_t ranks, const Rules& rules) : topology_(discover_cores()) {
  checked(hwloc_get_cpubind(topology_.get(), given_.get(), HWLOC_CPUBIND_THREAD),
          "read the cpuset");
  std::vector<Part> parts = parts_at(rules.spread);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    hwloc_bitmap_t seat = seats_.emplace_back(new_cpuset()).get();
    for (std::uint32_t taken = 0; taken < rules.cores; ++taken) {
      const hwloc_obj* core = claim_core(parts, rank);
      if (core == nullptr) break;
      add_core(seat, *core, rules.binding == Level::hwthread);
    }
  }
  crowded_ = claims_.size() < ranks;
  if (claims_.size() < ranks * rules.cores || rules.binding == Level::node) seats_.clear();
  if (rules.binding <= Level::core) return;
  for (const Part& part : parts_at(rules.binding)) {
    for (const CpuSet& seat : seats_) {
      if (hwloc_bitmap_intersects(seat.get(), part.cpus.get()) != 0)
        hwloc_bitmap_or(seat.get(), seat.get(), part.cpus.get());
    }
  }
}

std::vector<Placement::Part> Placement::parts_at(Level level) const {
  const hwloc_obj_type_t type = level == Level::numa      ? HWLOC_OBJ_NUMANODE
                                : level == Level::package ? HWLOC_OBJ_PACKAGE
                                                          : HWLOC_OBJ_MACHINE;
  // Several kinds of memory may be near the same cores, and some cores may be in no such part.
  const CpuSet left(hwloc_bitmap_dup(given_.get()), hwloc_bitmap_free);
  std::vector<Part> parts;
  const auto add = [&](hwloc_const_bitmap_t cpus) {
    if (hwloc_bitmap_intersects(left.get(), cpus) == 0) return;
    hwloc_bitmap_and(parts.emplace_back(Part{new_cpuset()}).cpus.get(), left.get(), cpus);
    hwloc_bitmap_andnot(left.get(), left.get(), cpus);
  };
  for (hwloc_obj_t it = nullptr;
       (it = hwloc_get_next_obj_by_type(topology_.get(), type, it)) != nullptr;) {
    add(it->cpuset);
  }
  add(given_.get());
  return parts;
}

hwloc_obj_t Placement::claim_core(std::vector<Part>& parts, std::size_t first) {
  const int depth = hwloc_get_type_or_below_depth(topology_.get(), HWLOC_OBJ_CORE);
  for (std::size_t turn = 0; turn < parts.size(); ++turn) {
    Part& part = parts[(first + turn) % parts.size()];
    while (!part.used_up) {
      part.core = hwloc_get_next_obj_covering_cpuset_by_depth(topology_.get(), part.cpus.get(),
                                                              depth, part.core);
      part.used_up = part.core == nullptr;
      if (Fd held = part.used_up ? Fd{} : claim(*part.core)) {
        claims_.push_back(std::move(held));
        return part.core;
      }
    }
  }
  return nullptr;
}

void Placement::add_core(hwloc_bitmap_t seat, const hwloc_obj& core, bool one_thread) const {
  const CpuSet threads = new_cpuset();
  hwloc_bitmap_and(threads.get(), core.cpuset, given_.get());
  if (one_thread) hwloc_bitmap_singlify(threads.get());
  hwloc_bitmap_or(seat, seat, threads.get());
}

std::string Placement::cpuset_of(std::size_t local_rank) const {
  if (seats_.empty()) return {};
  const hwloc_bitmap_s* seat = seats_[local_rank].get();
  std::string text(hwloc_bitmap_list_snprintf(nullptr, 0, seat), '\0');
  hwloc_bitmap_list_snprintf(text.data(), text.size() + 1, seat);
  return text;
}

bool Placement::bind(std::size_t local_rank) const {
  return seats_.empty() ||
         hwloc_set_cpubind(topology_.get(), seats_[local_rank].get(), HWLOC_CPUBIND_THREAD) == 0;
}

}  // namespace tagwire
