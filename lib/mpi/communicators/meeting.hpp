// How two groups become an inter-communicator, though only their leaders can talk to each other.
#pragma once

#include <functional>

#include "lib/mpi/call.hpp"
#include "lib/mpi/communicators/delegation.hpp"

namespace tagwire::mpi {

/// Runs at the leader. Gives the other leader a note, which may be a failure, and returns theirs.
using SwapNotes = std::function<Note(const Note& ours)>;

/// The groups may be of any jobs. Null after raising an error, which the members of both then do.
Communicator* meet_group(Call& call, const Delegation& ours, const SwapNotes& swap,
                         MPI_Comm* intercomm);

/// Raises the failure that a note may be. False is as for Call's checks.
[[nodiscard]] inline bool check_note(Call& call, const Note& note) {
  return note.ok() || call.reject(note.error, "{}", note.text());
}

/// That no process is in both groups.
[[nodiscard]] bool check_apart(Call& call, const Ranks& one, const Ranks& other);

}  // namespace tagwire::mpi
