#include "tools/run/mapping.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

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

}  // namespace

Level parse_binding(std::string_view text) {
  constexpr std::array<std::string_view, 6> names{"hwthread", "core",    "numa",
                                                  "socket",   "package", "none"};
  constexpr std::array levels{Level::hwthread, Level::core,    Level::numa,
                              Level::package,  Level::package, Level::node};
  try {
    return levels.at(parse_choice(text, names));
  } catch (const std::invalid_argument& expected) {
    refuse("expected {}", expected.what());
  }
}

Mapping Mapping::parse(std::string_view text) {
  const std::string lower = lowered(text);
  std::string_view rest = lower;
  Mapping mapping;
  std::string_view how = take_field(rest);
  if (how == "ppr") {
    mapping.per_node = count_in(take_field(rest), most_ranks, "ranks");
    how = take_field(rest) == "node" ? "slot" : "";
  }
  if (how == "node") {
    mapping.by_node = true;
  } else if (how == "numa" || how == "socket" || how == "package") {
    mapping.spread = parse_binding(how);
  } else if (how != "slot" && how != "core") {
    refuse("'{}' is not slot, core, numa, socket, package, node or ppr:N:node", text);
  }
  while (!rest.empty()) {
    const std::string_view modifier = take_field(rest);
    if (modifier.starts_with("pe=")) {
      mapping.cores = count_in(modifier.substr(3), most_cores, "cores");
    } else if (modifier != "oversubscribe") {
      refuse("'{}' may be followed by :PE=N or :OVERSUBSCRIBE, not by :{}", how, modifier);
    }
  }
  return mapping;
}

int Mapping::capacity(const Hosts& hosts) const {
  int total = 0;
  for (const Host& host : hosts)
    total = std::min(total + (per_node != 0 ? per_node : host.slots), most_ranks + 1);
  return total;
}

std::vector<std::size_t> Mapping::place(Rank ranks, const Hosts& hosts) const {
  if (per_node != 0 && ranks > capacity(hosts)) {
    refuse("ppr:{}:node has room for {} ranks, not {}", per_node, capacity(hosts), ranks);
  }
  // Every slot, as its number on its host and that host.
  std::vector<std::pair<int, std::size_t>> slots;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    const int count = std::min(per_node != 0 ? per_node : hosts[host].slots, ranks);
    for (int slot = 0; slot < count; ++slot) slots.emplace_back(slot, host);
  }
  if (by_node) std::ranges::sort(slots);
  std::vector<std::size_t> places;
  for (std::size_t i = 0; std::ssize(places) < ranks; ++i) {
    places.push_back(i < slots.size() ? slots[i].second : (i - slots.size()) % hosts.size());
  }
  if (!by_node) std::ranges::sort(places);
  return places;
}

}  // namespace tagwire::run
