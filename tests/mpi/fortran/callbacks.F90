! Fortran procedures that the library calls, and what passes between Fortran and C.
#include "binding.inc"
module callbacks
  use checks
  implicit none
  integer(aint), parameter :: big = 2_aint**40
  integer(aint) :: seen(3) = 0

  ! These are in c_side.c.
  interface
    integer(c_intptr_t) function attribute_read_in_c(comm, keyval, bytes) bind(c)
      import
      integer(c_int), value :: comm, keyval, bytes
    end function
    integer(c_int) function keyval_set_in_c(comm, address) bind(c)
      import
      integer(c_int), value :: comm
      integer(c_intptr_t), value :: address
    end function
    integer(c_int) function duplicate_in_c(comm) bind(c)
      import
      integer(c_int), value :: comm
    end function
    integer(c_int) function reduced_in_c(left, right, op) bind(c)
      import
      integer(c_int), value :: left, right, op
    end function
  end interface

contains
#if BINDING == 2008
  subroutine append_digit(in, inout, length, datatype)
    type(c_ptr), value :: in, inout
    integer :: length
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    call c_f_pointer(in, left, [length])
    call c_f_pointer(inout, right, [length])
#else
  subroutine append_digit(left, right, length, datatype)
    integer :: length, left(length), right(length), datatype
#endif
    right = 10*left + right
    seen(1) = NUMBER(datatype)
  end subroutine

#if BINDING == 2008
  subroutine note_length(in, inout, length, datatype)
    type(c_ptr), value :: in, inout
    integer(wide) :: length
    type(MPI_Datatype) :: datatype
    seen(1:2) = [length, int(datatype%MPI_VAL, wide)]
  end subroutine
#endif

  subroutine operations()
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Datatype) :: one
    integer :: digits(2)
    logical :: commutes
    call MPI_Op_create(append_digit, .false., op, ierror)
    call MPI_Op_commutative(op, commutes, ierror)
    call MPI_Allreduce([1, 3] + rank, digits, 2, MPI_INTEGER, op, world, ierror)
    CHECK((digits == [12, 34] .and. .not. commutes))
    call MPI_Type_contiguous(1, MPI_INTEGER, one, ierror)
    call MPI_Type_commit(one, ierror)
    call MPI_Reduce_local([5, 6], digits, 2, one, op, ierror)
    CHECK((digits == [62, 94] .and. seen(1) == NUMBER(one)))
    CHECK(reduced_in_c(7, 8, NUMBER(op)) == 78)
    call MPI_Op_free(op, ierror)
    CHECK(op == MPI_OP_NULL)
#if BINDING == 2008
    call MPI_Op_create_c(note_length, .true., op)
    call MPI_Reduce_local([0], digits, big, MPI_BYTE, op)
    CHECK(seen(1) == big .and. seen(2) == MPI_BYTE%MPI_VAL)
    call MPI_Op_free(op)
#endif
  end subroutine

  subroutine add_extra(comm, keyval, extra, old, new, flag, code)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, code
    integer(aint) :: extra, old, new
    logical :: flag
    new = old + extra
    flag = comm == world
    code = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, keyval, value, extra, code)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, code
    integer(aint) :: value, extra
    seen = [int(keyval, aint), value, extra]
    code = MPI_SUCCESS
  end subroutine

  subroutine attributes()
    HANDLE(MPI_Comm) :: copy
    HANDLE(MPI_Datatype) :: twin
    integer :: added, dropped, kept
    integer(aint) :: value
    logical :: flag
    call MPI_Comm_get_attr(world, MPI_TAG_UB, value, flag, ierror)
    CHECK(flag .and. value == huge(0))
    call MPI_Comm_get_attr(world, MPI_HOST, value, flag, ierror)
    CHECK(flag .and. value == MPI_PROC_NULL)

    call MPI_Comm_create_keyval(add_extra, note_deletion, added, big, ierror)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, big, ierror)
    call MPI_Comm_set_attr(world, added, 3_aint, ierror)
    call MPI_Comm_set_attr(world, dropped, 4_aint, ierror)
    call MPI_Comm_dup(world, copy, ierror)
    call MPI_Comm_get_attr(copy, dropped, value, flag, ierror)
    CHECK(.not. flag)
    call MPI_Comm_get_attr(copy, added, value, flag, ierror)
    CHECK(flag .and. value == big + 3)
    call MPI_Comm_free(copy, ierror)
    CHECK((seen == [int(added, aint), big + 3, big]))
    call MPI_Comm_free_keyval(added, ierror)
    CHECK(added == MPI_KEYVAL_INVALID)

    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, kept, 0_aint, ierror)
    call MPI_Type_set_attr(MPI_REAL, kept, -big, ierror)
    call MPI_Type_dup(MPI_REAL, twin, ierror)
    call MPI_Type_get_attr(twin, kept, value, flag, ierror)
    CHECK(flag .and. value == -big)
    call MPI_Type_free(twin, ierror)
  end subroutine

  ! C gets a pointer to what Fortran has set, and Fortran the address that C has set.
  subroutine attributes_across_languages()
    HANDLE(MPI_Comm) :: copy
    integer :: ours, theirs
    integer(aint) :: value
    logical :: flag
