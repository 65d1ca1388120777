// Functions that link but are not built.
#include "lib/mpi/call.hpp"

namespace tagwire::mpi {
namespace {

int unsupported(Call call, MPI_Comm comm) {
  call.set_communicator(find_communicator(comm));
  return call.fail(MPI_ERR_UNSUPPORTED_OPERATION, "this function is not supported by tagwire");
}

}  // namespace

/// The name, the communicator whose error handler runs, and the parameters.
#define UNSUPPORTED(name, comm, ...) \
  TAGWIRE_MPI(name)(__VA_ARGS__) { return unsupported(Call{__func__}, comm); }

UNSUPPORTED(MPI_Cart_coords, comm, MPI_Comm comm, int, int, int*);
UNSUPPORTED(MPI_Cart_create, comm, MPI_Comm comm, int, const int*, const int*, int, MPI_Comm*);
UNSUPPORTED(MPI_Cart_rank, comm, MPI_Comm comm, const int*, int*);
UNSUPPORTED(MPI_Dims_create, MPI_COMM_NULL, int, int, int*);
UNSUPPORTED(MPI_Dist_graph_neighbors, comm, MPI_Comm comm, int, int*, int*, int, int*, int*);
UNSUPPORTED(MPI_Comm_create_from_group, MPI_COMM_NULL, MPI_Group, const char*, MPI_Info,
            MPI_Errhandler, MPI_Comm*);
UNSUPPORTED(MPI_Group_free, MPI_COMM_NULL, MPI_Group*);
UNSUPPORTED(MPI_Group_from_session_pset, MPI_COMM_NULL, MPI_Session, const char*, MPI_Group*);
UNSUPPORTED(MPI_Info_create, MPI_COMM_NULL, MPI_Info*);
UNSUPPORTED(MPI_Info_set, MPI_COMM_NULL, MPI_Info, const char*, const char*);
UNSUPPORTED(MPI_Session_init, MPI_COMM_NULL, MPI_Info, MPI_Errhandler, MPI_Session*);
UNSUPPORTED(MPI_Session_finalize, MPI_COMM_NULL, MPI_Session*);
UNSUPPORTED(MPI_Session_attach_buffer, MPI_COMM_NULL, MPI_Session, void*, int);
UNSUPPORTED(MPI_Session_attach_buffer_c, MPI_COMM_NULL, MPI_Session, void*, MPI_Count);
UNSUPPORTED(MPI_Session_detach_buffer, MPI_COMM_NULL, MPI_Session, void*, int*);
UNSUPPORTED(MPI_Session_detach_buffer_c, MPI_COMM_NULL, MPI_Session, void*, MPI_Count*);
UNSUPPORTED(MPI_Session_flush_buffer, MPI_COMM_NULL, MPI_Session);
UNSUPPORTED(MPI_Session_iflush_buffer, MPI_COMM_NULL, MPI_Session, MPI_Request*);
UNSUPPORTED(MPI_Type_commit, MPI_COMM_NULL, MPI_Datatype*);
UNSUPPORTED(MPI_Type_free, MPI_COMM_NULL, MPI_Datatype*);
UNSUPPORTED(MPI_Type_contiguous, MPI_COMM_NULL, int, MPI_Datatype, MPI_Datatype*);
UNSUPPORTED(MPI_Type_vector, MPI_COMM_NULL, int, int, int, MPI_Datatype, MPI_Datatype*);
UNSUPPORTED(MPI_Type_indexed, MPI_COMM_NULL, int, const int*, const int*, MPI_Datatype,
            MPI_Datatype*);
UNSUPPORTED(MPI_Win_allocate, comm, MPI_Aint, int, MPI_Info, MPI_Comm comm, void*, MPI_Win*);
UNSUPPORTED(MPI_Win_attach, MPI_COMM_NULL, MPI_Win, void*, MPI_Aint);
UNSUPPORTED(MPI_Win_create, comm, void*, MPI_Aint, int, MPI_Info, MPI_Comm comm, MPI_Win*);
UNSUPPORTED(MPI_Win_create_dynamic, comm, MPI_Info, MPI_Comm comm, MPI_Win*);
UNSUPPORTED(MPI_Win_free, MPI_COMM_NULL, MPI_Win*);

}  // namespace tagwire::mpi
