// Functions that link but are not built.
#include "lib/mpi/call.hpp"
#include "lib/mpi/environment/error_class.hpp"

namespace tagwire::mpi {
namespace {

/// For the functions that have no parameter of this name.
const MPI_Comm comm = MPI_COMM_NULL;

int unsupported(std::string_view function, MPI_Comm handle) {
  constexpr auto text = "this function is not supported by tagwire";
  // The tool interface never runs an error handler.
  if (function.starts_with("PMPI_T_")) {
    remember_error(MPI_ERR_UNSUPPORTED_OPERATION, fmt::format("{}: {}", function.substr(1), text));
    return MPI_ERR_UNSUPPORTED_OPERATION;
  }
  Call call{function.data()};
  call.set_communicator(find_communicator(handle));
  return call.fail(MPI_ERR_UNSUPPORTED_OPERATION, text);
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
