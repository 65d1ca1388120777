// What an MPI_Message stands for.
#pragma once

#include "lib/mpi/communicators/communicator.hpp"

namespace tagwire::mpi {

struct Probed {
  Probed(Message its_message, Communicator* its_communicator)
      : message(std::move(its_message)), communicator(its_communicator) {}

  Message message;
  Communicator* communicator;  ///< Retained, for its error handler.
};

using ProbedTable = HandleTable<MPI_Message, Probed>;
inline constinit ProbedTable probed_messages;

}  // namespace tagwire::mpi
