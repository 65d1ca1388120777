// What an MPI_Message stands for.
#pragma once

#include "lib/mpi/communicator.hpp"

namespace tagwire::mpi {

struct Probed {
  Probed(Message its_message, Communicator* its_communicator)
      : message(std::move(its_message)), communicator(its_communicator) {}

  Message message;
  Communicator* communicator;  ///< Retained, for its error handler.
};

inline constinit HandleTable<MPI_Message, Probed> probed_messages;

}  // namespace tagwire::mpi
