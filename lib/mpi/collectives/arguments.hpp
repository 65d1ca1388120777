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

/// This rank's own data, and the buffer that has everyone's: gathers and scatters.
struct OneAndAll {
  Elements mine;
  Parts all;

  /// `all` counts only at a rank that `has_all`, and only there may `mine` be in place.
  template <class Argument>
  [[nodiscard]] bool check(Call& call, const BufferArgument& one, const Argument& every,
                           bool has_all) {
    if (has_all && !every.check(call, call.communicator().size(), all)) return false;
    if (!has_all || !one.in_place()) return one.check(call, mine);
    mine = all[call.communicator().rank()];
    return true;
  }
};

struct Reduction {
  Elements mine;
  Elements result;
  Operation operation;

  /// `output` counts only at a rank that `gets_result`, and only there may `input` be in place.
  [[nodiscard]] bool check(Call& call, BufferArgument input, void* output, MPI_Op op,
                           bool gets_result) {
    if (gets_result) {
      if (!BufferArgument{output, input.count, input.type}.check(call, result)) return false;
      if (input.in_place()) input.buffer = output;
    }
    return input.check(call, mine) && check_operation(call, op, mine.type(), operation);
  }
};

[[nodiscard]] inline bool enter_rooted(Call& call, MPI_Comm comm, int root) {
  return call.enter(comm) && call.check_rank(root, "root", MPI_ERR_ROOT);
}

}  // namespace tagwire::mpi
