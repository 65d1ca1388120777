// An MPI program that prints what its launcher has told it. Then it obeys any arguments:
//   abort CODE      the last rank aborts while the others wait
//   run COMMAND     each rank runs a shell command, before MPI_Finalize and again after it
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <string>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int* program = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, static_cast<void*>(&program), &found);
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int first = rank;
  MPI_Bcast(&first, 1, MPI_INT, 0, node);
  MPI_Comm_free(&node);
  std::printf("%d/%d program %d beside %d\n", rank, size, found != 0 ? *program : -1, first);
  std::fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);

  const std::string order = argc > 2 ? argv[1] : "";
  if (order == "abort" && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, std::stoi(argv[2]));
  if (order == "run" && std::system(argv[2]) != 0) return 1;
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return order == "run" && std::system(argv[2]) != 0 ? 1 : 0;
}
