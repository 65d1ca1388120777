#include "tools/run/hosts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "tools/run/text_file.hpp"

namespace tagwire::run {
namespace {

using Text = std::string_view;
constexpr auto npos = Text::npos;

void add_line(Hosts& hosts, Text text) {
  // Spaces around '=' and ':' count for nothing.
  std::string line;
  std::istringstream words{std::string{text}};
  for (std::string word; words >> word;) {
    const bool joins = line.empty() || Text{"=:"}.find(word.front()) != npos ||
                       line.back() == '=' || line.back() == ':';
    line += (joins ? "" : " ") + word;
  }
  words = std::istringstream{line};
  std::string word;
  if (!(words >> word)) return;
  Host host = parse_host(word);
  int most = 0;
  while (words >> word) {
    const std::string key = word.substr(0, word.find('=') + 1);
    const bool limit = key == "max_slots=" || key == "max-slots=";
    if (!limit && key != "slots=") refuse("expected slots=N after the host, not '{}'", word);
    if (!limit && host.slots != 0) refuse("the slots are given twice");
    (limit ? most : host.slots) = parse_slots(Text{word}.substr(key.size()));
  }
  if (host.slots == 0) host.slots = most;
  hosts.push_back(std::move(host));
}

}  // namespace

int parse_slots(Text text) {
  const auto slots = whole_number<int>(trimmed(text));
  if (slots && *slots >= 1 && *slots <= most_ranks) return *slots;
  refuse("'{}' is not a number of slots from 1 to {}", text, most_ranks);
}

Host parse_host(Text text) {
  Text name = text;
  int slots = 0;
  const std::size_t colon = text.rfind(':');
  if (colon != npos && (colon == text.find(':') || text[colon - 1] == ']')) {
    name = trimmed(text.substr(0, colon));
    slots = parse_slots(text.substr(colon + 1));
  }
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  // ssh would take a leading dash for an option.
  const auto allowed = [](unsigned char it) {
    return std::isalnum(it) != 0 || Text{"._-@:%"}.find(it) != npos;
  };
  if (name.empty() || name.front() == '-' || !std::ranges::all_of(name, allowed)) {
    refuse("'{}' is not a host name", name);
  }
  return {std::string{name}, slots};
}

void merge_repeats(Hosts& hosts) {
  std::unordered_map<std::string, std::size_t> places;
  for (Host& host : std::exchange(hosts, {})) {
    const auto [place, is_new] = places.try_emplace(host.name, hosts.size());
    if (is_new) hosts.push_back({std::move(host.name), 0});
    int& slots = hosts[place->second].slots;
    slots = std::min(slots + std::max(host.slots, 1), most_ranks);
  }
}

void add_host_list(Hosts& hosts, Text list) {
  for (const std::string& item : parse_list(list)) hosts.push_back(parse_host(item));
  merge_repeats(hosts);
}

void add_host_file(Hosts& hosts, const std::string& path) {
  parse_lines(path, [&](Text line) { add_line(hosts, line); });
  if (hosts.empty()) refuse("{} names no host", path);
  merge_repeats(hosts);
}

}  // namespace tagwire::run
