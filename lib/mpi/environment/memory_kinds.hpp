// MPI's memory allocation kinds: how a program asks whether its buffers may be in a GPU's memory.
#pragma once

#include "lib/mpi/environment/info.hpp"

namespace tagwire::mpi {

/// Sets mpi_memory_alloc_kinds to all that we support, and to those of `request` that spell any of
/// it in another way.
void set_memory_kinds(Info& info, const Info& request = {});
/// Adds that key to the hints of an object that stems from `session`, which may be null.
Info with_memory_kinds(Info hints, MPI_Session session);

/// Keeps mpi_assert_memory_alloc_kinds, if all that it names is supported.
void adopt_asserted_kinds(Info& kept, const Info& given);
inline constexpr std::string_view asserted_kinds_key = "mpi_assert_memory_alloc_kinds";

}  // namespace tagwire::mpi
