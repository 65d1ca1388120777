// Handles as integers, which are their lower halves.
#include <cstring>

#include "lib/mpi/collectives/operations.hpp"
#include "lib/mpi/communicators/group.hpp"
#include "lib/mpi/datatypes/derived.hpp"
#include "lib/mpi/environment/error_handler.hpp"
#include "lib/mpi/environment/session.hpp"
#include "lib/mpi/files/file.hpp"
#include "lib/mpi/p2p/probe.hpp"
#include "lib/mpi/p2p/request_state.hpp"
#include "lib/mpi/windows/window.hpp"

namespace tagwire::mpi {
namespace {

int copy_status(Call call, const void* from, void* to) {
  if (call.check_pointer(from, "the status") && call.check_pointer(to, "the result"))
    std::memcpy(to, from, sizeof(MPI_Status));
  return call.error();
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, types and expressions.
#define DEFINE_PAIR(to, from, Handle, handle_for_number)                       \
  TAGWIRE_MPI(to)(Handle handle) { return static_cast<int>(bits_of(handle)); } \
  TAGWIRE_MPI_RETURNING(Handle, from)(int number) { return handle_for_number; }
#define DEFINE_CONVERSIONS(Kind, Handle, handle_for_number)                        \
  DEFINE_PAIR(MPI_##Kind##_toint, MPI_##Kind##_fromint, Handle, handle_for_number) \
  DEFINE_PAIR(MPI_##Kind##_c2f, MPI_##Kind##_f2c, Handle, handle_for_number)
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_CONVERSIONS(Comm, MPI_Comm, communicators.with_number(number))
DEFINE_CONVERSIONS(Errhandler, MPI_Errhandler, user_handlers.with_number(number))
DEFINE_CONVERSIONS(Group, MPI_Group, groups.with_number(number))
DEFINE_CONVERSIONS(Info, MPI_Info, infos.with_number(number))
DEFINE_CONVERSIONS(Message, MPI_Message, probed_messages.with_number(number))
DEFINE_CONVERSIONS(Op, MPI_Op, user_operations.with_number(number))
DEFINE_CONVERSIONS(Request, MPI_Request, request_table.with_number(number))
DEFINE_CONVERSIONS(Session, MPI_Session, sessions.with_number(number))
DEFINE_CONVERSIONS(Type, MPI_Datatype, derived_types.with_number(number))
DEFINE_CONVERSIONS(File, MPI_File, files.with_number(number))
DEFINE_CONVERSIONS(Win, MPI_Win, windows.with_number(number))

Directories tagwire_mpi_directories() {
  return {.comm = communicators.directory(),
          .datatype = derived_types.directory(),
          .errhandler = user_handlers.directory(),
          .group = groups.directory(),
          .info = infos.directory(),
          .message = probed_messages.directory(),
          .op = user_operations.directory(),
          .request = request_table.directory(),
          .session = sessions.directory(),
          .win = windows.directory()};
}

TAGWIRE_MPI(MPI_Status_c2f)(const MPI_Status* c_status, MPI_Fint* f_status) {
  return copy_status(Call{__func__}, c_status, f_status);
}
TAGWIRE_MPI(MPI_Status_f2c)(const MPI_Fint* f_status, MPI_Status* c_status) {
  return copy_status(Call{__func__}, f_status, c_status);
}
TAGWIRE_MPI(MPI_Status_c2f08)(const MPI_Status* c_status, MPI_F08_status* f08_status) {
  return copy_status(Call{__func__}, c_status, f08_status);
}
TAGWIRE_MPI(MPI_Status_f082c)(const MPI_F08_status* f08_status, MPI_Status* c_status) {
  return copy_status(Call{__func__}, f08_status, c_status);
}
TAGWIRE_MPI(MPI_Status_f082f)(const MPI_F08_status* f08_status, MPI_Fint* f_status) {
  return copy_status(Call{__func__}, f08_status, f_status);
}
TAGWIRE_MPI(MPI_Status_f2f08)(const MPI_Fint* f_status, MPI_F08_status* f08_status) {
  return copy_status(Call{__func__}, f_status, f08_status);
}

}  // namespace tagwire::mpi
