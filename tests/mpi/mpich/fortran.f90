! What MPICH's Fortran library needs of the C one, for two ranks.
module noted
  implicit none
  include 'mpif.h'
  integer :: deleted = 0, error_class = 0, freed = 0
contains
  subroutine check(condition, what)
    logical :: condition
    character(*) :: what
    if (condition) return
    print *, 'wrong: ', what
    stop 1
  end subroutine

  subroutine add_state(comm, key, state, in, out, flag, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: state, in, out
    logical :: flag
    out = in + state
    flag = comm == MPI_COMM_WORLD
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = int(value)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine append_digit(in, inout, length, type)
    integer :: length, type, in(length), inout(length)
    inout = merge(10 * in + inout, 0, type == MPI_INTEGER)
  end subroutine

  subroutine note_error(comm, code)
    integer :: comm, code, ierror
    if (comm == MPI_COMM_WORLD) call MPI_Error_class(code, error_class, ierror)
  end subroutine

  subroutine on_query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    status(MPI_TAG) = int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine on_free(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    freed = int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine on_cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    ierror = merge(MPI_ERR_OTHER, MPI_SUCCESS, complete)
  end subroutine
end module

program main
  use noted
  implicit none
  integer :: e, rank, number, key, comm, op, handler, request, win, status(MPI_STATUS_SIZE)
  integer(MPI_ADDRESS_KIND) :: value, state = 5
  logical :: flag

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Sendrecv(rank, 1, MPI_INTEGER, 1 - rank, 0, number, 1, MPI_INTEGER, MPI_ANY_SOURCE, &
                    MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
  call check(number == 1 - rank .and. all(MPI_STATUS_IGNORE == 0), 'an ignored status')

  call MPI_Op_create(append_digit, .false., op, e)
  number = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, number, 1, MPI_INTEGER, op, MPI_COMM_WORLD, e)
  call check(number == 12, 'an operation in place')

  call MPI_Comm_create_keyval(add_state, note_deletion, key, state, e)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 30_MPI_ADDRESS_KIND, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
  call MPI_Comm_get_attr(comm, key, value, flag, e)
  call MPI_Comm_free(comm, e)
  call check(flag .and. value == 35 .and. deleted == 35, 'an attribute')
  call MPI_Attr_get(MPI_COMM_WORLD, MPI_IO, number, flag, e)
  call check(flag .and. number == MPI_ANY_SOURCE, 'MPI_IO')
  call MPI_Win_create(number, 4_MPI_ADDRESS_KIND, 2, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
  call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, flag, e)
  call check(flag .and. value == 4, 'MPI_WIN_SIZE')
  call MPI_Win_get_attr(win, MPI_WIN_BASE, value, flag, e)
  call check(flag .and. value == loc(number), 'MPI_WIN_BASE')
  call MPI_Win_free(win, e)

  call MPI_Grequest_start(on_query, on_free, on_cancel, state, request, e)
  call MPI_Cancel(request, e)
  call MPI_Grequest_complete(request, e)
  call MPI_Wait(request, status, e)
  call check(status(MPI_TAG) == 5 .and. freed == 5, 'a generalized request')

  call MPI_Comm_create_errhandler(note_error, handler, e)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, e)
  call MPI_Bcast(number, 1, MPI_INTEGER, 2, MPI_COMM_WORLD, e)
  call check(error_class == MPI_ERR_ROOT, 'an error handler')
  call MPI_Finalize(e)
  print '(a)', 'passed'
end program
