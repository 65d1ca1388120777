#include "lib/topology/placement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>

#include "lib/base/local_socket.hpp"
#include "lib/topology/cpu_list.hpp"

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

hwloc_obj_type_t type_at(Placement::Level level) {
  switch (level) {
    case Placement::Level::hwthread: return HWLOC_OBJ_PU;
    case Placement::Level::core: return HWLOC_OBJ_CORE;
    case Placement::Level::l2cache: return HWLOC_OBJ_L2CACHE;
    case Placement::Level::l3cache: return HWLOC_OBJ_L3CACHE;
    case Placement::Level::numa: return HWLOC_OBJ_NUMANODE;
    case Placement::Level::package: return HWLOC_OBJ_PACKAGE;
    default: return HWLOC_OBJ_MACHINE;
  }
}

}  // namespace

Placement::Cores Placement::discover_cores(const Rules& rules) {
  const WithoutPlugins without_plugins;
  HwlocTopology topology = new_topology();
  hwloc_topology_t raw = topology.get();
  hwloc_topology_set_all_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
  // Caches take long to discover, so they are left out unless a rule names them.
  for (const Level level :
       {Level::package, Level::core, rules.spread, rules.ranking, rules.binding}) {
    hwloc_topology_set_type_filter(raw, type_at(level), HWLOC_TYPE_FILTER_KEEP_ALL);
  }
  // Without groups, the NUMA nodes within a package would all seem to have all of its cores.
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  checked(hwloc_topology_load(raw), "discover this node's cores");
  return topology;
}

Placement::Placement(std::size_t ranks, const Rules& rules, const Lists& lists, Cores cores)
    : rules_(rules), topology_(cores ? std::move(cores) : discover_cores(rules)) {
  checked(hwloc_get_cpubind(topology_.get(), given_.get(), HWLOC_CPUBIND_THREAD),
          "read the cpuset");
  if (!lists.job.empty()) {
    given_ = CpuList{lists.job}.resolve(topology_.get(), cpu_depth(), given_.get());
  }
  if (lists.ranks.empty()) {
    seat_by_rules(ranks);
  } else {
    seat_as_listed(lists.ranks);
  }
  crowded_ = claimed_cpus_ < ranks;
  if (rules.binding == Level::node) seats_.clear();
  if (rules.ranking != Level::node) renumber_seats();
  if (rules.binding > rules.cpu) widen_seats();
  // Ranks without CPUs of their own still keep to the job's list.
  while (!lists.job.empty() && seats_.size() < ranks) {
    seats_.emplace_back(hwloc_bitmap_dup(given_.get()), hwloc_bitmap_free);
  }
}

std::size_t Placement::capacity() const {
  if (rules_.per_part != 0) return rules_.per_part * parts_at(rules_.spread).size();
  return std::max<std::size_t>(parts_at(rules_.cpu).size() / rules_.cpus, 1);
}

void Placement::seat_by_rules(std::size_t ranks) {
  std::vector<Part> parts = parts_at(rules_.spread);
  const CpuSet threads = new_cpuset();
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    hwloc_bitmap_t seat = seats_.emplace_back(new_cpuset()).get();
    for (std::uint32_t taken = 0; taken < rules_.cpus; ++taken) {
      const hwloc_obj* cpu = claim_cpu(parts, rank / std::max(rules_.per_part, 1U));
      if (cpu == nullptr) return seats_.clear();
      hwloc_bitmap_and(threads.get(), cpu->cpuset, given_.get());
      if (rules_.binding == Level::hwthread) hwloc_bitmap_singlify(threads.get());
      hwloc_bitmap_or(seat, seat, threads.get());
    }
  }
}

void Placement::seat_as_listed(const std::vector<std::string>& lists) {
  std::vector<Part> listed;
  hwloc_bitmap_t all = listed.emplace_back(Part{new_cpuset()}).cpus.get();
  for (const std::string& list : lists) {
    seats_.push_back(CpuList{list}.resolve(topology_.get(), cpu_depth(), given_.get()));
    hwloc_bitmap_or(all, all, seats_.back().get());
  }
  while (claim_cpu(listed, 0) != nullptr) {
  }
}

