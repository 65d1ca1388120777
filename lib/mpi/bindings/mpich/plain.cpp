// The functions whose answer lies in MPICH's representation itself, and those that MPI-3 removed.
#include "lib/mpi/bindings/mpich/arguments.hpp"

namespace tagwire::mpi::mpich {
namespace {

int copy_checked(const char* function, void* to, const void* from, std::size_t size) {
  if (is_ignored(static_cast<Status*>(to)) || is_ignored(static_cast<const Status*>(from)))
    return fail(function, MPI_ERR_ARG, "an argument is a null pointer or MPI_STATUS_IGNORE");
  std::memcpy(to, from, size);
  return MPI_SUCCESS;
}

template <class Given>
Given* field_of(Given* status, std::size_t offset) {
  const auto address = reinterpret_cast<std::uintptr_t>(status);
  return is_ignored(status) ? nullptr : reinterpret_cast<Given*>(address + offset);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DEFINE_IDENTITY(name) \
  TAGWIRE_MPICH(int, name, (int handle)) { return handle; }
#define DEFINE_IDENTITIES(Kind)         \
  DEFINE_IDENTITY(MPI_##Kind##_toint)   \
  DEFINE_IDENTITY(MPI_##Kind##_fromint) \
  DEFINE_IDENTITY(MPI_##Kind##_c2f)     \
  DEFINE_IDENTITY(MPI_##Kind##_f2c)

#define DEFINE_FILE_NUMBERS(to, from)                                            \
  TAGWIRE_MPICH(int, to, (File::Theirs file)) {                                  \
    return file == nullptr ? 0 : library.PMPI_File_toint(File::in(file));        \
  }                                                                              \
  TAGWIRE_MPICH(File::Theirs, from, (int number)) {                              \
    return number == 0 ? nullptr : File::out(library.PMPI_File_fromint(number)); \
  }

#define DEFINE_STATUS_COPY(name)                               \
  TAGWIRE_MPICH(int, name, (const Status* from, Status* to)) { \
    return copy_checked("P" #name, to, from, sizeof(Status));  \
  }

#define DEFINE_STATUS_FIELD(field)                                                            \
  TAGWIRE_MPICH(int, MPI_Status_get_##field, (const Status* status, int* value)) {            \
    return copy_checked("PMPI_Status_get_" #field, value,                                     \
                        field_of(status, offsetof(Status, field)), sizeof(int));              \
  }                                                                                           \
  TAGWIRE_MPICH(int, MPI_Status_set_##field, (Status * status, int value)) {                  \
    return copy_checked("PMPI_Status_set_" #field, field_of(status, offsetof(Status, field)), \
                        &value, sizeof(int));                                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_IDENTITIES(Comm)
DEFINE_IDENTITIES(Errhandler)
DEFINE_IDENTITIES(Group)
DEFINE_IDENTITIES(Info)
DEFINE_IDENTITIES(Message)
DEFINE_IDENTITIES(Op)
DEFINE_IDENTITIES(Request)
DEFINE_IDENTITIES(Session)
DEFINE_IDENTITIES(Type)
DEFINE_IDENTITIES(Win)
DEFINE_FILE_NUMBERS(MPI_File_toint, MPI_File_fromint)
DEFINE_FILE_NUMBERS(MPI_File_c2f, MPI_File_f2c)

DEFINE_STATUS_COPY(MPI_Status_c2f)
DEFINE_STATUS_COPY(MPI_Status_f2c)
DEFINE_STATUS_COPY(MPI_Status_c2f08)
DEFINE_STATUS_COPY(MPI_Status_f082c)
DEFINE_STATUS_COPY(MPI_Status_f082f)
DEFINE_STATUS_COPY(MPI_Status_f2f08)
DEFINE_STATUS_FIELD(source)
DEFINE_STATUS_FIELD(tag)
DEFINE_STATUS_FIELD(error)

// The code is an exit status, and no error class.
TAGWIRE_MPICH(int, MPI_Abort, (int comm, int code)) {
  return Error::out(library.PMPI_Abort(Comm::in(comm), code));
}

// A program that asks this takes any version for the standard ABI.
TAGWIRE_MPICH(int, MPI_Abi_get_version, (int* major, int* minor)) {
  const int code = library.PMPI_Abi_get_version(major, minor);
  if (code == MPI_SUCCESS) *major = *minor = -1;
  return Error::out(code);
}

TAGWIRE_MPICH(int, MPI_Address, (void* location, MPI_Aint* address)) {
  return Error::out(library.PMPI_Get_address(location, address));
}

TAGWIRE_MPICH(int, MPI_Errhandler_get, (int comm, int* errhandler)) {
  return Error::out(
      library.PMPI_Comm_get_errhandler(Comm::in(comm), One<Errhandler, Intent::out>(errhandler)));
}

TAGWIRE_MPICH(int, MPI_Errhandler_set, (int comm, int errhandler)) {
  return Error::out(library.PMPI_Comm_set_errhandler(Comm::in(comm), Errhandler::in(errhandler)));
}

extern int* const their_unweighted TAGWIRE_EXPORTED_AS(MPI_UNWEIGHTED);
extern int* const their_weights_empty TAGWIRE_EXPORTED_AS(MPI_WEIGHTS_EMPTY);
extern const MPI_T_pvar_handle their_all_handles TAGWIRE_EXPORTED_AS(MPI_T_PVAR_ALL_HANDLES);
int* const their_unweighted = MPI_UNWEIGHTED;
int* const their_weights_empty = MPI_WEIGHTS_EMPTY;
const MPI_T_pvar_handle their_all_handles = MPI_T_PVAR_ALL_HANDLES;

}  // namespace tagwire::mpi::mpich
