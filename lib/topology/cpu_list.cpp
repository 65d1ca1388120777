#include "lib/topology/cpu_list.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "tagwire/types.hpp"

namespace tagwire {
namespace {

const char* noun_for(hwloc_obj_type_t type) {
  return type == HWLOC_OBJ_PU ? "hardware thread" : type == HWLOC_OBJ_CORE ? "core" : "socket";
}

}  // namespace

CpuList::CpuList(std::string_view text) : text_(text) {
  for (const std::string& term : split_at(';', text)) {
    const std::size_t colon = term.find(':');
    if (colon == std::string_view::npos) {
      terms_.push_back({false, {}, parse_ranges(term)});
    } else {
      terms_.push_back(
          {true, parse_ranges(term.substr(0, colon)), parse_ranges(term.substr(colon + 1))});
    }
  }
}

CpuList::Ranges CpuList::parse_ranges(std::string_view text) const {
  Ranges ranges;
  if (trimmed(text) == "*") return ranges;
  for (const std::string& item : split_at(',', text)) {
    const std::vector<std::string> ends = split_at('-', item);
    const auto first = whole_number<unsigned>(trimmed(ends.front()));
    const auto last = whole_number<unsigned>(trimmed(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last) {
      throw std::invalid_argument(
          fmt::format("'{}' is not a list of cores such as 0,2-3 or, for socket 1, 1:0-2", text_));
    }
    ranges.push_back({*first, *last});
  }
  return ranges;
}

std::vector<hwloc_obj_t> CpuList::select(const Ranges& ranges, hwloc_topology_t topology,
                                         const hwloc_obj& parent, int depth) const {
  std::vector<hwloc_obj_t> all;
  for (hwloc_obj_t it = nullptr;
       (it = hwloc_get_next_obj_inside_cpuset_by_depth(topology, parent.cpuset, depth, it));) {
    all.push_back(it);
  }
  if (ranges.empty()) return all;
  std::vector<hwloc_obj_t> listed;
  for (const auto [first, last] : ranges) {
    if (last >= all.size()) {
      throw Error(Errc::bad_argument,
                  fmt::format("'{}' names {} {}, but the {} has {}, numbered from 0", text_,
                              noun_for(hwloc_get_depth_type(topology, depth)), last,
                              parent.parent == nullptr ? "host" : "socket", all.size()));
    }
    listed.insert(listed.end(), all.begin() + first, all.begin() + last + 1);
  }
  return listed;
}

CpuSet CpuList::resolve(hwloc_topology_t topology, int depth, hwloc_const_bitmap_t allowed) const {
  const hwloc_obj& host = *hwloc_get_root_obj(topology);
  const int socket_depth = std::max(hwloc_get_type_depth(topology, HWLOC_OBJ_PACKAGE), 0);
  CpuSet cpus = new_cpuset();
  bool outside = false;
  for (const Term& term : terms_) {
    for (const hwloc_obj* parent :
         select(term.sockets, topology, host, term.within_sockets ? socket_depth : 0)) {
      for (const hwloc_obj* cpu : select(term.cpus, topology, *parent, depth)) {
        outside |= !term.cpus.empty() && hwloc_bitmap_intersects(cpu->cpuset, allowed) == 0;
        hwloc_bitmap_or(cpus.get(), cpus.get(), cpu->cpuset);
      }
    }
  }
  hwloc_bitmap_and(cpus.get(), cpus.get(), allowed);
  if (outside || hwloc_bitmap_iszero(cpus.get()) != 0) {
    throw Error(Errc::bad_argument,
                fmt::format("'{}' names a {} outside the cpuset that the job was given", text_,
                            noun_for(hwloc_get_depth_type(topology, depth))));
  }
  return cpus;
}

}  // namespace tagwire
