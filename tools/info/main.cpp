// tagwire-info: what this node has, what a rank would choose of it, and the settings.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <sstream>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "lib/base/system.hpp"
#include "lib/runtime/gpu.hpp"
#include "lib/topology/placement.hpp"
#include "tools/info/report.hpp"

namespace tagwire::info {
namespace {

constexpr int usage_status = 2;
constexpr Rank most_ranks = 65536;

/// CLI11 by itself would read 010 as eight.
Rank number_of(const std::string& option, const std::string& text, Rank lowest, Rank highest) {
  const auto number = whole_number<Rank>(text);
  if (number && *number >= lowest && *number <= highest) return *number;
  throw CLI::ValidationError(
      option, fmt::format("'{}' is not a whole number from {} to {}", text, lowest, highest));
}

Json describe_settings() {
  Json all = Json::array();
  for (const Setting& setting : all_settings()) {
    const char* variable = std::getenv(std::string{setting.name}.c_str());
    const std::string_view given = trimmed(variable != nullptr ? variable : "");
    all.push_back({{"name", setting.name},
                   {"value", given.empty() ? setting.default_value : given},
                   {"default", setting.default_value},
                   {"meaning", setting.meaning}});
  }
  return all;
}

Json describe_gpus(const Settings& settings) {
  const detail::FoundDriver& found = detail::find_gpu_driver(settings);
  if (found.driver == nullptr) return {{"kind", nullptr}, {"reason", found.why_not}};
  Json lines = Json::array();
  std::istringstream survey{found.driver->survey()};
  for (std::string line; std::getline(survey, line);) lines.push_back(line);
  return {{"kind", found.driver->name()}, {"found", lines}};
}

Json make_report(Rank rank, Rank ranks) {
  const Settings settings = Settings::from_environment();
  const Seat seat{Placement(ranks, {}).cpuset_of(rank), rank};
  return {{"version", TAGWIRE_VERSION},
          {"topology", describe_topology()},
          {"rank", rank},
          {"ranks", ranks},
          {"cpuset", seat.cpuset.empty() ? Json{} : Json(seat.cpuset)},
          {"transports", describe_transports(settings, seat)},
          {"gpus", describe_gpus(settings)},
          {"settings", describe_settings()}};
}

int run(int argc, char** argv) {
  CLI::App app("Shows this node's devices, a rank's choice among them, and the settings.",
               "tagwire-info");
  std::string rank_text = "0";
  std::string ranks_text;
  bool json = false;
  app.set_version_flag("--version", "tagwire-info " TAGWIRE_VERSION);
  app.add_option("--rank", rank_text, "Whose choice to show, among this node's ranks (default 0)")
      ->type_name("R");
  const CLI::Option* sized =
      app.add_option("-n,--np", ranks_text, "The number of ranks on this node (default R + 1)")
          ->type_name("N");
  app.add_flag("--json", json, "Print JSON");
  Rank rank = 0;
  Rank ranks = most_ranks;
  try {
    app.parse(argc, argv);
    if (*sized) ranks = number_of("-n", ranks_text, 1, most_ranks);
    rank = number_of("--rank", rank_text, 0, ranks - 1);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "tagwire-info: {}\nTry 'tagwire-info --help'.\n", error.what());
    return usage_status;
  }
  const Json report = make_report(rank, *sized ? ranks : rank + 1);
  // Settings and the names of devices need not be UTF-8.
  fmt::print("{}", json ? report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'
                        : as_text(report));
  checked(std::fflush(stdout), "write the report");
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tagwire::info

int main(int argc, char** argv) {
  try {
    return tagwire::info::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tagwire-info: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
