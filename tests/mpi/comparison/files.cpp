// Files: what each kind of access leaves in one, as the C library reads it.
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "suite.hpp"

namespace comparison {
namespace {

/// Gives `write` a file that holds `length` old bytes, and notes what it holds afterwards.
template <class Write>
void note_file(const Ring& ring, const char* step, int length, const Write& write) {
  char file_name[] = "/tmp/comparison-XXXXXX";
  if (ring.rank == 0) close(mkstemp(file_name));
  MPI_Bcast(file_name, sizeof file_name, MPI_CHAR, 0, ring.comm);
  MPI_File file = MPI_FILE_NULL;
  EXPECT(MPI_File_open(ring.comm, file_name, MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  Bytes bytes = payload(length, 1);
  if (ring.rank == 0) MPI_File_write_at(file, 0, bytes.data(), length, MPI_BYTE, MPI_STATUS_IGNORE);
  MPI_Barrier(ring.comm);
  write(file);
  MPI_File_close(&file);
  MPI_Barrier(ring.comm);
  if (ring.rank == 0) {
    std::FILE* stream = std::fopen(file_name, "r");
    bytes.resize(1 << 20);
    bytes.resize(std::fread(bytes.data(), 1, bytes.size(), stream));
    std::fclose(stream);
    note(step, bytes.size(), digest(bytes));
    EXPECT(MPI_File_delete(file_name, MPI_INFO_NULL) == MPI_SUCCESS);
  }
}

/// Writes `count` ints through a filetype, which it frees, in five ways, and reads them back.
void write_through(const Ring& ring, const char* step, MPI_Datatype filetype, int count,
                   const char* datarep = "native") {
  MPI_Type_commit(&filetype);
  // Open MPI 4.1 fills the gaps past the end of a file with whatever was in its memory.
  note_file(ring, step, 3000 * (ring.size + 1), [&](MPI_File file) {
    std::vector<int> numbers(5 * count);
    std::iota(numbers.begin(), numbers.end(), 100000 * ring.rank);
    const auto part = [&](int which) { return numbers.data() + which * count; };
    MPI_Status status;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File_set_view(file, 12, MPI_INT, filetype, datarep, MPI_INFO_NULL);
    MPI_File_write_all(file, part(0), count, MPI_INT, &status);
    // In turn, since Open MPI 4.1 loses data when ranks write between each other's pieces at once.
    for (int turn = 0; turn <= ring.size; ++turn) {
      MPI_Barrier(ring.comm);
      if (turn != ring.rank) continue;
      MPI_File_write(file, part(1), count, MPI_INT, &status);
      MPI_File_iwrite(file, part(2), count, MPI_INT, &request);
      MPI_Wait(&request, &status);
    }
    MPI_File_write_at_all(file, 4 * count, part(4), count, MPI_INT, &status);
    MPI_Barrier(ring.comm);
    MPI_File_write_at_all_begin(file, 3 * count, part(3), count, MPI_INT);
    MPI_File_write_at_all_end(file, part(3), &status);
    std::array<MPI_Offset, 2> place{};
    MPI_File_get_position(file, place.data());
    MPI_File_get_byte_offset(file, place[0], &place[1]);
    MPI_Barrier(ring.comm);
    std::vector<int> found(numbers.size());
    MPI_File_read_at_all(file, 0, found.data(), 5 * count, MPI_INT, &status);
    EXPECT(found == numbers);
    note(step, "position", place[0], "byte", place[1], "read", count_of(status, MPI_INT));
  });
  MPI_Type_free(&filetype);
}

}  // namespace

void files(const Ring& world) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  // Nobody has the last three columns.
  const std::array whole{4, 6, 5 * world.size + 3};
  const std::array block{4, 6, 5};
  const std::array start{0, 0, 5 * world.rank};
  for (const int order : {MPI_ORDER_C, MPI_ORDER_FORTRAN}) {
    MPI_Type_create_subarray(3, whole.data(), block.data(), start.data(), order, MPI_INT, &type);
    write_through(world, "blocks", type, 100);
  }
  const int length = 60 * world.size;
  const int cyclic = MPI_DISTRIBUTE_CYCLIC;
  const int run = 3;
  for (const char* datarep : {"native", "external32"}) {
    MPI_Type_create_darray(world.size, world.rank, 1, &length, &cyclic, &run, &world.size,
                           MPI_ORDER_C, MPI_INT, &type);
    write_through(world, datarep, type, 50 + world.rank, datarep);
  }

  note_file(world, "ordered", 10, [&](MPI_File file) {
    const Bytes own = payload(100 * (world.rank % 3) + 1, world.rank);
    MPI_File_seek_shared(file, 4, MPI_SEEK_SET);
    for (int round = 0; round < 2; ++round)
      MPI_File_write_ordered(file, own.data(), own.size(), MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Barrier(world.comm);
    MPI_Offset end = 0;
    MPI_File_get_position_shared(file, &end);
    note("shared pointer", end);
  });
  note_file(world, "resized", 500, [&](MPI_File file) {
    MPI_File_set_size(file, 70);
    MPI_File_set_size(file, 90);
    Bytes rest(50);
    MPI_Status status;
    MPI_File_read_at(file, 60, rest.data(), 50, MPI_BYTE, &status);
    note("at the end", count_of(status), digest(rest));
  });
}

}  // namespace comparison
