// What libmpi_abi exports for libmpifort_abi alone, beyond MPI's functions.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <functional>
#include <variant>

namespace tagwire::mpi {

/// The common block of Fortran's constants that are known by their addresses.
struct Sentinels {
  int buffers[3];  ///< MPI_BOTTOM, MPI_IN_PLACE and MPI_BUFFER_AUTOMATIC, which are 0 to 2 in C.
  int errcodes_ignore;
  int unweighted;
  int weights_empty;
  MPI_Status statuses[2];  ///< MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE.
  char argv_null[4];
  char argvs_null[4];
};

using HandlerOwner = std::variant<MPI_Comm, MPI_Win, MPI_File>;

#pragma GCC visibility push(default)
extern "C" {

extern Sentinels tagwire_mpi_sentinels_;  // NOLINT(readability-identifier-naming): gfortran's name

/// Copies the bytes into a box. That lasts until the thread makes another, and then for as long as
/// it is an attribute's value or a key's extra state.
void* tagwire_mpi_box(const void* bytes, std::size_t size);
bool tagwire_mpi_is_box(const void* address);

/// Makes a collective's request run `before` at each MPI_Start, and `after` when a completion is
/// first reported.
void tagwire_mpi_surround(MPI_Request request, std::function<void()> before,
                          std::function<void()> after);

/// Makes a committed datatype for `count` elements of `type` in a buffer that is cut into `runs`
/// runs of `length` bytes, each at `place_of(its index)`. Null if the elements leave the buffer, if
/// a cut splits a value, or if they mix predefined types.
MPI_Datatype tagwire_mpi_spread(MPI_Count count, MPI_Datatype type, std::size_t runs,
                                std::size_t length,
                                const std::function<MPI_Count(MPI_Count)>& place_of);

/// Runs the error handler of `owner` as if the PMPI_ function of this name had failed, and returns
/// the error.
int tagwire_mpi_fail(const char* function, const HandlerOwner& owner, int error_class,
                     const char* text);
}
#pragma GCC visibility pop

}  // namespace tagwire::mpi
