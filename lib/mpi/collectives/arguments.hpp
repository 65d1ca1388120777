// The arguments of the collectives: checked, and turned into what the algorithms take.
#pragma once

#include "lib/mpi/call.hpp"
#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/numbers.hpp"

namespace tagwire::mpi {

/// A buffer as the user described it.
struct BufferArgument {
  const void* buffer;
  MPI_Count count;
  MPI_Datatype type;

  [[nodiscard]] bool in_place() const { return buffer == MPI_IN_PLACE; }

  [[nodiscard]] bool check(Call& call, Elements& elements) const {
    // With a count of 0 any other address will do, but not this one.
    if (in_place()) return call.reject(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
    return call.check_elements(buffer, count, type, elements);
  }

  /// As a buffer with `count` elements for each of some ranks.
  [[nodiscard]] bool check(Call& call, int /*ranks*/, Parts& parts) const {
    Elements first;
    if (!check(call, first)) return false;
    parts = Parts::repeating(first);
    return true;
  }
};

/// The buffer of a "v" call, or of a "w" call, whose displacements count bytes.
struct ListedArgument {
  const void* buffer;
  Numbers counts;
  Numbers displacements;
  const MPI_Datatype* types;
  bool type_for_each = false;
  mutable std::vector<Elements> checked{};

  [[nodiscard]] bool in_place() const { return buffer == MPI_IN_PLACE; }

  [[nodiscard]] bool check(Call& call, int ranks, Parts& parts) const {
    if (!call.check_array(counts.pointer(), ranks, "the array of counts") ||
        !call.check_array(displacements.pointer(), ranks, "the array of displacements") ||
        !call.check_array(types, ranks, "the array of datatypes")) {
      return false;
    }
    checked.resize(ranks);
    for (int i = 0; i < ranks; ++i) {
      // Programs leave the types of empty parts unset, and give MPI_BOTTOM with whole addresses.
      const MPI_Datatype type = !type_for_each ? *types : counts[i] != 0 ? types[i] : MPI_BYTE;
      const void* start = type_for_each && !in_place()
                              ? Elements::of_bytes(buffer, 0).at(displacements[i])
                              : buffer;
      if (!BufferArgument{start, counts[i], type}.check(call, checked[i])) return false;
      if (!type_for_each) checked[i] = checked[i].slice(displacements[i], counts[i]);
    }
    parts = Parts::listed(checked);
    return true;
  }
};

/// What a rank has of a collective's data. In one without a root, each has both.
struct Role {
  /// As Call::enter(), and checks the root.
  [[nodiscard]] bool enter(Call& call, MPI_Comm comm, int root_rank) {
    if (!call.enter(comm)) return false;
    const bool inter = call.communicator().inter();
    root = root_rank == (inter ? MPI_ROOT : call.communicator().rank());
    member = !inter || (root_rank != MPI_ROOT && root_rank != MPI_PROC_NULL);
    return !member || call.check_rank(root_rank, "root", MPI_ERR_ROOT);
  }

  bool root = true;    ///< It has the buffer with everyone's parts, or the result.
  bool member = true;  ///< It has a part of its own.
};

/// Data that goes to another group cannot be.
inline bool is_in_place(const Call& call, const auto& argument) {
  return argument.in_place() && !call.communicator().inter();
}

/// This rank's own data, and the buffer that has everyone's: gathers and scatters.
struct OneAndAll {
  Elements mine;
  Parts all;

  /// Only at a root may `one` be in place.
  template <class Argument>
  [[nodiscard]] bool check(Call& call, const BufferArgument& one, const Argument& every,
                           Role role) {
    if (role.root && !every.check(call, call.communicator().size(), all)) return false;
    if (!role.root || !is_in_place(call, one)) return !role.member || one.check(call, mine);
    mine = all[call.communicator().rank()];
    return true;
  }
};

struct Reduction {
  Elements mine;
  Elements result;
  Operation operation;

  /// Only at a root may `input` be in place.
  [[nodiscard]] bool check(Call& call, BufferArgument input, void* output, MPI_Op op, Role role) {
    if (role.root) {
      if (!BufferArgument{output, input.count, input.type}.check(call, result)) return false;
      if (is_in_place(call, input)) input.buffer = output;
    }
    return !role.member ||
           (input.check(call, mine) && check_operation(call, op, mine.type(), operation));
  }
};

}  // namespace tagwire::mpi
