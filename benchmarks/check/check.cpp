// The two ranks plan the same trials, start an end of each, and pass on their addresses.
#include "check.hpp"

#include <fmt/core.h>
#include <mpi.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <nlohmann/json.hpp>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "child.hpp"

namespace bench::check {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using Pair = std::array<Json, 2>;  ///< By rank.

constexpr const char* transports_variable = "TAGWIRE_TRANSPORTS";
constexpr std::size_t largest_size = 4 << 20;

bool transports_are_ours = false;

struct Plan {
  std::string transport;
  std::string protocol;
  std::set<std::size_t> sizes;
};

std::string text_of(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Clock::time_point from_now(double seconds) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(Seconds{seconds});
}

Pair trade(int rank, const Json& ours) {
  Pair both;
  for (int root = 0; root < 2; ++root) {
    std::string text = root == rank ? text_of(ours) : "";
    int length = static_cast<int>(text.size());
    MPI_Bcast(&length, 1, MPI_INT, root, MPI_COMM_WORLD);
    text.resize(length);
    MPI_Bcast(text.data(), length, MPI_CHAR, root, MPI_COMM_WORLD);
    both[root] = Json::parse(text);
  }
  return both;
}

fs::path own_program() { return fs::read_symlink("/proc/self/exe"); }

/// Beside us if we are installed, and otherwise in the build tree or on PATH.
std::string info_program() {
  for (const char* place : {"tagwire-info", "../tools/tagwire-info"}) {
    if (const fs::path path = own_program().parent_path() / place; fs::exists(path)) return path;
  }
  return "tagwire-info";
}

void add_info(Json& host, double seconds) {
  Variables changes;
  if (std::getenv(transports_variable) == nullptr)
    changes[transports_variable] = "shm,rc,ud,mlx5,ofi,udp";
  Child child{{info_program(), "--json"}, changes, STDOUT_FILENO, from_now(seconds)};
  std::string text;
  while (const auto line = child.read_line()) text += *line;
  const std::string failure = child.finish();
  if (Json info = Json::parse(text, nullptr, false); info.is_object())
    host["info"] = std::move(info);
  if (!failure.empty() || !host.contains("info")) {
    host["error"] = "tagwire-info " + (failure.empty() ? "printed no JSON" : failure);
  }
  host["output"] = child.output();
}

/// tagwire-info has our own settings. Keys are left out, since the report is meant to be shown.
Json foreign_settings() {
  Json settings = Json::object();
  for (const auto& [name, value] : own_environment()) {
    if (name.find("KEY") != std::string::npos || name.find("UUID") != std::string::npos) continue;
    for (const char* prefix : {"FI_", "PSM2_", "PSM3_", "MLX5_", "RDMAV_", "LD_PRELOAD"}) {
      if (name.starts_with(prefix)) settings[name] = value;
    }
  }
  return settings;
}

Json describe_host(double seconds) {
  utsname system{};
  uname(&system);
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  Json host{{"name", system.nodename},
            {"kernel", fmt::format("{} {}", system.release, system.machine)},
            {"locked_memory",
             locked.rlim_cur == RLIM_INFINITY ? Json("unlimited") : Json(locked.rlim_cur)},
            {"versions", Json::object()},
            {"environment", foreign_settings()}};
  std::error_code no_devices;
  for (const auto& device : fs::directory_iterator{"/sys/class/infiniband", no_devices}) {
    std::string firmware;
    std::getline(std::ifstream{device.path() / "fw_ver"}, firmware);
    host["firmware"][device.path().filename().string()] = firmware;
  }
  add_info(host, seconds);
  return host;
}

/// What tagwire-info says of a transport on that host.
Json entry_for(const Json& host, const std::string& transport) {
  for (const Json& entry : host["info"]["transports"]) {
    if (entry["name"] == transport) return entry;
  }
  return {{"usable", false}, {"reason", "it is unknown"}};
}

/// Empty if it can be tried.
std::string obstacle(const Pair& hosts, const std::string& transport, bool share_memory) {
  for (int rank = 0; rank < 2; ++rank) {
    const Json entry = entry_for(hosts[rank], transport);
    if (entry["usable"] != true)
      return fmt::format("on rank {}, {}", rank, entry.value("reason", ""));
  }
  if (transport == "shm" && !share_memory) return "the ranks share no memory";
  if (transport == "mlx5" && share_memory) return "it is for use between hosts";
  return "";
}

/// Each protocol gets the sizes on both sides of every limit, as far as it serves them.
void add_plans(const Pair& hosts, const std::string& transport, std::vector<Plan>& plans) {
  std::set<std::size_t> sizes{0, 8};
  std::size_t eager_limit = 0;
  bool reads = false;
  for (const Json& host : hosts) {
    const Json entry = entry_for(host, transport);
    for (const Json& range : entry["sizes"]) {
      reads |= range["protocol"] == "read";
      if (range["last"].is_null()) continue;
      const std::size_t last = range["last"];
      if (last < largest_size) sizes.insert({last, last + 1});
      if (range["protocol"] == "inject" || range["protocol"] == "eager")
        eager_limit = std::max(eager_limit, last);
    }
  }
  sizes.insert({(256 << 10) + 3, (1 << 20) + 1, largest_size});
  const auto first_large = sizes.upper_bound(eager_limit);
  plans.push_back({transport, "eager", {sizes.begin(), first_large}});
  if (first_large != sizes.end()) {
    if (reads) plans.push_back({transport, "read", {first_large, sizes.end()}});
    plans.push_back({transport, "tid", {first_large, sizes.end()}});
  }
  plans.push_back({transport, "put/get", {std::next(sizes.begin()), sizes.end()}});
}

bool ranks_share_memory() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int ranks = 0;
  MPI_Comm_size(node, &ranks);
  MPI_Comm_free(&node);
  return ranks == 2;
}

