// The command line of tagwire-run.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lib/base/clock.hpp"
#include "tools/run/allocation.hpp"
#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

/// A host and its ranks.
struct Share {
  std::string host;  ///< Empty for this one.
  std::vector<NodePlan::Member> members;
  std::vector<std::string> cpu_lists;  ///< Of the members, from a rank file.
};

struct Options {
  Rank ranks = 0;
  std::vector<Program> programs;
  std::vector<std::string> preloads;  ///< See preload.hpp.
  std::vector<Share> shares;
  Allocation allocation;
  std::string ssh = "ssh";
  std::size_t fan_out = 32;
  Placement::Rules placement;
  std::string cpu_set;           ///< A CpuList, or empty.
  bool is_survey = false;        ///< See survey.hpp.
  Rank input_rank = 0;           ///< Or control::all_ranks, or no_rank.
  std::string output_directory;  ///< Of the ranks' files; empty if there are none.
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