#if BINDING != 2008
    integer :: narrow, old_style
#endif
    call MPI_Comm_create_keyval(add_extra, note_deletion, ours, 1_aint, ierror)
    call MPI_Comm_set_attr(world, ours, big, ierror)
    CHECK(attribute_read_in_c(NUMBER(world), ours, 8) == big)
    theirs = keyval_set_in_c(NUMBER(world), big + 8)
    NUMBER(copy) = duplicate_in_c(NUMBER(world))
    CHECK(attribute_read_in_c(NUMBER(copy), ours, 8) == big + 1)
    call MPI_Comm_get_attr(copy, theirs, value, flag, ierror)
    CHECK(flag .and. value == big + 8)
    call MPI_Comm_free(copy, ierror)
#if BINDING != 2008
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, old_style, 0, ierror)
    call MPI_Attr_put(world, old_style, -7, ierror)
    CHECK(attribute_read_in_c(world, old_style, 4) == -7)
    call MPI_Comm_get_attr(world, old_style, value, flag, ierror)
    CHECK(value == -7)
    call MPI_Attr_get(world, theirs, narrow, flag, ierror)
    CHECK(narrow == 8)
#endif
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    seen(1:2) = [NUMBER(comm), code]
  end subroutine

  subroutine note_window_error(win, code)
    HANDLE(MPI_Win) :: win
    integer :: code
    seen(1:2) = [NUMBER(win), code]
  end subroutine

  subroutine error_handlers()
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Comm) :: copy
    HANDLE(MPI_Win) :: win
    call MPI_Comm_dup(world, copy, ierror)
    call MPI_Comm_create_errhandler(note_error, handler, ierror)
    call MPI_Comm_set_errhandler(copy, handler, ierror)
    call MPI_Errhandler_free(handler, ierror)
    call MPI_Send(rank, 1, MPI_INTEGER, 41, 0, copy, ierror)
    CHECK(ierror == MPI_ERR_RANK .and. seen(1) == NUMBER(copy) .and. seen(2) == MPI_ERR_RANK)
    call MPI_Comm_free(copy, ierror)

    call MPI_Win_create_dynamic(MPI_INFO_NULL, world, win, ierror)
    call MPI_Win_create_errhandler(note_window_error, handler, ierror)
    call MPI_Win_set_errhandler(win, handler, ierror)
    call MPI_Win_unlock(peer, win, ierror)
    CHECK(ierror == MPI_ERR_RMA_SYNC .and. seen(1) == NUMBER(win) .and. seen(2) == ierror)
    call MPI_Win_free(win, ierror)

    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, ierror)
    NUMBER(copy) = 123456
    call MPI_Barrier(copy, ierror)
    CHECK(ierror == MPI_ERR_COMM)
  end subroutine

  subroutine query(extra, status, code)
    integer(aint) :: extra
    STATUS(status)
    integer :: code
    FIELD(status, MPI_TAG) = int(extra - big)
    call MPI_Status_set_elements(status, MPI_INTEGER, 3, code)
  end subroutine

  subroutine free(extra, code)
    integer(aint) :: extra
    integer :: code
    seen(1) = extra
    code = MPI_SUCCESS
  end subroutine

  subroutine cancel(extra, complete, code)
    integer(aint) :: extra
    logical :: complete
    integer :: code
    seen(2) = merge(0_aint, extra, complete)
    code = MPI_SUCCESS
  end subroutine

  subroutine generalized_requests()
    HANDLE(MPI_Request) :: request
    STATUS(status)
    integer :: count
    call MPI_Grequest_start(query, free, cancel, big + 6, request, ierror)
    call MPI_Cancel(request, ierror)
    call MPI_Grequest_complete(request, ierror)
    call MPI_Wait(request, status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, count, ierror)
    CHECK(count == 3 .and. FIELD(status, MPI_TAG) == 6)
    CHECK(seen(1:2) == big + 6)
  end subroutine
end module