void Placement::renumber_seats() {
  const std::vector<Part> parts = parts_at(rules_.ranking);
  std::vector<std::size_t> turns(parts.size());
  std::map<std::pair<std::size_t, std::size_t>, CpuSet> by_turn_and_part;
  for (CpuSet& seat : seats_) {
    const auto holds_seat = [&](const Part& part) {
      return hwloc_bitmap_intersects(part.cpus.get(), seat.get()) != 0;
    };
    const std::size_t part = std::ranges::find_if(parts, holds_seat) - parts.begin();
    // Ranks that share a core follow one another.
    const std::size_t turn = turns.at(part)++;
    by_turn_and_part.emplace(
        rules_.ranking <= Level::core ? std::pair{part, turn} : std::pair{turn, part},
        std::move(seat));
  }
  seats_.clear();
  for (auto& [order, seat] : by_turn_and_part) seats_.push_back(std::move(seat));
}

void Placement::widen_seats() {
  for (const Part& part : parts_at(rules_.binding)) {
    for (const CpuSet& seat : seats_) {
      if (hwloc_bitmap_intersects(seat.get(), part.cpus.get()) != 0)
        hwloc_bitmap_or(seat.get(), seat.get(), part.cpus.get());
    }
  }
}

std::vector<Placement::Part> Placement::parts_at(Level level) const {
  // Several kinds of memory may be near the same cores, and some cores may be in no such part.
  const CpuSet left(hwloc_bitmap_dup(given_.get()), hwloc_bitmap_free);
  std::vector<Part> parts;
  const auto add = [&](hwloc_const_bitmap_t cpus) {
    if (hwloc_bitmap_intersects(left.get(), cpus) == 0) return;
    hwloc_bitmap_and(parts.emplace_back(Part{new_cpuset()}).cpus.get(), left.get(), cpus);
    hwloc_bitmap_andnot(left.get(), left.get(), cpus);
  };
  const int depth = level <= Level::core
                        ? hwloc_get_type_or_below_depth(topology_.get(), type_at(level))
                        : hwloc_get_type_depth(topology_.get(), type_at(level));
  for (hwloc_obj_t it = nullptr;
       (it = hwloc_get_next_obj_by_depth(topology_.get(), depth, it)) != nullptr;) {
    add(it->cpuset);
  }
  add(given_.get());
  return parts;
}

int Placement::cpu_depth() const {
  return hwloc_get_type_or_below_depth(topology_.get(), type_at(rules_.cpu));
}

hwloc_obj_t Placement::claim_cpu(std::vector<Part>& parts, std::size_t first) {
  for (std::size_t turn = 0; turn < parts.size(); ++turn) {
    Part& part = parts[(first + turn) % parts.size()];
    while (!part.used_up) {
      part.tried = hwloc_get_next_obj_covering_cpuset_by_depth(topology_.get(), part.cpus.get(),
                                                               cpu_depth(), part.tried);
      part.used_up = part.tried == nullptr;
      if (!part.used_up && claim_core_of(*part.tried)) {
        ++claimed_cpus_;
        return part.tried;
      }
    }
  }
  return nullptr;
}

bool Placement::claim_core_of(const hwloc_obj& cpu) {
  const hwloc_obj& core = cpu.parent->type == HWLOC_OBJ_CORE ? *cpu.parent : cpu;
  const auto [claim, is_new] = claims_.try_emplace(hwloc_bitmap_first(core.complete_cpuset));
  if (is_new) {
    Fd holder = datagram_socket(SOCK_CLOEXEC);
    const AbstractName name(fmt::format("tagwire-core-{}", claim->first));
    if (name.bind(holder.get())) claim->second = std::move(holder);
  }
  return static_cast<bool>(claim->second);
}

std::string Placement::cpuset_of(std::size_t local_rank) const {
  return seats_.empty() ? "" : as_list(seats_[local_rank].get());
}

bool Placement::bind(std::size_t local_rank) const {
  return seats_.empty() ||
         hwloc_set_cpubind(topology_.get(), seats_[local_rank].get(), HWLOC_CPUBIND_THREAD) == 0;
}

}  // namespace tagwire
