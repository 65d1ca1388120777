! Each kind of argument that differs between Fortran and C.
#include "binding.inc"
module arguments
  use checks
  implicit none

contains
  subroutine requests()
    HANDLE(MPI_Request) :: pending(3)
    STATUS(status)
    STATUSES(statuses, 3)
    integer, asynchronous :: got(3)
    integer :: which, done, indices(3)
    logical :: flag
    pending = MPI_REQUEST_NULL
    call MPI_Irecv(got(3), 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, world, pending(3), ierror)
    call MPI_Send(40 + rank, 1, MPI_INTEGER, peer, 7, world, ierror)
    call MPI_Waitany(3, pending, which, status, ierror)
    CHECK(which == 3 .and. got(3) == 40 + peer .and. pending(3) == MPI_REQUEST_NULL)
    CHECK(FIELD(status, MPI_SOURCE) == peer .and. FIELD(status, MPI_TAG) == 7)
    call MPI_Get_count(status, MPI_BYTE, done, ierror)
    CHECK(done == 4)
    call MPI_Testany(3, pending, which, flag, status, ierror)
    CHECK(flag .and. which == MPI_UNDEFINED)
    call MPI_Waitsome(3, pending, done, indices, statuses, ierror)
    CHECK(done == MPI_UNDEFINED)

    call MPI_Recv_init(got(2), 1, MPI_INTEGER, peer, 8, world, pending(2), ierror)
    call MPI_Startall(1, pending(2:2), ierror)
    call MPI_Send(rank, 1, MPI_INTEGER, peer, 8, world, ierror)
    call MPI_Waitsome(3, pending, done, indices, statuses, ierror)
    CHECK(done == 1 .and. indices(1) == 2 .and. pending(2) /= MPI_REQUEST_NULL)
    call MPI_Request_free(pending(2), ierror)

    do which = 1, 3
      call MPI_Irecv(got(which), 1, MPI_INTEGER, peer, which, world, pending(which), ierror)
      call MPI_Send(-which, 1, MPI_INTEGER, peer, which, world, ierror)
    end do
    call MPI_Waitall(3, pending, statuses, ierror)
    CHECK((got == [-1, -2, -3]))
    CHECK((FIELDS(statuses, MPI_TAG) == [1, 2, 3]))
  end subroutine

  subroutine many_requests()
    integer, parameter :: many = 5000
    HANDLE(MPI_Request), save :: pending(2*many)
    integer, asynchronous, save :: sent(many), got(many)
    integer :: i
    do i = 1, many
      sent(i) = i
      call MPI_Irecv(got(i), 1, MPI_INTEGER, peer, 0, world, pending(i), ierror)
      call MPI_Isend(sent(i), 1, MPI_INTEGER, peer, 0, world, pending(many + i), ierror)
    end do
    call MPI_Waitall(2*many, pending, MPI_STATUSES_IGNORE, ierror)
    CHECK(got == sent)
    CHECK(NUMBER(pending) == NUMBER(MPI_REQUEST_NULL))
  end subroutine

  subroutine sentinels()
    integer, volatile :: pair(2), far
    integer :: in, out
    integer(aint) :: address(1)
    logical :: weighted
    HANDLE(MPI_Datatype) :: absolute
    HANDLE(MPI_Comm) :: graph
    pair = [rank + 1, 10]
    call MPI_Allreduce(MPI_IN_PLACE, pair, 2, MPI_INTEGER, MPI_SUM, world, ierror)
    CHECK((pair == [3, 20]))

    far = 100 + rank
    call MPI_Get_address(MPI_BOTTOM, address(1), ierror)
    CHECK(address == 0)
    call MPI_Get_address(far, address(1), ierror)
    CHECK(MPI_Aint_diff(MPI_Aint_add(address(1), 2_aint**33), address(1)) == 2_aint**33)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierror)
    call MPI_Type_commit(absolute, ierror)
    call MPI_Sendrecv_replace(MPI_BOTTOM, 1, absolute, peer, 9, peer, 9, world, MPI_STATUS_IGNORE, ierror)
    CHECK(far == 100 + peer .and. FIELD(MPI_STATUS_IGNORE, MPI_TAG) /= 9)
    call MPI_Type_free(absolute, ierror)

    call MPI_Dist_graph_create_adjacent(world, 1, [peer], MPI_UNWEIGHTED, 1, [peer], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, ierror)
    call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, ierror)
    CHECK(in == 1 .and. out == 1 .and. .not. weighted)
    call MPI_Comm_free(graph, ierror)
    call MPI_Dist_graph_create_adjacent(world, 0, [0], MPI_WEIGHTS_EMPTY, 0, [0], MPI_WEIGHTS_EMPTY, &
                                        MPI_INFO_NULL, .false., graph, ierror)
    call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, ierror)
    CHECK(in == 0 .and. weighted)
    call MPI_Comm_free(graph, ierror)
  end subroutine

  subroutine strings()
    character(MPI_MAX_OBJECT_NAME) :: name
    character(MPI_MAX_ERROR_STRING) :: text
    character(MPI_MAX_INFO_KEY) :: key
    character(8) :: values(2)
    HANDLE(MPI_Info) :: info
    integer :: length
    logical :: flag
    name = repeat('x', len(name))
    call MPI_Comm_set_name(world, ' two words   ', ierror)
    call MPI_Comm_get_name(world, name, length, ierror)
    CHECK(name == ' two words' .and. length == 10)
    call MPI_Error_string(MPI_ERR_TAG, text, length, ierror)
    CHECK(index(text, 'MPI_ERR_TAG') > 0 .and. length == len_trim(text))

    ! Keys and values lose their leading blanks too.
    call MPI_Info_create(info, ierror)
    call MPI_Info_set(info, '  key ', ' a long value  ', ierror)
    call MPI_Info_get_nthkey(info, 0, key, ierror)
    CHECK(key == 'key')
    values = 'untouchd'
    call MPI_Info_get(info, 'none', 8, values(1), flag, ierror)
    CHECK(.not. flag .and. values(1) == 'untouchd')
    call MPI_Info_get(info, 'key', 8, values(1), flag, ierror)
    CHECK(flag .and. values(1) == 'a long v' .and. values(2) == 'untouchd')
    values = 'untouchd'
    length = 0
    call MPI_Info_get_string(info, 'key', length, values(1), flag, ierror)
    CHECK(flag .and. length == 12 .and. values(1) == 'untouchd')
    length = 6
    call MPI_Info_get_string(info, 'key', length, values(1), flag, ierror)
    CHECK(length == 12 .and. values(1) == 'a long')
    call MPI_Info_free(info, ierror)

    ! A buffer of characters has a hidden length too.
    if (rank == 0) values = ['sent as ', 'a buffer']
    call MPI_Bcast(values, 16, MPI_CHARACTER, 0, world, ierror)
    CHECK(values(2) == 'a buffer' .and. ierror == MPI_SUCCESS)
  end subroutine

  subroutine arrays()
    HANDLE(MPI_Comm) :: grid, line
    HANDLE(MPI_Datatype) :: types(3), both
    HANDLE(MPI_Group) :: all_ranks, last
    HANDLE(MPI_Request) :: request
    integer :: dims(2), place(2), numbers(3), ranges(3, 1)
    integer, asynchronous :: sent(2), got(2)
    integer, parameter :: ones(2) = 1, places(2) = [0, 4]
    integer(aint) :: offsets(2)
    logical :: periodic(2), agreed(2)
    call MPI_Cart_create(world, 2, [2, 1], [.true., .false.], .false., grid, ierror)
    call MPI_Cart_get(grid, 2, dims, periodic, place, ierror)
    CHECK((periodic .eqv. [.true., .false.]))
    call MPI_Cart_sub(grid, [.false., .true.], line, ierror)
    call MPI_Comm_size(line, dims(1), ierror)
    CHECK(dims(1) == 1)
    call MPI_Comm_free(line, ierror)
    call MPI_Comm_free(grid, ierror)
    call MPI_Allreduce([rank == 0, .true.], agreed, 2, MPI_LOGICAL, MPI_LXOR, world, ierror)
    CHECK((agreed .eqv. [.true., .false.]))

    call MPI_Comm_group(world, all_ranks, ierror)
    ranges(:, 1) = [1, 1, 1]
    call MPI_Group_range_incl(all_ranks, 1, ranges, last, ierror)
    call MPI_Group_rank(last, dims(1), ierror)
    CHECK(dims(1) == merge(0, MPI_UNDEFINED, rank == 1))

    call MPI_Type_create_struct(2, [1, 1], [0_aint, 8_aint], [MPI_INTEGER, MPI_REAL], both, ierror)
    types = MPI_BYTE
    call MPI_Type_get_contents(both, 3, 2, 2, numbers, offsets, types, ierror)
    CHECK(types(1) == MPI_INTEGER .and. types(2) == MPI_REAL .and. types(3) == MPI_BYTE)
    call MPI_Type_free(both, ierror)

    ! The converted handles must outlast the call.
    types = MPI_INTEGER
    sent = 10*rank + [0, 1]
    call MPI_Alltoallw_init(sent, ones, places, types, got, ones, places, types, world, &
                            MPI_INFO_NULL, request, ierror)
    call MPI_Start(request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    CHECK((got == rank + [0, 10]))
    call MPI_Request_free(request, ierror)
  end subroutine

  subroutine kinds()
    real(selected_real_kind(18)) :: extended
    real(selected_real_kind(33)) :: quadruple
    integer(selected_int_kind(4)) :: short(2, 3)
    complex(kind(1d0)) :: pair
    HANDLE(MPI_Datatype) :: datatype
    integer :: sizes(3)
    logical :: yes, no, is_set
    extended = rank + epsilon(extended)
    call MPI_Type_create_f90_real(18, MPI_UNDEFINED, datatype, ierror)
    call MPI_Allreduce(MPI_IN_PLACE, extended, 1, datatype, MPI_SUM, world, ierror)
    CHECK(extended == 1 + 2*epsilon(extended))
    quadruple = rank + epsilon(quadruple)
    call MPI_Type_create_f90_real(33, MPI_UNDEFINED, datatype, ierror)
    call MPI_Allreduce(MPI_IN_PLACE, quadruple, 1, datatype, MPI_SUM, world, ierror)
    CHECK(quadruple == 1 + 2*epsilon(quadruple))

#if BINDING != 77
    call MPI_Sizeof(short, sizes(1), ierror)
    call MPI_Sizeof(pair, sizes(2), ierror)
    call MPI_Sizeof(sizes, sizes(3), ierror)
    CHECK((sizes == [2, 16, 4]))
#endif
    call MPI_Type_match_size(MPI_TYPECLASS_INTEGER, storage_size(short)/8, datatype, ierror)
    CHECK(datatype == MPI_INTEGER2)
    call MPI_Abi_get_fortran_booleans(storage_size(yes)/8, yes, no, is_set, ierror)
    CHECK(is_set .and. transfer(yes, 0) == transfer(.true., 0) .and. .not. no)
    CHECK(MPI_Wtime() > 0 .and. MPI_Wtick() > 0 .and. MPI_Wtick() < 1d-3)
  end subroutine

  subroutine large_counts()
    integer(wide), parameter :: many = 2_wide**32 + 1
    integer(wide) :: count
    HANDLE(MPI_Datatype) :: huge_type
    STATUS(status)
#if BINDING == 2008
    character :: text(3)
    integer :: gathered(3)
    call MPI_Sendrecv(['a', 'b', 'c'], 3_wide, MPI_CHARACTER, peer, 0, text, many, MPI_CHARACTER, peer, 0, &
                      world, status)
    call MPI_Get_count(status, MPI_CHARACTER, count)
    CHECK(count == 3 .and. text(3) == 'c')
    gathered = -1
    call MPI_Allgatherv(rank, 1_wide, MPI_INTEGER, gathered, [1_wide, 1_wide], [2_aint, 0_aint], &
                        MPI_INTEGER, world)
    CHECK((gathered == [1, -1, 0]))
    call MPI_Type_contiguous(many, MPI_INTEGER, huge_type)
    call MPI_Type_size(huge_type, count)
    CHECK(count == 4*many)
    call MPI_Type_free(huge_type)
#endif
    call MPI_Type_contiguous(2**30, MPI_REAL8, huge_type, ierror)
    call MPI_Type_size_x(huge_type, count, ierror)
    CHECK(count == 2_wide**33)
    call MPI_Type_free(huge_type, ierror)
    call MPI_Status_set_elements_x(status, MPI_BYTE, many, ierror)
    call MPI_Get_elements_x(status, MPI_BYTE, count, ierror)
    CHECK(count == many)
  end subroutine

  subroutine windows()
    type(c_ptr) :: memory
    integer, pointer, asynchronous :: exposed(:)
    integer, asynchronous :: put, old
    integer(aint) :: value, address
    HANDLE(MPI_Win) :: win
    logical :: flag
    call MPI_Win_allocate(12_aint, 4, MPI_INFO_NULL, world, memory, win, ierror)
    call c_f_pointer(memory, exposed, [3])
    exposed = 5
    put = 20 + rank
    call MPI_Win_fence(0, win, ierror)
    call MPI_Put(put, 1, MPI_INTEGER, peer, 1_aint, 1, MPI_INTEGER, win, ierror)
    call MPI_Fetch_and_op(put, old, MPI_INTEGER, peer, 2_aint, MPI_SUM, win, ierror)
    call MPI_Win_fence(0, win, ierror)
    CHECK((exposed == [5, 20 + peer, 25 + peer] .and. old == 5))

    ! In C all but the base are pointers to the value.
    call MPI_Get_address(exposed(1), address, ierror)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, flag, ierror)
    CHECK(flag .and. value == address)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, flag, ierror)
    CHECK(value == 12)
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, flag, ierror)
    CHECK(value == 4)
    call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, flag, ierror)
    CHECK(value == MPI_WIN_FLAVOR_ALLOCATE)
    call MPI_Win_free(win, ierror)
    CHECK(win == MPI_WIN_NULL)

    call MPI_Alloc_mem(12_aint, MPI_INFO_NULL, memory, ierror)
    call c_f_pointer(memory, exposed, [3])
    call MPI_Free_mem(exposed, ierror)
  end subroutine
end module
