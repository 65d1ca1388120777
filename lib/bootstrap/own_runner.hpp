// Spawning from a process that tagwire-run did not start.
#pragma once

#include <memory>

#include "lib/bootstrap/bootstrap.hpp"

namespace tagwire {

/// Adds spawn() to `launcher`, by starting the tagwire-run of this library when that is first
/// called. The process waits for that runner when it exits, and ends it unless it has finalized.
std::unique_ptr<Bootstrap> with_own_runner(std::unique_ptr<Bootstrap> launcher);

}  // namespace tagwire
