// Agents on other hosts. The control stream is the standard input and output of ssh or srun, so the
// runner listens on no port, and only its own path passes through a remote shell.
//
// The front end opens with a greeting that holds the job's secret. The other side answers with the
// same line before its first frame, and whatever a login script has printed comes before that.
#pragma once

#include <string>

#include "tools/run/agent.hpp"
#include "tools/run/options.hpp"

namespace tagwire::run {

inline constexpr std::string_view agent_argument = "--agent";

std::string greeting_with(std::uint64_t secret);

/// Whether NAME=VALUE would upset the agent's step, so that the ranks must get it from the plan.
bool is_hidden_from_srun(std::string_view variable);

struct RemoteShell {
  AgentProcess process;  ///< Of ssh or srun, which is killed if we are.
  Fd errors;
};

/// Does not wait. There must be no other thread. Throws Error.
RemoteShell start_remote_agent(const Options& options, const std::string& host);

/// The far end: starts an agent, relays for it, and cleans up if it is killed. Returns an exit
/// status.
int keep_agent();

}  // namespace tagwire::run
