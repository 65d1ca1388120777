// What MPICH's C++ library needs of the C one, for two ranks.
#include <mpi.h>

#include <cstdio>

static void append_digit(const void* in, void* inout, int, const MPI::Datatype& type) {
  int& right = *static_cast<int*>(inout);
  right = type == MPI::INT ? 10 * *static_cast<const int*>(in) + right : 0;
}

static int handled = 0;
static void note_error(MPI::Comm& comm, int* code, ...) {
  if (comm == MPI::COMM_WORLD) handled = MPI::Get_error_class(*code);
}

int main() {
  MPI::Init();
  MPI::Op op;
  op.Init(append_digit, false);
  int number = MPI::COMM_WORLD.Get_rank() + 1;
  MPI::COMM_WORLD.Allreduce(MPI::IN_PLACE, &number, 1, MPI::INT, op);
  MPI::COMM_WORLD.Set_errhandler(MPI::Comm::Create_errhandler(note_error));
  MPI::COMM_WORLD.Call_errhandler(MPI::ERR_TOPOLOGY);
  MPI::COMM_WORLD.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
  try {
    MPI::COMM_WORLD.Bcast(&number, 1, MPI::INT, 2);
  } catch (MPI::Exception& error) {
    if (number == 12 && handled == MPI::ERR_TOPOLOGY && error.Get_error_class() == MPI::ERR_ROOT)
      std::puts("passed");
  }
  MPI::Finalize();
}
