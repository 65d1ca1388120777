// usage: closed-descriptors WHEN NUMBERS
// Closes some standard descriptors before the call that WHEN names. Exits with 10 plus the number
// of one that does not stay closed to the program.
#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string_view>

namespace {

void close_all(std::string_view numbers) {
  for (const char digit : numbers) close(digit - '0');
}

void check_all(std::string_view numbers) {
  for (const char digit : numbers) {
    const int number = digit - '0';
    const int flags = fcntl(number, F_GETFL);
    const bool inert = flags < 0 || ((flags & O_PATH) != 0 && fcntl(number, F_GETFD) == FD_CLOEXEC);
    char byte = 0;
    if (!inert || write(number, "x", 1) >= 0 || errno != EBADF || read(number, &byte, 1) >= 0) {
      _exit(10 + number);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view when = argv[1];
  const std::string_view numbers = argv[2];
  constexpr int size = 1 << 20;
  char* block = nullptr;
  if (when != "send") close_all(numbers);
  if (when == "alloc") MPI_Alloc_mem(size, MPI_INFO_NULL, static_cast<void*>(&block));
  if (when == "alloc") check_all(numbers);
  MPI_Init(&argc, &argv);
  if (when != "alloc") MPI_Alloc_mem(size, MPI_INFO_NULL, static_cast<void*>(&block));
  if (when == "send") close_all(numbers);
  check_all(numbers);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::memset(block, 0, size);
  // A busy UDP route gets a socket of its own.
  for (int round = 0; round < 300; ++round) {
    MPI_Sendrecv_replace(block, round == 0 ? size : 1, MPI_BYTE, 1 - rank, 0, 1 - rank, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_all(numbers);
  }
  MPI_Free_mem(block);
  MPI_Finalize();
  check_all(numbers);
}