/// Runs our end, and returns its outcome.
Json run_end(int rank, const Plan& plan, double seconds) {
  Variables changes{{transports_variable, plan.transport}};
  if (plan.protocol == "read" || plan.protocol == "tid")
    changes["TAGWIRE_RENDEZVOUS"] = plan.protocol;
  Child child{{own_program(), std::string{trial_flag}}, changes, STDIN_FILENO, from_now(seconds)};
  const auto hear_child = [&] {
    Json news = Json::parse(child.read_line().value_or(""), nullptr, false);
    return news.is_object() ? news : Json::object();
  };
  // It gives up first, so that even a hang yields counters.
  child.write_line(text_of({{"leads", rank == 0},
                            {"protocol", plan.protocol},
                            {"sizes", plan.sizes},
                            {"start", Clock::now().time_since_epoch().count()},
                            {"seconds", 0.8 * seconds}}));
  Json outcome = hear_child();
  child.write_line(text_of(trade(rank, outcome.value("address", Json{}))[1 - rank]));
  if (outcome.contains("address")) outcome = hear_child();
  const std::string failure = child.finish();
  if (!outcome.contains("error") && (!failure.empty() || outcome.empty())) {
    outcome["error"] = "the trial " + (failure.empty() ? "gave no outcome" : failure);
  }
  outcome["output"] = child.output();
  return outcome;
}

Json make_row(const Plan& plan, Pair ends, Pair& hosts) {
  Json row{{"transport", plan.transport},
           {"protocol", plan.protocol},
           {"passed", true},
           {"notes", Json::array()}};
  for (const char* key : {"validated", "sizes_left_out", "latency_bytes", "latency_us",
                          "bandwidth_bytes", "mb_per_s"}) {
    if (ends[0].contains(key)) row[key] = ends[0][key];
    ends[0].erase(key);
  }
  if (row.contains("sizes_left_out"))
    row["notes"].push_back("time was too short for the largest sizes");
  for (int rank = 0; rank < 2; ++rank) {
    Json& end = ends[rank];
    hosts[rank]["versions"].update(end.value("versions", Json::object()));
    end.erase("versions");
    if (end.contains("counters") && end["counters"].contains("reads_refused")) {
      row["notes"].push_back(fmt::format("rank {}: reads were refused, and went by tid", rank));
    }
    if (!end.contains("error")) continue;
    row["passed"] = false;
    row["notes"].push_back(fmt::format("rank {}: {}", rank, end.value("error", "")));
  }
  row["ranks"] = ends;
  return row;
}

