! Array sections as buffers. Only mpi_f08 takes them in calls that return before they finish.
#include "binding.inc"
module sections
  use checks
  implicit none

contains
  function numbered(owner)
    integer, intent(in) :: owner
    integer :: numbered(6, 5, 4), i
    numbered = reshape([(1000*owner + i, i=1, 120)], shape(numbered))
  end function

  subroutine blocking_sections()
    integer, dimension(6, 5, 4) :: mine, theirs, got, expected
    mine = numbered(rank)
    theirs = numbered(peer)
    got = 0
    expected = 0
    call MPI_Sendrecv(mine(2, :, 2:3), 10, MPI_INTEGER, peer, 0, got(5:1:-1, 1:3:2, 4), 10, MPI_INTEGER, &
                      peer, 0, world, MPI_STATUS_IGNORE, ierror)
    expected(5:1:-1, 1:3:2, 4) = theirs(2, :, 2:3)
    CHECK(got == expected)
    call MPI_Allreduce(mine(1, :, 1), got(:5, 2, 1), 5, MPI_INTEGER, MPI_SUM, world, ierror)
    expected(:5, 2, 1) = mine(1, :, 1) + theirs(1, :, 1)
    call MPI_Allgather(mine(3, 1:2, 1), 2, MPI_INTEGER, got(6, 5, :), 2, MPI_INTEGER, world, ierror)
    expected(6, 5, :) = [3, 9, 1003, 1009]
    call MPI_Allgatherv(mine(3, 1, 1), 1, MPI_INTEGER, got(6, 4, :), [1, 1], [3, 1], MPI_INTEGER, world, ierror)
    expected(6, 4, :) = [0, 1003, 0, 3]
    CHECK(got == expected)
  end subroutine

