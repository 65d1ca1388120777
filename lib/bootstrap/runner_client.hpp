// The Bootstrap of a rank that tagwire-run started.
#pragma once

#include <memory>

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/bootstrap/door.hpp"

namespace tagwire {

/// Returns null if the caller only inherited its environment from the process that holds `rank`.
/// Throws Error if the runner refuses or cannot be reached.
std::unique_ptr<Bootstrap> join_runner(const control::DoorAddress& address, Rank rank);

}  // namespace tagwire
