// The Bootstrap of a rank that tagwire-run started.
#pragma once

#include <memory>

#include "lib/bootstrap/agent_socket.hpp"
#include "lib/bootstrap/bootstrap.hpp"

namespace tagwire {

/// Returns null if the caller only inherited its environment from the process that holds `rank`.
/// Throws Error if the runner refuses or cannot be reached.
std::unique_ptr<Bootstrap> join_runner(const control::AgentAddress& address, Rank rank);

/// The same for the one rank of a runner that the caller has started: see control::serve_argument.
std::unique_ptr<Bootstrap> join_own_runner(Fd connection);

}  // namespace tagwire