void print_line(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void print_row(const Json& row) {
  std::string line =
      fmt::format("{:<11}{:<10}{:<6}", row.value("transport", ""), row.value("protocol", ""),
                  row["passed"] == true ? "ok" : "FAILED");
  if (row.contains("mb_per_s")) {
    line += fmt::format("{:>12.2f}{:>9}{:>12.1f}{:>9}", row.value("latency_us", 0.0),
                        row.value("latency_bytes", 0), row.value("mb_per_s", 0.0),
                        row.value("bandwidth_bytes", 0));
  }
  for (const Json& note : row["notes"]) line += "\n    " + note.get<std::string>();
  print_line(line);
}

}  // namespace

void prefer_plain_transports() {
  transports_are_ours =
      std::getenv(transports_variable) == nullptr && std::getenv("TAGWIRE_DEVICES") == nullptr;
  if (transports_are_ours) setenv(transports_variable, "shm,udp,rc,ud", 1);
}

int run_check(int rank, double seconds, const std::string& report_path) {
  if (transports_are_ours) unsetenv(transports_variable);
  std::ofstream file;
  if (rank == 0) file.open(report_path);
  const auto check_file = [&] {
    if (!file)
      throw std::runtime_error(
          fmt::format("cannot write {}: {}", report_path, std::strerror(errno)));
  };
  check_file();
  const auto say = [&](const std::string& line) {
    if (rank == 0) print_line(line);
  };

  const bool share_memory = ranks_share_memory();
  const Clock::time_point end = from_now(seconds);
  Pair hosts = trade(rank, describe_host(seconds / 2));
  if (share_memory || hosts[0]["name"] == hosts[1]["name"]) {
    say("Both ranks are on one host. Put them on two to try the network between those.");
  }
  int failures = 0;
  for (int each = 0; each < 2; ++each) {
    if (!hosts[each].contains("error")) continue;
    say(fmt::format("FAILED on rank {}: {}\n{}", each, hosts[each].value("error", ""),
                    hosts[each].value("output", "")));
    ++failures;
  }

  std::vector<Plan> plans;
  Json skipped = Json::object();
  const bool informed = hosts[0].contains("info") && hosts[1].contains("info");
  for (const Json& entry : informed ? hosts[0]["info"]["transports"] : Json::array()) {
    const std::string transport = entry["name"];
    if (transport == "self") continue;
    const std::string why = obstacle(hosts, transport, share_memory);
    if (why.empty()) {
      add_plans(hosts, transport, plans);
    } else {
      say(fmt::format("{} is not tried: {}", transport, why));
      skipped[transport] = why;
    }
  }

  say(fmt::format("{:<11}{:<10}{:<6}{:>12}{:>9}{:>12}{:>9}", "Transport", "Protocol", "Data",
                  "Latency/us", "Bytes", "MB/s", "Bytes"));
  Json rows = Json::array();
  for (const Plan& plan : plans) {
    // Most trials need far less than an even share, so each may take up to twice that.
    const auto trials_left = static_cast<double>(plans.size() - rows.size());
    const double share = 2 * Seconds{end - Clock::now()}.count() / (trials_left + 1);
    const double agreed = trade(rank, std::max(share, 0.1))[0];
    rows.push_back(make_row(plan, trade(rank, run_end(rank, plan, agreed)), hosts));
    if (rank == 0) print_row(rows.back());
    if (rows.back()["passed"] != true) ++failures;
  }
  if (rank != 0) return 0;

  const bool passed = failures == 0 && !plans.empty();
  file << text_of({{"passed", passed}, {"rows", rows}, {"skipped", skipped}, {"hosts", hosts}}, 1)
       << '\n';
  file.close();
  check_file();
  say(fmt::format("{}. The report is in {}.",
                  passed          ? "All passed"
                  : plans.empty() ? "Nothing could be tried"
                                  : fmt::format("{} failed", failures),
                  report_path));
  return passed ? 0 : 1;
}

}  // namespace bench::check
