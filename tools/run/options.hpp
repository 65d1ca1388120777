// The command line of tagwire-run.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lib/base/clock.hpp"
#include "lib/bootstrap/spawn_request.hpp"
#include "tools/run/allocation.hpp"
#include "tools/run/job_plan.hpp"
#include "tools/run/mapping.hpp"

namespace tagwire::run {

struct Options {
  JobPlan first_job;
  std::optional<control::Client> client;  ///< See client.hpp.
  std::vector<std::string> preloads;      ///< See preload.hpp.
  Hosts hosts;  ///< All that were listed or allocated, named as in a Share.
  Distribution distribution;
  Rank universe_size = 0;
  bool universe_has_cores = false;  ///< No host was given, so the cores here count as slots.
  Allocation allocation;
  std::string ssh = "ssh";
  std::size_t fan_out = 32;
  Placement::Rules placement;
  std::string cpu_set;                ///< A CpuList, or empty.
  bool is_survey = false;             ///< See survey.hpp.
  std::string output_directory;       ///< Of the ranks' files; empty if there are none.
  bool output_has_job_number = true;  ///< Only the first job's can do without.
  bool output_only_to_files = false;
  bool explain = false;
  bool tag_output = false;
  bool keep_going = false;
  bool end_on_deadlock = true;
  Duration deadlock_after = std::chrono::seconds{1};
  std::optional<Duration> timeout;
  std::chrono::seconds host_timeout{30};
  std::chrono::seconds kill_after{5};
};

/// `arguments` leaves out our own name. After printing help or an error, returns an exit status.
std::variant<Options, int> parse_options(std::span<char*> arguments);

}  // namespace tagwire::run
