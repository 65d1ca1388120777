// Puts, gets and accumulates in their general form, with every check. plain_access.cpp serves the
// common cases itself.
#pragma once

#include <array>

#include "lib/mpi/windows/window.hpp"

namespace tagwire::mpi {

/// The arguments of a call, as the user gave them.
struct Access {
  enum class Kind { put, get, accumulate, get_accumulate, fetch_and_op, compare_and_swap };
  struct Buffer {
    const void* address = nullptr;
    MPI_Count count = 0;
    MPI_Datatype type = MPI_BYTE;
  };

  [[nodiscard]] constexpr bool atomic() const { return kind != Kind::put && kind != Kind::get; }
  [[nodiscard]] bool has_source() const { return kind != Kind::get && op != MPI_NO_OP; }
  [[nodiscard]] constexpr bool fetches() const {
    return kind != Kind::put && kind != Kind::accumulate;
  }

  Kind kind;
  Buffer source;  ///< What goes to the target.
  Buffer result;  ///< What comes from it.
  int rank;
  MPI_Aint disp;
  MPI_Count count;
  MPI_Datatype type;
  MPI_Win window;
  MPI_Op op = MPI_OP_NULL;
  const void* compare = nullptr;
};

/// An operation on a predefined type, in the native API's terms.
struct Accumulation {
  AtomicOp op = AtomicOp::sum;
  Element element = Element::none;
};

/// By the handles of the operation and the type, those that have passed the checks once.
inline constinit std::array<std::array<std::atomic<std::uint16_t>, 256>, 32> known_accumulations{};

/// Null unless both handles are among the predefined ones.
inline std::atomic<std::uint16_t>* accumulation_entry(MPI_Op op, MPI_Datatype type) {
  const std::uintptr_t row = bits_of(op) - bits_of(MPI_OP_NULL);
  const std::uintptr_t column = bits_of(type) - first_datatype_bits;
  if (row >= known_accumulations.size() || column >= known_accumulations[0].size()) return nullptr;
  return &known_accumulations[row][column];
}

inline bool allows_compare_and_swap(const Datatype& type) {
  return type.name != nullptr && type.family != Family::floating &&
         type.family != Family::complex && type.family != Family::pair;
}

int start_access(const char* function, const Access& given);

}  // namespace tagwire::mpi
