#include "tools/run/mapping.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"

namespace tagwire::run {
namespace {

using Level = Placement::Level;

constexpr int most_cores = 4096;

/// Takes the next of the fields that colons separate off the front.
std::string_view take_field(std::string_view& text) {
  const std::string_view field = text.substr(0, text.find(':'));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

int count_in(std::string_view text, int most, const char* what) {
  const auto count = whole_number<int>(text);
  if (count && *count >= 1 && *count <= most) return *count;
  refuse("'{}' is not a number of {} from 1 to {}", text, what, most);
}

constexpr std::string_view part_names = "hwthread, core, l2cache, l3cache, numa, socket, package";

std::optional<Level> part_named(std::string_view name) {
  static const std::map<std::string_view, Level> parts{
      {"hwthread", Level::hwthread}, {"core", Level::core}, {"l2cache", Level::l2cache},
      {"l3cache", Level::l3cache},   {"numa", Level::numa}, {"socket", Level::package},
      {"package", Level::package}};
  const auto found = parts.find(name);
  return found == parts.end() ? std::nullopt : std::optional{found->second};
}

/// Keeps each host's number of ranks, and takes the hosts in turn.
void deal_out(std::vector<std::size_t>& places, std::size_t hosts) {
  std::vector<int> turns(hosts);
  std::vector<std::pair<int, std::size_t>> order;
  order.reserve(places.size());
  for (const std::size_t host : places) order.emplace_back(turns[host]++, host);
  std::ranges::sort(order);
  std::ranges::transform(order, places.begin(), [](const auto& it) { return it.second; });
}

}  // namespace

Level parse_binding(std::string_view text) {
  const std::string lower = lowered(text);
  std::string_view rest = lower;
  const std::string_view what = take_field(rest);
  const auto level = what == "none" ? Level::node : part_named(what);
  if (!level) refuse("expected one of {}, none, not '{}'", part_names, text);
  while (!rest.empty()) {
    // Both ask for no error where ranks cannot be bound, and there never is one.
    const std::string_view modifier = take_field(rest);
    if (modifier != "overload-allowed" && modifier != "if-supported") {
      refuse("'{}' may be followed by :OVERLOAD-ALLOWED or :IF-SUPPORTED, not by :{}", what,
             modifier);
    }
  }
  return *level;
}

Mapping Mapping::parse(std::string_view text) {
  std::string lower = lowered(text);
  std::ranges::replace(lower, ',', ':');  // Open MPI 4 has commas between modifiers.
  std::string_view rest = lower;
  Mapping mapping;
  std::string_view how = rest.starts_with("pe=") ? "" : take_field(rest);
  if (how == "ppr") {
    mapping.per_part = count_in(take_field(rest), most_ranks, "ranks");
    how = take_field(rest);
    if (how != "node" && !part_named(how)) {
      refuse("ppr:N: must be followed by one of {}, node, not by '{}'", part_names, how);
    }
  }
  if (const auto part = part_named(how)) {
    // Taking the CPUs in turn is what filling a host does.
    if (*part > Level::core || mapping.per_part != 0) mapping.spread = *part;
    mapping.hwthreads = *part == Level::hwthread;
  } else if (how == "node") {
    mapping.by_node = mapping.per_part == 0;
  } else if (how != "slot" && (!how.empty() || rest.empty())) {
    refuse("'{}' is not slot, node, {} or ppr:N:PART", text, part_names);
  }
  while (!rest.empty()) {
    const std::string_view modifier = take_field(rest);
    if (modifier.starts_with("pe=")) {
      mapping.cpus = count_in(modifier.substr(3), most_cores, "cores");
    } else if (modifier == "hwtcpus") {
      mapping.hwthreads = true;
    } else if (modifier != "oversubscribe") {
      refuse("'{}' may be followed by :PE=N, :HWTCPUS or :OVERSUBSCRIBE, not by :{}", how,
             modifier);
    }
  }
  return mapping;
}

Ranking Ranking::parse(std::string_view text) {
  const std::string lower = lowered(text);
  std::string_view rest = lower;
  const std::string_view how = take_field(rest);
  const auto part = how == "slot" || how == "node" ? Level::node
                    : how == "fill"                ? Level::core
                                                   : part_named(how);
  if (!part) refuse("expected one of slot, node, fill, {}, not '{}'", part_names, text);
  if (!rest.empty() && rest != "fill") {
    refuse("'{}' may be followed by :FILL, not by :{}; --rankfile gives any order", how, rest);
  }
  return {how == "node", rest.empty() ? *part : Level::core};
}

int slots_of(const Hosts& hosts) {
  int total = 0;
  for (const Host& host : hosts) total = std::min(total + host.slots, most_ranks + 1);
  return total;
}

std::vector<std::size_t> Distribution::place(Rank ranks, const Hosts& hosts) const {
  // Every slot, as its number on its host and that host.
  std::vector<std::pair<int, std::size_t>> slots;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    const int count = std::min(hosts[host].slots, ranks);
    for (int slot = 0; slot < count; ++slot) slots.emplace_back(slot, host);
  }
  if (by_node) std::ranges::sort(slots);
  std::vector<std::size_t> places;
  for (std::size_t i = 0; std::ssize(places) < ranks; ++i) {
    places.push_back(wraps || i < slots.size() ? slots[i % slots.size()].second
                                               : (i - slots.size()) % hosts.size());
  }
  if (ranking && ranking->by_node) {
    deal_out(places, hosts.size());
  } else if (ranking || !(by_node || wraps)) {
    std::ranges::sort(places);
  }
  return places;
}

}  // namespace tagwire::run
