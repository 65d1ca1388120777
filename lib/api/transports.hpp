// Which transports a queue opens.
#pragma once

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/queue/engine.hpp"

namespace tagwire {

/// Opens those that TAGWIRE_TRANSPORTS names, or else shared memory. Throws Error if it names some
/// and none of them works here.
void open_first_transports(Engine& engine, const JobInfo& job);

/// The same on two queues if shared memory joins them.
std::uint64_t neighbourhood(Engine& engine);

/// Adds the network transports, unless TAGWIRE_TRANSPORTS has made the choice.
void open_network_transports(Engine& engine, const JobInfo& job);

}  // namespace tagwire
