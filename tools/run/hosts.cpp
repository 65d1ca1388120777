#include "tools/run/hosts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <memory>
#include <sstream>
#include <unordered_map>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "lib/base/system.hpp"

namespace tagwire::run {
namespace {

using Text = std::string_view;
constexpr auto npos = Text::npos;
constexpr std::size_t largest_host_file = 8 << 20;

int slots_in(Text text) {
  const auto slots = whole_number<int>(trimmed(text));
  if (slots && *slots >= 1 && *slots <= most_ranks) return *slots;
  refuse("'{}' is not a number of slots from 1 to {}", text, most_ranks);
}

/// "name", "name:4", "fd00::1" or "[fd00::1]:4". Zero slots means that it gives none.
Host host_in(Text text) {
  Text name = text;
  int slots = 0;
  const std::size_t colon = text.rfind(':');
  if (colon != npos && (colon == text.find(':') || text[colon - 1] == ']')) {
    name = trimmed(text.substr(0, colon));
    slots = slots_in(text.substr(colon + 1));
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

/// Gives each host at least one slot, and adds up those of a repeated one.
void merge_repeats(Hosts& hosts) {
  std::unordered_map<std::string, std::size_t> places;
  for (Host& host : std::exchange(hosts, {})) {
    const auto [place, is_new] = places.try_emplace(host.name, hosts.size());
    if (is_new) hosts.push_back({std::move(host.name), 0});
    int& slots = hosts[place->second].slots;
    slots = std::min(slots + std::max(host.slots, 1), most_ranks);
  }
}

void add_line(Hosts& hosts, Text text) {
  // Spaces around '=' and ':' count for nothing.
  std::string line;
  std::istringstream words{std::string{text.substr(0, text.find('#'))}};
  for (std::string word; words >> word;) {
    const bool joins = line.empty() || Text{"=:"}.find(word.front()) != npos ||
                       line.back() == '=' || line.back() == ':';
    line += (joins ? "" : " ") + word;
  }
  words = std::istringstream{line};
  std::string word;
  if (!(words >> word)) return;
  Host host = host_in(word);
  int most = 0;
  while (words >> word) {
    const std::string key = word.substr(0, word.find('=') + 1);
    const bool limit = key == "max_slots=" || key == "max-slots=";
    if (!limit && key != "slots=") refuse("expected slots=N after the host, not '{}'", word);
    if (!limit && host.slots != 0) refuse("the slots are given twice");
    (limit ? most : host.slots) = slots_in(Text{word}.substr(key.size()));
  }
  if (host.slots == 0) host.slots = most;
  hosts.push_back(std::move(host));
}

std::string contents_of(const std::string& path) {
  std::ifstream file{path, std::ios::binary};
  std::string text;
  for (std::array<char, 65536> chunk; file && text.size() <= largest_host_file;) {
    text.append(chunk.data(), file.read(chunk.data(), chunk.size()).gcount());
  }
  if (text.size() > largest_host_file) refuse("{} is too large for a host file", path);
  if (!file.eof()) refuse("cannot read {}: {}", path, error_text(errno));
  if (text.find('\0') != npos) refuse("{} is not plain text; save it as UTF-8, not UTF-16", path);
  return text;
}

/// "2(x3),1" is 2, 2, 2, 1.
std::vector<int> expand_counts(Text text) {
  std::vector<int> counts;
  for (const std::string& item : parse_list(text)) {
    const std::size_t times = item.find("(x");
    const int repeats =
        times == npos ? 1 : slots_in(item.substr(times + 2, item.size() - times - 3));
    counts.insert(counts.end(), repeats, slots_in(item.substr(0, times)));
  }
  return counts;
}

}  // namespace

void add_host_list(Hosts& hosts, Text list) {
  for (const std::string& item : parse_list(list)) hosts.push_back(host_in(item));
  merge_repeats(hosts);
}

void add_host_file(Hosts& hosts, const std::string& path) {
  std::string text = contents_of(path);
  // Files that were joined together may have a byte-order mark each, and editors add no-break
  // spaces.
  for (const Text blank : {"\xef\xbb\xbf", "\xc2\xa0"}) {
    for (auto at = text.find(blank); at != npos; at = text.find(blank, at)) {
      text.replace(at, blank.size(), blank.size(), ' ');
    }
  }
  std::istringstream lines{text};
  const char line_end = text.find('\n') != npos ? '\n' : '\r';
  int number = 0;
  for (std::string line; std::getline(lines, line, line_end);) {
    ++number;
    try {
      add_line(hosts, line);
    } catch (const std::invalid_argument& mistake) {
      refuse("{}:{}: {}", path, number, mistake.what());
    }
  }
  if (hosts.empty()) refuse("{} names no host", path);
  merge_repeats(hosts);
}

Hosts allocated_hosts() {
  const char* counts = std::getenv("SLURM_TASKS_PER_NODE");
  if (counts == nullptr || std::getenv("SLURM_JOB_NODELIST") == nullptr) return {};
  // It takes the list from the environment.
  const std::unique_ptr<FILE, int (*)(FILE*)> names{popen("scontrol show hostnames", "re"), pclose};
  Hosts hosts;
  for (const int slots : expand_counts(counts)) {
    std::array<char, 256> name{};
    if (!names || std::fscanf(names.get(), "%255s", name.data()) != 1) {
      refuse("`scontrol show hostnames` does not list the hosts of this Slurm allocation");
    }
    hosts.push_back({host_in(name.data()).name, slots});
  }
  merge_repeats(hosts);
  return hosts;
}

}  // namespace tagwire::run
