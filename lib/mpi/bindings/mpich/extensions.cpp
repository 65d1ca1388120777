// MPICH's MPIX_ functions, but for those that take a callback.
#include "lib/mpi/bindings/mpich/arguments.hpp"

namespace tagwire::mpi::mpich {

TAGWIRE_MPICH(int, MPIX_Query_cuda_support, ()) { return tagwire_mpi_supports_gpu("cuda"); }
TAGWIRE_MPICH(int, MPIX_Query_hip_support, ()) { return 0; }
TAGWIRE_MPICH(int, MPIX_Query_ze_support, ()) { return 0; }

TAGWIRE_MPICH(int, MPIX_GPU_query_support, (int kind, int* is_supported)) {
  constexpr int cuda = 0;
  constexpr int last_kind = 2;
  if (kind < cuda || kind > last_kind || is_supported == nullptr)
    return fail("PMPIX_GPU_query_support", MPI_ERR_ARG, "no such GPU type, or a null pointer");
  *is_supported = kind == cuda ? their_MPIX_Query_cuda_support() : 0;
  return MPI_SUCCESS;
}

TAGWIRE_MPICH(int, MPIX_Comm_test_threadcomm, (int comm, int* flag)) {
  const int code = library.PMPI_Comm_test_inter(Comm::in(comm), flag);
  if (code == MPI_SUCCESS) *flag = 0;
  return Error::out(code);
}

TAGWIRE_MPICH(int, MPIX_Request_is_complete, (int request)) {
  int flag = 0;
  library.PMPI_Request_get_status(Request::in(request), &flag, MPI_STATUS_IGNORE);
  return flag;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DEFINE_DELETION(what)                                             \
  TAGWIRE_MPICH(int, MPIX_Delete_error_##what, (int code)) {              \
    return Error::out(library.PMPI_Remove_error_##what(Error::in(code))); \
  }

#define DEFINE_LACKING(name)                                                     \
  TAGWIRE_MPICH(int, name, ()) {                                                 \
    return fail("P" #name, MPI_ERR_UNSUPPORTED_OPERATION,                        \
                "this is an extension of MPICH's, which tagwire does not have"); \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_DELETION(class)
DEFINE_DELETION(code)
DEFINE_DELETION(string)

DEFINE_LACKING(MPIX_Allreduce_enqueue)
DEFINE_LACKING(MPIX_Allreduce_enqueue_c)
DEFINE_LACKING(MPIX_Async_get_state)
DEFINE_LACKING(MPIX_Async_spawn)
DEFINE_LACKING(MPIX_Async_start)
DEFINE_LACKING(MPIX_Comm_get_stream)
DEFINE_LACKING(MPIX_Grequest_class_allocate)
DEFINE_LACKING(MPIX_Grequest_class_create)
DEFINE_LACKING(MPIX_Grequest_start)
DEFINE_LACKING(MPIX_Info_set_hex)
DEFINE_LACKING(MPIX_Irecv_enqueue)
DEFINE_LACKING(MPIX_Irecv_enqueue_c)
DEFINE_LACKING(MPIX_Isend_enqueue)
DEFINE_LACKING(MPIX_Isend_enqueue_c)
DEFINE_LACKING(MPIX_Mutex_create)
DEFINE_LACKING(MPIX_Mutex_free)
DEFINE_LACKING(MPIX_Mutex_lock)
DEFINE_LACKING(MPIX_Mutex_unlock)
DEFINE_LACKING(MPIX_Recv_enqueue)
DEFINE_LACKING(MPIX_Recv_enqueue_c)
DEFINE_LACKING(MPIX_Send_enqueue)
DEFINE_LACKING(MPIX_Send_enqueue_c)
DEFINE_LACKING(MPIX_Start_progress_thread)
DEFINE_LACKING(MPIX_Stop_progress_thread)
DEFINE_LACKING(MPIX_Stream_comm_create)
DEFINE_LACKING(MPIX_Stream_comm_create_multiplex)
DEFINE_LACKING(MPIX_Stream_create)
DEFINE_LACKING(MPIX_Stream_free)
DEFINE_LACKING(MPIX_Stream_irecv)
DEFINE_LACKING(MPIX_Stream_irecv_c)
DEFINE_LACKING(MPIX_Stream_isend)
DEFINE_LACKING(MPIX_Stream_isend_c)
DEFINE_LACKING(MPIX_Stream_progress)
DEFINE_LACKING(MPIX_Stream_recv)
DEFINE_LACKING(MPIX_Stream_recv_c)
DEFINE_LACKING(MPIX_Stream_send)
DEFINE_LACKING(MPIX_Stream_send_c)
DEFINE_LACKING(MPIX_Threadcomm_finish)
DEFINE_LACKING(MPIX_Threadcomm_free)
DEFINE_LACKING(MPIX_Threadcomm_init)
DEFINE_LACKING(MPIX_Threadcomm_start)
DEFINE_LACKING(MPIX_Type_iov)
DEFINE_LACKING(MPIX_Type_iov_len)
DEFINE_LACKING(MPIX_Wait_enqueue)
DEFINE_LACKING(MPIX_Waitall_enqueue)
DEFINE_LACKING(QMPI_Get_calling_address)
DEFINE_LACKING(QMPI_Get_function)
DEFINE_LACKING(QMPI_Get_tool_storage)
DEFINE_LACKING(QMPI_Register_function)
DEFINE_LACKING(QMPI_Register_tool_name)
DEFINE_LACKING(QMPI_Register_tool_storage)

}  // namespace tagwire::mpi::mpich
