// Shared memory between the processes of a node.
#pragma once

#include <sys/types.h>

#include <memory>

#include "lib/transport/transport.hpp"

namespace tagwire {

/// The queues on a node that keep their inboxes in one file: one of each rank of a job.
struct NodeSharers {
  std::uint64_t job_key = 0;
  int queue = 0;
  int count = 1;
};

/// Descendants of `launcher`, if not 0, are allowed to read this process under Yama.
std::unique_ptr<Transport> make_shm_transport(const TransportContext& context, pid_t launcher,
                                              const NodeSharers& sharers);

}  // namespace tagwire
