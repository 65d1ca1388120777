#include "tools/run/job_plan.hpp"

#include <algorithm>
#include <filesystem>

#include "tools/run/remote.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

/// A login on another host has neither our directory nor our settings.
Program carried_over(Program program) {
  std::vector<std::string> variables;
  for (char** it = environ; *it != nullptr; ++it) {
    const std::string_view variable = *it;
    if (variable.starts_with("TAGWIRE_") || variable.starts_with("FI_") ||
        is_hidden_from_srun(variable))
      variables.emplace_back(variable);
  }
  program.variables.insert(program.variables.begin(), variables.begin(), variables.end());
  std::error_code unknown;
  const std::filesystem::path here = std::filesystem::current_path(unknown);
  program.directory = program.directory.empty() ? here : here / program.directory;
  return program;
}

}  // namespace

Share& JobPlan::add_rank(const std::string& host, std::uint32_t program) {
  const auto [index, is_new] = indices_.try_emplace(host, shares.size());
  if (is_new) shares.push_back({host, {}, {}});
  Share& share = shares[index->second];
  share.members.push_back({ranks++, program});
  return share;
}

Texts JobPlan::hosts() const {
  Texts names;
  for (const Share& share : shares) names.push_back(share.host);
  return names;
}

NodePlan JobPlan::for_node(const Share& share, const JobId& id, const Options& options) const {
  const bool remote = !share.host.empty();
  NodePlan plan{{.key = id.key,
                 .lineage = {id.universe, id.number, options.universe_size},
                 .first = id.first,
                 .size = ranks,
                 .placement = options.placement,
                 .patience_ms = static_cast<std::uint32_t>(
                     std::min<Duration>(options.deadlock_after, 1000h) / 1ms),
                 .most_silent_beats = remote ? beats_of(options.host_timeout) : 0,
                 .input_rank = input_rank,
                 .is_survey = options.is_survey,
                 .terminal_output = isatty(STDOUT_FILENO) != 0,
                 .explain = options.explain,
                 .keep_going = options.keep_going,
                 .universe_has_cores = options.universe_has_cores},
                programs,
                share.members,
                {options.cpu_set, share.cpu_lists},
                options.preloads,
                parent_value};
  if (remote) std::ranges::transform(plan.programs, plan.programs.begin(), carried_over);
  return plan;
}

}  // namespace tagwire::run
