// A group for which a leader speaks, as when it meets another.
#pragma once

#include <string_view>
#include <vector>

#include "lib/base/bytes.hpp"
#include "lib/mpi/collectives/tree.hpp"
#include "lib/mpi/communicators/communicator.hpp"

namespace tagwire::mpi {

/// Data of any length, or else a failure and its text.
struct Note {
  /// What travels before the bytes.
  struct Header {
    std::uint64_t error;
    std::uint64_t length;
  };

  static Note of(Bytes data) { return {MPI_SUCCESS, {data.begin(), data.end()}}; }
  static Note failure(int error_class, std::string_view text) {
    Note note = of(std::as_bytes(std::span{text}));
    note.error = error_class;
    return note;
  }

  [[nodiscard]] bool ok() const { return error == MPI_SUCCESS; }
  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  [[nodiscard]] Header header() const { return {static_cast<std::uint64_t>(error), bytes.size()}; }

  int error = MPI_SUCCESS;
  std::vector<std::byte> bytes;
};

/// Sends `out` unless it is null, and receives a note if `receives`, in the collective context.
/// If either fails, so does the note that it returns.
Note pass_note(Communicator& comm, Tag tag, int peer, const Note* out, bool receives);

/// Notes go up and down one tree. So a rank that misses a note is below a dead one, nobody waits
/// for it any more, and it may leave the call at once.
class Delegation {
 public:
  /// Makes one of the data of two adjoining runs of ranks.
  using Join = void (*)(std::vector<std::byte>& lower, Bytes higher);

  /// Counts as one collective of `comm`, unless this rank is alone there: threads may then have one
  /// each.
  Delegation(Communicator& comm, int leader)
      : comm_(comm),
        tag_{comm.size() > 1 ? comm.next_collective() : 0},
        tree_(comm.rank(), comm.size(), leader, 2) {}

  [[nodiscard]] Communicator& communicator() const { return comm_; }
  [[nodiscard]] bool leads() const { return tree_.is_root(); }

  /// The leader gets the notes of all as one, or a failure among them.
  [[nodiscard]] Note collect(Note own, Join join) const;
  /// All get the leader's.
  [[nodiscard]] Note share(Note leaders) const;

 private:
  Communicator& comm_;
  Tag tag_;
  Tree tree_;
};

}  // namespace tagwire::mpi
