! The fault-tolerance calls, also under the names that programs for Open MPI import.
#include "binding.inc"
module faults
  use checks
#if BINDING == 2008
  use mpi_f08_ext
#elif BINDING == 90
  use mpi_ext
#endif
  implicit none
#if BINDING == 77
  include 'mpif-ext.h'
#endif

contains
  subroutine fault_tolerance()
    HANDLE(MPI_Comm) :: copy, rest
    HANDLE(MPI_Group) :: failed
    HANDLE(MPI_Request) :: request
    integer, asynchronous :: flag
    integer :: count
    logical :: revoked
    CHECK(MPIX_ERR_PROC_FAILED == MPI_ERR_PROC_ABORTED)
    CHECK(MPIX_ERR_PROC_FAILED_PENDING /= MPIX_ERR_REVOKED)
    call MPIX_Comm_shrink(world, copy, ierror)
    call MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN, ierror)
    call MPIX_Comm_is_revoked(copy, revoked, ierror)
    flag = 5 + rank
    call MPIX_Comm_agree(copy, flag, ierror)
    CHECK(flag == 4 .and. .not. revoked)

    if (rank == 1) call MPIX_Comm_revoke(copy, ierror)
    call MPI_Barrier(copy, ierror)
    CHECK(ierror == MPIX_ERR_REVOKED)
    call MPIX_Comm_is_revoked(copy, revoked, ierror)
    flag = 10 + 2 * rank
    call MPIX_Comm_iagree(copy, flag, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    CHECK(flag == 8 .and. revoked)
    call MPIX_Comm_ishrink(copy, rest, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    call MPI_Barrier(rest, ierror)
    CHECK(ierror == MPI_SUCCESS)

    call MPIX_Comm_ack_failed(copy, 2, count, ierror)
    call MPIX_Comm_get_failed(copy, failed, ierror)
    CHECK(count == 0 .and. failed == MPI_GROUP_EMPTY)
    failed = MPI_GROUP_NULL
    call MPIX_Comm_failure_ack(copy, ierror)
    call MPIX_Comm_failure_get_acked(copy, failed, ierror)
    CHECK(failed == MPI_GROUP_EMPTY)
    call MPI_Comm_free(rest, ierror)
    call MPI_Comm_free(copy, ierror)
  end subroutine
end module
