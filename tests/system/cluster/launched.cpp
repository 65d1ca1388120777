// An MPI program that prints what its launcher has told it. Then it obeys any arguments:
//   abort CODE      the last rank aborts while the others wait
//   run COMMAND     each rank runs a shell command, before MPI_Finalize and again after it
//   costs           instead, it prints what MPI_Init has cost it in PMIx's lookups and in heap
#include <dlfcn.h>
#include <malloc.h>
#include <mpi.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

std::atomic<int> pmix_gets = 0;

void print_costs() {
  const struct mallinfo2 heap = mallinfo2();
  std::printf("%d gets, %zu bytes\n", pmix_gets.load(), heap.uordblks + heap.hblkhd);
  std::fflush(stdout);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int PMIx_Get(const void* process, const char* key,
                                                       const void* directives, std::size_t count,
                                                       void* value) {
  static auto* const real = reinterpret_cast<decltype(PMIx_Get)*>(
      dlsym(dlopen("libpmix.so.2", RTLD_NOW | RTLD_NOLOAD), "PMIx_Get"));
  ++pmix_gets;
  return real(process, key, directives, count, value);
}

int main(int argc, char** argv) {
  int level = 0;
  const bool threaded = std::getenv("TAGWIRE_QUEUES") != nullptr;
  MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  if (argc == 2 && std::string{argv[1]} == "costs") {
    print_costs();
    return MPI_Finalize();
  }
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
