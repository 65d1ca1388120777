// Reads and writes that race, that are large, or that are empty.
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <thread>
#include <tuple>

#include "faults.hpp"
#include "fixture.hpp"

namespace {

class Races : public Files {};

// The last rank has a file of its own and is never in step with the others.
TEST_F(Races, GapsAreNeverChanged) {
  constexpr int piece = 8;
  constexpr int length = 100 * piece;
  const Bytes original = pattern(length * (size + 1), 0);
  store(original);
  MPI_Comm_split(MPI_COMM_WORLD, rank == size - 1 ? 1 : 0, 0, &comm);
  open();
  view_lane(piece, size + 1);
  Bytes data;
  for (int round = 0; round < 100; ++round) {
    data = pattern(length, round);
    ok(access(Way::write, forms[round % 10], data));
    std::this_thread::yield();
    Bytes found(length);
    ok(access(Way::read, alone, found));
    expect_bytes(found, data);
  }
  ok(MPI_File_close(&file));
  MPI_Comm_free(&comm);
  comm = MPI_COMM_WORLD;
  Bytes wanted = original;
  for (int i = 0; i < length * size; ++i) {
    const int own = i / size / piece * piece + i % piece;
    wanted[i + own / piece * piece] = data[own];
  }
  expect_bytes(stored(), wanted);
}

// Whatever the timing, a write that covered a gap would fail.
TEST_F(Races, GapsAreNotEvenRewritten) {
  store(pattern(5000 * (size + 1), 0));
  open();
  view_lane(10, size + 1);
  Bytes data = pattern(5000, 1);
  const int gap = 10 * (size + 1) * 200 - 10;
  faults = {.write_error = EIO, .from = gap, .to = gap + 10};
  for (const Form& form : forms) {
    if (form.position != Form::shared) ok(access(Way::write, form, data));
  }
}

TEST_F(Races, AtomicAccessesAreNeverMixed) {
  constexpr int length = 600;
  store(Bytes(2 * length));
  open(create, {{"cb_buffer_size", "512"}});
  ok(MPI_File_set_view(file, 0, MPI_BYTE, resized(contiguous(6, MPI_BYTE), 12), "native",
                       MPI_INFO_NULL));
  int atomic = -1;
  ok(MPI_File_get_atomicity(file, &atomic));
  EXPECT_EQ(atomic, 0);
  ok(MPI_File_set_atomicity(file, 1));
  ok(MPI_File_get_atomicity(file, &atomic));
  EXPECT_EQ(atomic, 1);
  faults.yield = true;
  for (int round = 0; round < 40; ++round) {
    Bytes data(length, round * size + rank);
    ok(access(Way::write, forms[round / 8], data));
    ok(access(Way::read, forms[round % 4], data));
    expect_bytes(data, Bytes(length, data[0]));
  }
}

TEST_F(Races, TheSharedPointerGivesEachRecordItsOwnPlace) {
  constexpr int records = 200;
  open();
  ok(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
  for (int i = 0; i < records; ++i) {
    std::array record{rank, i, rank};
    ok(access(Way::write, forms[10 + i % 2], 0, record.data(), 3, MPI_INT));
  }
  MPI_Barrier(comm);
  EXPECT_EQ(position(Form::shared), 3 * records * size);
  std::vector<std::array<int, 3>> found(records * size);
  ok(access(Way::read, together, 0, found.data(), 3 * records * size, MPI_INT));
  std::vector<int> next(size);
  for (const auto& record : found)
    EXPECT_EQ(record, (std::array{record[2], next.at(record[0])++, record[0]}));
  EXPECT_EQ(next, std::vector(size, records));
}

TEST_F(Races, TheSharedPointerMovesWhileTheFirstRankWaitsForSomethingElse) {
  open();
  if (rank < size - 1) MPI_Recv(nullptr, 0, MPI_INT, rank + 1, 0, comm, MPI_STATUS_IGNORE);
  ok(MPI_File_write_shared(file, &rank, 1, MPI_BYTE, &status));
  if (rank > 0) MPI_Send(nullptr, 0, MPI_INT, rank - 1, 0, comm);
  EXPECT_EQ(stored().at(size - 1 - rank), rank);
}

// The others make no call until the last rank, having finished, shortens the file.
TEST_F(Races, TheSharedPointerOfASequentialFileNeedsNoCallOfAnotherRank) {
  store(Bytes(10));
  open(MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
  if (rank == size - 1) {
    ok(MPI_File_write_shared(file, "ab", 2, MPI_BYTE, &status));
    EXPECT_EQ(truncate(name.c_str(), 2), 0);
  }
  struct stat about {};
  while (stat(name.c_str(), &about) == 0 && about.st_size > 2) usleep(1000);
  expect_bytes(stored(), {'a', 'b'});
}

// The first rank makes no call until the last, having its message, empties the file.
TEST_F(Races, ASendStillNeedsNoCallAfterTwoPhasesOnScatteredMemory) {
  open();
  view_lane(8, size);
  Bytes data = pattern(1 << 20, 0);
  ok(access(Way::write, together, 0, data.data(), 100, resized(contiguous(8, MPI_BYTE), 16)));
  MPI_Barrier(comm);
  if (size == 1) return;
  if (rank == size - 1) {
    ok(MPI_Recv(data.data(), 1 << 20, MPI_BYTE, 0, 0, comm, &status));
    EXPECT_EQ(truncate(name.c_str(), 0), 0);
  }
  if (rank != 0) return;
  MPI_Request request = MPI_REQUEST_NULL;
  ok(MPI_Isend(data.data(), 1 << 20, MPI_BYTE, size - 1, 0, comm, &request));
  struct stat about {};
  for (int i = 0; i < 20000 && stat(name.c_str(), &about) == 0 && about.st_size > 0; ++i)
    usleep(1000);
  EXPECT_EQ(about.st_size, 0);
  ok(MPI_Wait(&request, &status));
}

TEST_F(Races, RequestsOutliveTheirTypesAndEndInAnyOrder) {
  constexpr int calls = 6;
  constexpr int length = 2000;
  open(create, {{"cb_buffer_size", "1024"}});
  view_lane(20, size);
  Bytes data = pattern(2 * calls * length, rank);
  Bytes found(data.size());
  for (const Way way : {Way::write, Way::read}) {
    std::array<MPI_Request, calls> requests{};
    MPI_Datatype spread = MPI_DATATYPE_NULL;
    MPI_Type_vector(length, 1, 2, MPI_BYTE, &spread);
    MPI_Type_commit(&spread);
    ok(MPI_File_seek(file, 0, MPI_SEEK_SET));
    for (int i = 0; i < calls; ++i) {
      ok(way == Way::write
             ? MPI_File_iwrite_all(file, &data[2 * i * length], 1, spread, &requests[i])
             : MPI_File_iread_all(file, &found[2 * i * length], 1, spread, &requests[i]));
      EXPECT_EQ(position(), (i + 1) * length);
    }
    MPI_Type_free(&spread);
    // A blocking call may pass them.
    Bytes more = pattern(length, 9);
    ok(access(Way::write, together, more, calls * length));
    for (int i = 0; i < calls; ++i) ok(MPI_Wait(&requests[(i + 2 * rank) % calls], &status));
  }
  for (std::size_t i = 1; i < data.size(); i += 2) data[i] = 0;
  expect_bytes(found, data);
}

TEST_F(Races, ANonBlockingCollectiveCallWaitsForNobody) {
  open(create, {{"cb_buffer_size", "1024"}});
  view_lane(20, size);
  Bytes data = pattern(4000, rank);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank > 0) MPI_Recv(nullptr, 0, MPI_INT, rank - 1, 0, comm, MPI_STATUS_IGNORE);
  ok(MPI_File_iwrite_all(file, data.data(), 4000, MPI_BYTE, &request));
  if (rank < size - 1) MPI_Ssend(nullptr, 0, MPI_INT, rank + 1, 0, comm);
  if (rank == 0) ok(MPI_Wait(&request, &status));
  MPI_Barrier(comm);
  ok(MPI_Wait(&request, &status));
  Bytes found(4000);
  ok(access(Way::read, alone, found));
  expect_bytes(found, data);
}

class Threads : public Files {};

TEST_F(Threads, ShareAFileAndItsPointers) {
  constexpr int records = 100;
  open();
  for (const bool shared : {false, true}) {
    store({});
    const MPI_Offset start = shared ? 0 : rank * 3 * records;
    ok(MPI_File_set_view(file, start, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    const auto append = [&](char letter) {
      for (int i = 0; i < records; ++i)
        ok((shared ? MPI_File_write_shared : MPI_File_write)(file, &letter, 1, MPI_BYTE,
                                                             MPI_STATUS_IGNORE));
    };
    std::array threads{std::thread(append, 'a'), std::thread(append, 'b'),
                       std::thread(append, 'c')};
    for (std::thread& thread : threads) thread.join();
    const Bytes found = stored();
    for (const char letter : {'a', 'b', 'c'})
      EXPECT_EQ(std::ranges::count(found, letter), records * size);
  }
}

TEST_F(Threads, AreAtomicAgainstEachOther) {
  store(Bytes(600));
  open();
  ok(MPI_File_set_view(file, 0, MPI_BYTE, resized(contiguous(6, MPI_BYTE), 12), "native",
                       MPI_INFO_NULL));
  ok(MPI_File_set_atomicity(file, 1));
  faults.yield = true;
  const auto overwrite = [&](int value) {
    for (int round = 0; round < 20; ++round) {
      Bytes data(300, value);
      ok(MPI_File_write_at(file, 0, data.data(), 300, MPI_BYTE, MPI_STATUS_IGNORE));
      ok(MPI_File_read_at(file, 0, data.data(), 300, MPI_BYTE, MPI_STATUS_IGNORE));
      expect_bytes(data, Bytes(300, data[0]));
    }
  };
  std::thread other(overwrite, 2 * rank + 1);
  overwrite(2 * rank + 2);
  other.join();
}

class Sizes : public Files {};

TEST_F(Sizes, OffsetsPast4GiB) {
  constexpr MPI_Offset far = MPI_Offset{1} << 32;
  open();
  Bytes data = pattern(600, rank);
  const auto write_and_find = [&](const Form& form, MPI_Offset offset, MPI_Offset last_byte) {
    SCOPED_TRACE(form.name);
    ok(MPI_File_set_size(file, 0));
    for (const Way way : {Way::write, Way::read}) {
      Bytes buffer = way == Way::write ? data : Bytes(600);
      if (form.position == Form::shared) ok(MPI_File_seek_shared(file, offset, MPI_SEEK_SET));
      ok(access(way, form, buffer, offset));
      expect_bytes(buffer, data);
      MPI_Barrier(comm);
      EXPECT_EQ(file_size(), last_byte + 1);
    }
  };
  write_and_find(forms[12], far - 100, far - 101 + 600 * size);
  for (const Form& form : forms) {
    if (form.position == Form::shared) continue;
    // By the displacement, by the offset, and by the filetype.
    view_lane(20, size, far - 100);
    write_and_find(form, 0, far - 101 + 600 * size);
    view_lane(16, size);
    write_and_find(form, far + 8, (far + 608) * size - 1);
    ok(MPI_File_set_view(file, 200 * rank, MPI_BYTE, resized(contiguous(200, MPI_BYTE), 64 * far),
                         "native", MPI_INFO_NULL));
    write_and_find(form, 0, 128 * far + 200 * size - 1);
  }
}

TEST_F(Sizes, AccessesLongerThanAnyBuffer) {
  constexpr int count = 150000;
  std::vector<int> numbers(count / 500 * 501);
  MPI_Datatype spread = resized(contiguous(500, MPI_INT), 501 * sizeof(int));
  open();
  for (const auto& [form, piece, big_endian] :
       {std::tuple{alone, 250, false}, {alone, 70000, true}, {together, 250, false}}) {
    store({});
    ok(MPI_File_set_view(file, 4 * piece * rank, MPI_INT,
                         resized(contiguous(piece, MPI_INT), 4 * piece * size),
                         big_endian ? "external32" : "native", MPI_INFO_NULL));
    const auto place = [&, piece = piece](int i) {
      return (i / piece * size + rank) * piece + i % piece;
    };
    for (int i = 0; i < count; ++i) numbers[i + i / 500] = place(i);
    ok(access(Way::write, form, 0, numbers.data(), count / 500, spread));
    const Bytes all = stored();
    for (int i = 0; i < count; i += 7) {
      std::uint32_t found = 0;
      std::memcpy(&found, &all.at(4 * place(i)), 4);
      ASSERT_EQ(big_endian ? __builtin_bswap32(found) : found, place(i));
    }
    std::vector<int> found(numbers.size());
    ok(access(Way::read, form, 0, found.data(), count / 500, spread));
    EXPECT_TRUE(found == numbers);
  }
}

TEST_F(Sizes, RanksThatBringNothing) {
  open(create, {{"cb_buffer_size", "1024"}});
  MPI_Datatype empty = contiguous(0, MPI_BYTE);
  for (const Form& form : forms) {
    SCOPED_TRACE(form.name);
    const bool shared = form.position == Form::shared;
    if (shared && !form.collective) continue;
    // No count, a type of no size, a view of no size, and nothing on any rank.
    for (int kind = 0; kind < 4; ++kind) {
      const bool idle = kind == 3 || rank == kind % size;
      store({});
      MPI_Datatype row = shared              ? MPI_BYTE
                         : idle && kind == 2 ? empty
                                             : resized(contiguous(20, MPI_BYTE), 20 * size);
      const Bytes data = pattern(idle ? 0 : 2000, rank);
      for (const Way way : {Way::write, Way::read}) {
        ok(MPI_File_set_view(file, shared ? 0 : 20 * rank, MPI_BYTE, row, "native", MPI_INFO_NULL));
        Bytes buffer = way == Way::write ? data : Bytes(data.size());
        ok(idle && kind == 1 ? access(way, form, 0, nullptr, 5, empty) : access(way, form, buffer));
        EXPECT_EQ(moved, std::ssize(data));
        expect_bytes(buffer, data);
        const Bytes found = stored();
        EXPECT_EQ(std::ssize(found) - std::ranges::count(found, 0),
                  kind == 3 ? 0 : 2000 * (size - 1));
      }
    }
  }
}

/// Each case needs a job of its own.
class Scale : public Files {};

TEST_F(Scale, AViewOfAMillionPieces) {
  constexpr int pieces = 1000000;
  // Each rank has one byte of every row, but not always the same.
  std::vector<int> places(pieces);
  for (int i = 0; i < pieces; ++i) places[i] = i * size + (rank + byte_at(i, 0)) % size;
  MPI_Datatype scattered = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(pieces, 1, places.data(), MPI_BYTE, &scattered);
  open();
  ok(MPI_File_set_view(file, 0, MPI_BYTE, keep(scattered), "native", MPI_INFO_NULL));
  Bytes data(pieces);
  for (int i = 0; i < pieces; ++i) data[i] = byte_at(places[i], 1);
  ok(access(Way::write, together, data));
  expect_bytes(stored(), pattern(pieces * size, 1));
  Bytes found(pieces);
  ok(access(Way::read, together, found));
  expect_bytes(found, data);
  // Were each of these to walk the view from its start, they would be slow.
  for (int i = pieces - 2000; i < pieces; ++i) {
    Bytes one(1);
    ok(access(Way::read, alone, one, i));
    expect_bytes(one, {data[i]});
  }
}

TEST_F(Scale, TenTimesTheDataTakesNoMore) {
  constexpr int piece = 1024;
  constexpr int length = 2 << 20;
  const auto peak_kib = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  Bytes data(10 * length + 10 * length / piece, 1);
  MPI_Datatype spread = resized(contiguous(piece, MPI_BYTE), piece + 1);
  open(create, {{"cb_buffer_size", "262144"}});
  std::array<long, 2> peaks{};
  for (const int times : {1, 10}) {
    for (const Form& form : {alone, together, forms[3]}) {
      view_lane(form.collective ? piece : length, size);
      for (const Way way : {Way::write, Way::read})
        ok(access(way, form, 0, data.data(), times * length / piece, spread));
    }
    peaks[times / 10] = peak_kib();
  }
  EXPECT_LT(peaks[1], peaks[0] + 1024);
}

}  // namespace
