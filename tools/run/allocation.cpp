#include "tools/run/allocation.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <array>
#include <cstdio>
#include <memory>
#include <sstream>

#include "lib/base/parse.hpp"
#include "tools/run/text_file.hpp"

namespace tagwire::run {
namespace {

/// Empty if it is not set.
std::string scheduler_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return std::string{trimmed(value != nullptr ? value : "")};
}

/// Calls `read` with the variable's value if it has one, and names the variable in any complaint.
template <class Read>
bool read_scheduler_variable(const std::string& name, const Read& read) {
  const std::string value = scheduler_variable(name);
  if (value.empty()) return false;
  try {
    read(value);
  } catch (const std::invalid_argument& mistake) {
    refuse("{}: {}", name, mistake.what());
  }
  return true;
}

std::string_view without_domain(std::string_view name) { return name.substr(0, name.find('.')); }

/// A scheduler may add a domain that the host itself leaves out.
bool names_this_host(std::string_view name, bool in_any_domain) {
  utsname system{};
  uname(&system);
  const std::string_view own = system.nodename;
  return name == "localhost" || name == "127.0.0.1" || name == own || name == without_domain(own) ||
         (in_any_domain && without_domain(name) == own);
}

/// "2(x3),1" is 2, 2, 2, 1.
std::vector<int> expand_counts(std::string_view text) {
  std::vector<int> counts;
  for (const std::string& item : parse_list(text)) {
    const std::size_t times = item.find("(x");
    const int repeats = times == std::string::npos
                            ? 1
                            : parse_slots(item.substr(times + 2, item.size() - times - 3));
    counts.insert(counts.end(), repeats, parse_slots(item.substr(0, times)));
  }
  return counts;
}

/// The nodes of a list such as "node[1-3]", which the shell takes from `variable` as one word.
std::vector<std::string> expand_nodes(const std::string& variable) {
  const std::string command = fmt::format("scontrol show hostnames \"${}\"", variable);
  const std::unique_ptr<FILE, int (*)(FILE*)> output{popen(command.c_str(), "re"), pclose};
  std::vector<std::string> nodes;
  for (std::array<char, 256> name{};
       output && std::fscanf(output.get(), "%255s", name.data()) == 1;) {
    nodes.emplace_back(name.data());
  }
  return nodes;
}

/// `suffix` ends the names of the variables of one component of a heterogeneous job.
Hosts slurm_hosts(const std::string& suffix) {
  std::vector<int> counts;
  const auto read_counts = [&](const std::string& text) { counts = expand_counts(text); };
  if (!read_scheduler_variable("SLURM_TASKS_PER_NODE" + suffix, read_counts)) {
    read_scheduler_variable("SLURM_JOB_CPUS_PER_NODE" + suffix, read_counts);
  }
  if (counts.empty()) return {};
  std::string list = "SLURM_JOB_NODELIST" + suffix;
  std::vector<std::string> nodes = expand_nodes(list);
  // Inside a step on some of the job's nodes, the counts are the step's.
  if (nodes.size() > counts.size() && !scheduler_variable("SLURM_STEP_NODELIST").empty()) {
    nodes = expand_nodes(list = "SLURM_STEP_NODELIST");
  }
  if (nodes.size() < counts.size()) {
    refuse("`scontrol show hostnames` does not list the hosts of this Slurm allocation ({})", list);
  }
  Hosts hosts;
  for (std::size_t i = 0; i < counts.size(); ++i) hosts.push_back({nodes[i], counts[i]});
  return hosts;
}

/// "a 2 b 1", or with no counts "a a b".
void add_host_words(Hosts& hosts, const std::string& text, bool counted) {
  std::istringstream words{text};
  for (std::string name, slots = "1"; words >> name;) {
    if (counted && !(words >> slots)) refuse("'{}' has no number of slots", name);
    hosts.push_back({parse_host(name).name, parse_slots(slots)});
  }
}

/// Each line has a host, its slots, and a queue and a binding that do not concern us.
void add_grid_engine_file(Hosts& hosts, const std::string& path) {
  parse_lines(path, [&](std::string_view line) {
    std::string name;
    std::string slots;
    std::istringstream{std::string{line}} >> name >> slots;
    add_host_words(hosts, fmt::format("{} {}", name, slots), true);
  });
  if (hosts.empty()) refuse("{} names no host", path);
}

}  // namespace

Allocation Allocation::from_environment(bool named_hosts) {
  Allocation allocation;
  allocation.read_slurm();
  if (!allocation.slurm_ && !named_hosts) allocation.read_other_schedulers();
  merge_repeats(allocation.hosts_);
  return allocation;
}

// The variables without a suffix describe only the first component, or are not set at all.
void Allocation::read_slurm() {
  const auto add = [&](const std::string& suffix, std::optional<int> group) {
    if (scheduler_variable("SLURM_JOB_NODELIST" + suffix).empty()) return false;
    for (Host& host : slurm_hosts(suffix)) {
      slurm_nodes_.try_emplace(parse_host(host.name).name, group);
      hosts_.push_back(std::move(host));
    }
    return true;
  };
  int groups = 0;
  while (add(fmt::format("_HET_GROUP_{}", groups), groups)) ++groups;
  if (groups == 0) add("", std::nullopt);
  slurm_ = !hosts_.empty();
}

void Allocation::read_other_schedulers() {
  using Read = void (*)(Hosts&, const std::string&);
  static constexpr std::array<std::pair<const char*, Read>, 5> sources{{
      {"PBS_NODEFILE", add_host_file},
      {"LSB_MCPU_HOSTS", [](Hosts& to, const std::string& it) { add_host_words(to, it, true); }},
      {"LSB_DJOB_HOSTFILE", add_host_file},
      {"LSB_HOSTS", [](Hosts& to, const std::string& it) { add_host_words(to, it, false); }},
      {"PE_HOSTFILE", add_grid_engine_file},
  }};
  for (const auto& source : sources) {
    const auto read = [&](const std::string& value) { source.second(hosts_, value); };
    if (read_scheduler_variable(source.first, read)) return;
  }
}

std::string Allocation::destination(const std::string& name) const {
  if (!slurm_) return names_this_host(name, !hosts_.empty()) ? "" : name;
  if (slurm_nodes_.contains(name)) return name;
  if (!names_this_host(name, false)) {
    // srun also knows a node by its host name, and has the last word on others.
    const auto node = slurm_nodes_.find(without_domain(name));
    return node != slurm_nodes_.end() ? node->first : name;
  }
  // Under each of its names, a node gets the same agent.
  std::string own = scheduler_variable("SLURMD_NODENAME");
  if (slurm_nodes_.contains(own)) return own;
  for (const Host& host : hosts_) {
    if (names_this_host(host.name, true)) return host.name;
  }
  return "";
}

std::optional<int> Allocation::het_group(const std::string& node) const {
  const auto found = slurm_nodes_.find(node);
  return found != slurm_nodes_.end() ? found->second : std::nullopt;
}

}  // namespace tagwire::run
