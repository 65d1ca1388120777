! The binding under test, and what all cases share. Each runs as a job of two ranks.
#include "binding.inc"
module checks
  use, intrinsic :: iso_c_binding
#if BINDING == 2008
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
  integer, parameter :: aint = MPI_ADDRESS_KIND, wide = MPI_COUNT_KIND
  HANDLE(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer :: rank, peer, ierror, passed = 0

contains
  subroutine verify_that(conditions, file, line)
    logical, intent(in) :: conditions(:)
    character(*), intent(in) :: file
    integer, intent(in) :: line
    if (.not. all(conditions)) then
      write (0, '(a, ":", i0, ": rank ", i0, " finds", *(l2))') file, line, rank, conditions
      error stop
    end if
    passed = passed + 1
  end subroutine
end module
