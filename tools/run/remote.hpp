// The commands that start relays on other hosts. Only our own path passes through a remote shell.
#pragma once

#include <string>

#include "tools/run/options.hpp"

namespace tagwire::run {

/// The relay's parent is at the other end of its standard streams.
inline constexpr std::string_view agent_argument = "--agent";
/// The relay prints where it listens, and its parent connects to that.
inline constexpr std::string_view listen_argument = "--listening-agent";

/// Whether NAME=VALUE would upset the relays' step, so that the ranks must get it from the plan.
bool is_hidden_from_srun(std::string_view variable);

/// ssh, or under Slurm a step on that host alone. If `has_fallback`, ssh gives up sooner.
Texts login_command(const Options& options, const std::string& host, bool has_fallback);

/// One step with a listening relay on each of `nodes`, which are of one component of the job.
Texts step_command(const Allocation& allocation, const Texts& nodes);

}  // namespace tagwire::run
