! Replaces two procedures under the names that the standard gives them, as a profiler does.
#include "binding.inc"
module profiler
  use checks
  implicit none
  integer :: barriers = 0, elements = 0

contains
  subroutine interception()
    ! In a BIND(C) procedure, gfortran 12 reads beyond the descriptor of a scalar such as MPI_IN_PLACE.
    integer, asynchronous :: ones(3), numbers(3)
    HANDLE(MPI_Request) :: request
    ones = 1
    call MPI_Barrier(world, ierror)
    call PMPI_Barrier(world, ierror)
    call MPI_Iscan(ones, numbers, 3, MPI_INTEGER, MPI_SUM, world, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    call PMPI_Iscan(ones, numbers, 3, MPI_INTEGER, MPI_SUM, world, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    CHECK(barriers == 1 .and. elements == 3)
    CHECK(numbers == rank + 1)
  end subroutine
end module

#if BINDING == 2008
subroutine MPI_Barrier_f08(comm, code)
  use profiler, only: barriers, MPI_Comm, PMPI_Barrier
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: code
#else
subroutine MPI_Barrier(comm, code)
  use profiler, only: barriers
  integer :: comm, code
#endif
  barriers = barriers + 1
  call PMPI_Barrier(comm, code)
end subroutine

#if BINDING == 2008
subroutine MPI_Iscan_f08ts(in, out, count, datatype, op, comm, request, code) bind(c, name='MPI_Iscan_f08ts')
  use profiler, only: elements, MPI_Request, MPI_Comm, MPI_Datatype, MPI_Op, PMPI_Iscan
  type(*), asynchronous, intent(in) :: in(..)
  type(*), asynchronous :: out(..)
  integer, intent(in) :: count
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Op), intent(in) :: op
  type(MPI_Request), intent(out) :: request
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: code
#else
subroutine MPI_Iscan(in, out, count, datatype, op, comm, request, code)
  use profiler, only: elements
  integer :: in(*), out(*), count, datatype, op, comm, request, code
#endif
  elements = elements + count
  call PMPI_Iscan(in, out, count, datatype, op, comm, request, code)
end subroutine
