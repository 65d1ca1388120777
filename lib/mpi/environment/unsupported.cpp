// Functions that link but are not built.
#include "lib/mpi/call.hpp"

namespace tagwire::mpi {
namespace {

/// For the functions that have no parameter of this name.
const MPI_Comm comm = MPI_COMM_NULL;

int unsupported(std::string_view function, MPI_Comm handle) {
  Call call{function.data()};
  call.set_communicator(find_communicator(handle));
  return call.fail(MPI_ERR_UNSUPPORTED_OPERATION, "this function is not supported by tagwire");
}

}  // namespace

#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a list.
#define TW_MPI(result, name, parameters) \
  TAGWIRE_MPI(name) parameters { return unsupported(__func__, comm); }
// NOLINTEND(bugprone-macro-parentheses)
#include "mpi_unsupported.h"

}  // namespace tagwire::mpi