#if BINDING == 2008
  subroutine non_blocking_sections()
    integer, dimension(6, 5, 4), asynchronous :: mine, got
    integer, dimension(6, 5, 4) :: theirs, expected
    type(MPI_Request) :: pending(2)
    type(MPI_Status) :: status
    type(MPI_Datatype) :: two
    integer :: count
    CHECK(MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING)
    mine = numbered(rank)
    theirs = numbered(peer)
    got = 0
    expected = 0
    ! The barrier makes the data arrive after the receive has returned.
    call MPI_Irecv(got(::2, 5:1:-2, 2:3), 18, MPI_INTEGER, peer, 0, world, pending(1))
    call MPI_Barrier(world)
    call MPI_Isend(mine(2:4, 2:4, ::3), 18, MPI_INTEGER, peer, 0, world, pending(2))
    call MPI_Waitall(2, pending, MPI_STATUSES_IGNORE)
    expected(::2, 5:1:-2, 2:3) = theirs(2:4, 2:4, ::3)
    CHECK(got == expected)

    ! A count may end inside a section, and a datatype may span several of its elements.
    call MPI_Type_contiguous(2, MPI_INTEGER, two)
    call MPI_Type_commit(two)
    call MPI_Irecv(got(2, :, :), 4, two, peer, 0, world, pending(1))
    call MPI_Type_free(two)
    call MPI_Barrier(world)
    call MPI_Send(mine(1, :, :), 7, MPI_INTEGER, peer, 0, world)
    call MPI_Wait(pending(1), status)
    call MPI_Get_count(status, MPI_INTEGER, count)
    expected(2, :, 1) = theirs(1, :, 1)
    expected(2, :2, 2) = theirs(1, :2, 2)
    CHECK(got == expected .and. count == 7)

    ! The gaps of a datatype count from element to element of the section.
    call MPI_Type_vector(3, 2, 3, MPI_INTEGER, two)
    call MPI_Type_commit(two)
    call MPI_Isend(mine(5:1:-2, 2:4, 3), 1, two, peer, 0, world, pending(1))
    call MPI_Recv(got(:, 2, 4), 6, MPI_INTEGER, peer, 0, world, status)
    call MPI_Wait(pending(1), status)
    call MPI_Type_free(two)
    expected(:, 2, 4) = reshape(theirs(5:3:-2, 2:4, 3), [6])
    CHECK(got == expected)

    call MPI_Send_init(mine(6, :, 4), 5, MPI_INTEGER, peer, 0, world, pending(1))
    call MPI_Recv_init(got(6, :, 4), 5, MPI_INTEGER, peer, 0, world, pending(2))
    do count = 1, 2
      mine(6, :, 4) = count
      call MPI_Startall(2, pending)
      call MPI_Waitall(2, pending, MPI_STATUSES_IGNORE)
      expected(6, :, 4) = count
      CHECK(got == expected)
    end do
    call MPI_Request_free(pending(1))
    call MPI_Request_free(pending(2))
  end subroutine

  subroutine collective_sections()
    integer, dimension(6, 5, 4), asynchronous :: mine, got
    integer, dimension(6, 5, 4) :: theirs, expected
    integer, parameter :: counts(2) = [1, 2], places(2) = [3, 0]
    type(MPI_Request) :: pending(5)
    mine = numbered(rank)
    theirs = numbered(peer)
    got = 0
    expected = 0
    if (rank == 0) got(1, :, 1) = 8
    call MPI_Ibcast(got(1, :, 1), 5, MPI_INTEGER, 0, world, pending(1))
    call MPI_Iallreduce(mine(1, :, 1), got(2, 5:1:-1, 1), 5, MPI_INTEGER, MPI_SUM, world, pending(2))
    call MPI_Iallgather(mine(3, 1:2, 1), 2, MPI_INTEGER, got(3, 5, :), 2, MPI_INTEGER, world, pending(3))
    call MPI_Iallgatherv(mine(3, 1:2, 1), rank + 1, MPI_INTEGER, got(4, 5, :), counts, places, MPI_INTEGER, &
                         world, pending(4))
    call MPI_Ialltoall(mine(1, 1:2, 1), 1, MPI_INTEGER, got(5, 1:2, 1), 1, MPI_INTEGER, world, pending(5))
    call MPI_Waitall(5, pending, MPI_STATUSES_IGNORE)
    expected(1, :, 1) = 8
    expected(2, 5:1:-1, 1) = mine(1, :, 1) + theirs(1, :, 1)
    expected(3, 5, :) = [3, 9, 1003, 1009]
    expected(4, 5, :) = [1003, 1009, 0, 3]
    expected(5, 1:2, 1) = [1, 1001] + 6*rank
    CHECK(got == expected)
  end subroutine

  subroutine one_sided_sections()
    integer, asynchronous :: mine(6, 5, 4), exposed(5), got(2, 5)
    integer :: theirs(6, 5, 4)
    type(MPI_Win) :: win
    mine = numbered(rank)
    theirs = numbered(peer)
    exposed = 1
    got = 0
    call MPI_Win_create(exposed, 20_aint, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(mine(2, :, 3), 5, MPI_INTEGER, peer, 0_aint, 5, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(got(2, :), 5, MPI_INTEGER, peer, 0_aint, 5, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    CHECK(exposed == 1 + theirs(2, :, 3))
    CHECK(got(2, :) == 1 + mine(2, :, 3) .and. got(1, :) == 0)
    call MPI_Win_free(win)
  end subroutine

  ! gfortran describes these by other means than strides.
  subroutine component_sections()
    type particle
      integer :: number
      real(8) :: place(3)
    end type
    type(particle), target, asynchronous :: mine(4), got(4)
    real(8), pointer, asynchronous :: heights(:)
    character(3), asynchronous :: words(4)
    type(MPI_Request) :: pending(6)
    integer :: i
    mine = [(particle(10*rank + i, [i, 2*i, 3*i]), i=1, 4)]
    got = particle(0, 0)
    words = ['one', '   ', 'two', '   ']
    heights => got%place(3)
    call MPI_Irecv(got%number, 4, MPI_INTEGER, peer, 0, world, pending(1))
    call MPI_Irecv(heights, 4, MPI_REAL8, peer, 0, world, pending(2))
    call MPI_Irecv(words(2::2), 6, MPI_CHARACTER, peer, 0, world, pending(3))
    call MPI_Barrier(world)
    call MPI_Isend(mine%number, 4, MPI_INTEGER, peer, 0, world, pending(4))
    call MPI_Isend(mine%place(2), 4, MPI_REAL8, peer, 0, world, pending(5))
    call MPI_Isend(words(1::2), 6, MPI_CHARACTER, peer, 0, world, pending(6))
    call MPI_Waitall(6, pending, MPI_STATUSES_IGNORE)
    CHECK((got%place(3) == [2, 4, 6, 8] .and. got%place(2) == 0))
    CHECK((words == ['one', 'one', 'two', 'two']))
    CHECK((got%number == 10*peer + [1, 2, 3, 4]))
  end subroutine

  ! One is too short, and one has a gap inside a value.
  subroutine refused_sections()
    integer, asynchronous :: numbers(6)
    type(MPI_Request) :: request
    numbers = 0
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Isend(numbers(::2), 4, MPI_INTEGER, peer, 0, world, request, ierror)
    CHECK(ierror == MPI_ERR_BUFFER)
    call MPI_Isend(numbers(::2), 1, MPI_REAL8, peer, 0, world, request, ierror)
    CHECK(ierror == MPI_ERR_BUFFER)
  end subroutine
#endif
end module
