! Spreads heat over a plate whose rows are shared out among the ranks, with mpi_f08.
!
!   tagwire-mpifort -O2 heat.f90 -o heat
!   tagwire-run -n 4 ./heat
program heat
  use mpi_f08
  implicit none
  integer, parameter :: rows = 8, columns = 32, steps = 200
  ! The first and last rows are copies of the neighbours' edges. The plate wraps round.
  double precision, asynchronous :: plate(0:rows + 1, columns)
  double precision :: total, hottest
  type(MPI_Request) :: requests(4)
  integer :: rank, ranks, above, below, step

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  above = modulo(rank - 1, ranks)
  below = modulo(rank + 1, ranks)
  plate = 0
  if (rank == 0) plate(1, 1) = 1000

  do step = 1, steps
    ! A row is not contiguous, and yet needs neither a copy nor a datatype.
    call MPI_Irecv(plate(0, :), columns, MPI_DOUBLE_PRECISION, above, 1, MPI_COMM_WORLD, requests(1))
    call MPI_Irecv(plate(rows + 1, :), columns, MPI_DOUBLE_PRECISION, below, 2, MPI_COMM_WORLD, requests(2))
    call MPI_Isend(plate(rows, :), columns, MPI_DOUBLE_PRECISION, below, 1, MPI_COMM_WORLD, requests(3))
    call MPI_Isend(plate(1, :), columns, MPI_DOUBLE_PRECISION, above, 2, MPI_COMM_WORLD, requests(4))
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
    plate(1:rows, :) = (plate(:rows - 1, :) + plate(1:rows, :) + plate(2:, :) + &
                        cshift(plate(1:rows, :), 1, 2) + cshift(plate(1:rows, :), -1, 2))/5
  end do

  call MPI_Reduce(sum(plate(1:rows, :)), total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, MPI_COMM_WORLD)
  call MPI_Reduce(maxval(plate(1:rows, :)), hottest, 1, MPI_DOUBLE_PRECISION, MPI_MAX, 0, MPI_COMM_WORLD)
  if (rank == 0) print '("total heat ", f0.3, ", hottest point ", f0.3)', total, hottest
  call MPI_Finalize()
end program
