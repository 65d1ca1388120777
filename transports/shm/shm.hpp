// Shared memory between the processes of a node.
#pragma once

#include <sys/types.h>

#include <memory>

#include "lib/transport/transport.hpp"

namespace tagwire {

/// Descendants of `launcher`, if not 0, are allowed to read this process under Yama.
std::unique_ptr<Transport> make_shm_transport(const TransportContext& context, pid_t launcher);

}  // namespace tagwire
