// Buffered sends.
#pragma once

#include "lib/mpi/p2p/transfer.hpp"

namespace tagwire::mpi {

/// Sends a copy of the data, charged to the buffer of the call's communicator, or else of its
/// session, or else of the process. False as for Call's checks.
[[nodiscard]] bool buffered_send(Call& call, Transfer& transfer);

}  // namespace tagwire::mpi
