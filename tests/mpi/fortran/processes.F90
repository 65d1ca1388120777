! Spawning and ports, whose calls have arrays of strings.
#include "binding.inc"
module processes
  use checks
  implicit none

contains
  ! Children run it too. Only the root has arguments that make sense.
  subroutine spawning()
    HANDLE(MPI_Comm) :: others
    HANDLE(MPI_Info) :: infos(2)
    character(1024) :: commands(2)
    character(12) :: argv(2, 4), argument
    integer :: codes(3), length
    call MPI_Comm_get_parent(others, ierror)
    if (others /= MPI_COMM_NULL) then
      call get_command_argument(2, argument, length)
      CHECK(command_argument_count() == merge(3, 1, rank == 0))
      CHECK(rank > 0 .or. (argument == 'a b' .and. length == 3))
      call MPI_Comm_disconnect(others, ierror)
      passed = 0
      return
    end if
    call get_command_argument(0, commands(1))
    commands(2) = ' '//commands(1)
    argv(1, :) = [character(12) :: 'spawning', ' a b', 'c', ' ']
    argv(2, :) = [character(12) :: 'spawning', ' ', 'ignored', ' ']
    if (rank == 1) argv = 'no end'
    infos = MPI_INFO_NULL
    codes = -1
    call MPI_Comm_spawn_multiple(merge(2, huge(0), rank == 0), commands, argv, [1, 2], infos, 0, &
                                 world, others, codes, ierror)
    CHECK(codes == MPI_SUCCESS)
    call MPI_Comm_disconnect(others, ierror)
    call MPI_Comm_spawn(commands(2), argv(1, :), 1, MPI_INFO_NULL, 0, world, others, &
                        MPI_ERRCODES_IGNORE, ierror)
    call MPI_Comm_disconnect(others, ierror)
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, ierror)
    call MPI_Comm_spawn('./missing', MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, world, others, codes, ierror)
    CHECK(ierror == MPI_ERR_SPAWN .and. codes(1) == MPI_ERR_SPAWN .and. others == MPI_COMM_NULL)
    call MPI_Comm_spawn_multiple(1, ['./missing'], MPI_ARGVS_NULL, [1], infos, 0, world, others, &
                                 codes, ierror)
    CHECK(ierror == MPI_ERR_SPAWN)
  end subroutine

  subroutine ports()
    HANDLE(MPI_Comm) :: other
    character(MPI_MAX_PORT_NAME) :: port
    if (rank == 0) then
      call MPI_Open_port(MPI_INFO_NULL, port, ierror)
      call MPI_Publish_name('a service  ', MPI_INFO_NULL, port, ierror)
      call MPI_Barrier(world, ierror)
      call MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, other, ierror)
      call MPI_Unpublish_name('a service', MPI_INFO_NULL, port, ierror)
      call MPI_Close_port(port, ierror)
    else
      call MPI_Barrier(world, ierror)
      call MPI_Lookup_name('a service', MPI_INFO_NULL, port, ierror)
      call MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, other, ierror)
    end if
    CHECK(other /= MPI_COMM_NULL)
    call MPI_Comm_disconnect(other, ierror)
  end subroutine
end module
