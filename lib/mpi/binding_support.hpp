// What libmpi_abi exports beyond MPI's functions, for libmpifort_abi and libmpi.so.12 alone.
#pragma once

#include <mpi.h>

#include <climits>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <variant>

#include "lib/mpi/handle_directory.hpp"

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

/// A user's operation and error handler, with whatever state they need.
using UserFunction = std::function<void(void* in, void* inout, MPI_Count count, MPI_Datatype type)>;
using HandlerFunction = std::function<void(std::uintptr_t owner, int code)>;

/// What a handler of the user's was made for. Sessions count as communicators.
enum class HandlerKind : std::uint8_t { communicator, window, file };

/// An error handler that is MPI_ERRORS_RETURN under another handle. MPICH's C++ binding throws when
/// it finds that one set.
inline constexpr int errors_return_twin = 0x17f;
/// MPI_REAL2, which stands in for MPICH's MPIX_C_FLOAT16. mpi4py sends NumPy's float16 as that.
/// It is listed first, so that a decoded type has it: gfortran has no REAL*2.
inline constexpr int c_float16 = 0x2ca;
/// A block length of 19 in a distributed array, where 19 itself is MPI_DISTRIBUTE_DFLT_DARG.
inline constexpr int literal_darg = INT_MIN + MPI_DISTRIBUTE_DFLT_DARG;

/// The lengths of a collective's arrays.
struct Degrees {
  int in;
  int out;
};

/// They spare a binding the call of MPI_Comm_fromint and its like.
struct Directories {
  HandleDirectory comm, datatype, errhandler, group, info, message, op, request, session, win;
};

#pragma GCC visibility push(default)
extern "C" {

extern Sentinels tagwire_mpi_sentinels_;  // NOLINT(readability-identifier-naming): gfortran's name

/// Copies the bytes into a box. That lasts until the thread makes another, and then for as long as
/// it is an attribute's value or a key's extra state.
void* tagwire_mpi_box(const void* bytes, std::size_t size);
bool tagwire_mpi_is_box(const void* address);

Directories tagwire_mpi_directories();

/// `kind` is a memory allocation kind, such as "cuda".
bool tagwire_mpi_supports_gpu(const char* kind);

/// See faults/ulfm_program.hpp.
bool tagwire_mpi_program_uses_ulfm();

/// These are 0 if the communicator is of the wrong kind.
int tagwire_mpi_peers(MPI_Comm comm);
Degrees tagwire_mpi_degrees(MPI_Comm comm);
/// False if the communicator is invalid.
bool tagwire_mpi_is_root(MPI_Comm comm, int root);
/// By this thread's latest spawn.
int tagwire_mpi_errcodes_written();

/// As the PMPI_ function of this name. An empty function is an error. An operation is given at most
/// `most` elements at a time.
int tagwire_mpi_create_op(const char* name, UserFunction function, MPI_Count most, int commute,
                          MPI_Op* op);
int tagwire_mpi_create_errhandler(const char* name, HandlerFunction function, HandlerKind kind,
                                  MPI_Errhandler* errhandler);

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

/// MPI-1's MPI_LB or MPI_UB: an empty datatype that sets one bound.
MPI_Datatype tagwire_mpi_marker(bool is_upper);

/// Runs the error handler of `owner` as if the PMPI_ function of this name had failed, and returns
/// the error.
int tagwire_mpi_fail(const char* function, const HandlerOwner& owner, int error_class,
                     const char* text);
}
#pragma GCC visibility pop

}  // namespace tagwire::mpi
