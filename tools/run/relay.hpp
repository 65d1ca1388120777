// The runner's process on another host. It starts the host's agent, cleans up if that is killed,
// and passes frames between its parent, the agent and the hosts below it.
//
// Signals must be blocked, and there must be no other thread. Both functions return an exit status,
// and throw Error.
#pragma once

namespace tagwire::run {

/// For a parent at the other end of the standard streams. If the job has a relay on this host
/// already, only joins the two.
int relay_for_login();

/// For a task of srun, which prints an announcement for SlurmSteps and awaits its parent.
int relay_for_step();

}  // namespace tagwire::run
