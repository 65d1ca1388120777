! Files, whose calls have offsets, names and callbacks of their own.
#include "binding.inc"
module files
  use checks
  implicit none
  integer(MPI_OFFSET_KIND), parameter :: start = 0, far = 2_MPI_OFFSET_KIND**32
  integer :: reported(2) = 0

contains
  subroutine note_file_error(file, code)
    HANDLE(MPI_File) :: file
    integer :: code
    reported = [NUMBER(file), code]
  end subroutine

  subroutine file_access()
    HANDLE(MPI_File) :: file
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Datatype) :: etype, filetype
    HANDLE(MPI_Request) :: request
    character(MPI_MAX_DATAREP_STRING) :: representation
    integer(MPI_OFFSET_KIND) :: offset
    integer, asynchronous :: got(2, 2)
    logical :: flag
    call MPI_File_open(world, 'a file  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, ierror)
    inquire (file='a file', exist=flag)
    CHECK(flag .and. ierror == MPI_SUCCESS)
    call MPI_File_set_view(file, far, MPI_INTEGER, MPI_INTEGER, 'external32 ', MPI_INFO_NULL, ierror)
    call MPI_File_get_view(file, offset, etype, filetype, representation, ierror)
    CHECK(offset == far .and. etype == MPI_INTEGER .and. representation == 'external32')
    call MPI_File_write_at_all(file, start + rank, 7 + rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call MPI_File_sync(file, ierror)
    call MPI_File_get_size(file, offset, ierror)
    CHECK(offset == far + 8)
    got = 0
#if BINDING == 2008
    call MPI_File_iread_at(file, start, got(2, :), 2, MPI_INTEGER, request)
#else
    call MPI_File_iread_at(file, start, got(:, 2), 2, MPI_INTEGER, request, ierror)
#endif
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    CHECK(sum(got) == 15 .and. got(2, 2) == 8)

    call MPI_File_create_errhandler(note_file_error, handler, ierror)
    call MPI_File_set_errhandler(file, handler, ierror)
    call MPI_File_read(file, got, -1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    CHECK((reported == [NUMBER(file), MPI_ERR_COUNT]))
    call MPI_File_close(file, ierror)
    CHECK(file == MPI_FILE_NULL)
  end subroutine

  subroutine one_byte(datatype, extent, extra, code)
    HANDLE(MPI_Datatype) :: datatype
    integer(aint) :: extent, extra
    integer :: code
    extent = 1
    code = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

#if BINDING == 2008
  subroutine to_letters(user, datatype, count, stored, position, extra, code)
    type(c_ptr), value :: user, stored
    integer, pointer :: numbers(:)
    integer(1), pointer :: letters(:)
#else
  subroutine to_letters(numbers, datatype, count, letters, position, extra, code)
    integer :: numbers(*)
    integer(1) :: letters(*)
#endif
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, code
    integer(MPI_OFFSET_KIND) :: position
    integer(aint) :: extra
#if BINDING == 2008
    call c_f_pointer(user, numbers, [position + count])
    call c_f_pointer(stored, letters, [count])
#endif
    letters(:count) = int(numbers(position + 1:position + count) + extra, 1)
    code = MPI_SUCCESS
  end subroutine

  subroutine file_conversion()
    HANDLE(MPI_File) :: file
    character(4) :: text
    integer :: unit
    call MPI_Register_datarep('letters ', MPI_CONVERSION_FN_NULL, to_letters, one_byte, &
                              iachar('a', aint), ierror)
    call MPI_File_open(world, 'letters', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, ierror)
    call MPI_File_set_view(file, start, MPI_INTEGER, MPI_INTEGER, 'letters', MPI_INFO_NULL, ierror)
    call MPI_File_write_ordered(file, [rank, 25], 2, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call MPI_File_close(file, ierror)
    open (newunit=unit, file='letters', access='stream', action='read')
    read (unit) text
    close (unit)
    CHECK(text == 'azbz')
  end subroutine
end module
