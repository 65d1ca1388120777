// Opening and closing, a file's properties, and calls that are refused.
#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>

#include "faults.hpp"
#include "fixture.hpp"

namespace {

class Objects : public Files {
 protected:
  int try_open(const std::string& path, int amode) {
    return MPI_File_open(comm, path.c_str(), amode, MPI_INFO_NULL, &file);
  }

  int try_view(MPI_Offset start, MPI_Datatype etype, MPI_Datatype filetype) {
    return MPI_File_set_view(file, start, etype, filetype, "native", MPI_INFO_NULL);
  }

  std::string hint(const char* key) {
    MPI_Info info = MPI_INFO_NULL;
    ok(MPI_File_get_info(file, &info));
    std::array<char, 100> value{};
    int found = 0;
    MPI_Info_get(info, key, value.size() - 1, value.data(), &found);
    MPI_Info_free(&info);
    return value.data();
  }

  Bytes data = pattern(12, 1);
};

TEST_F(Objects, NamesAreTakenAsTheyAre) {
  for (const char* odd : {"nfs", "a:b:c", " two  spaces ", "12:30 {} %s", "-", "\xc3\xbc\n"}) {
    name = odd;
    open();
    ok(MPI_File_write_shared(file, "a", 1, MPI_CHAR, &status));
    EXPECT_EQ(directory(), std::vector{name});
    ok(MPI_File_close(&file));
    expect_bytes(stored(), Bytes(size, 'a'));
    if (rank == 0) ok(MPI_File_delete(odd, MPI_INFO_NULL));
    EXPECT_TRUE(directory().empty());
    expect_class(MPI_File_delete(odd, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, name);
    MPI_Barrier(comm);
  }
}

TEST_F(Objects, ANameMayChooseOneOfRomiosDrivers) {
  ok(try_open("ufs:" + name, create));
  EXPECT_EQ(directory(), std::vector{name});
  ok(MPI_File_close(&file));
  ok(try_open("./ufs:x", create | MPI_MODE_DELETE_ON_CLOSE));
  EXPECT_EQ(std::ranges::count(directory(), "ufs:x"), 1);
  ok(MPI_File_close(&file));
}

TEST_F(Objects, AFailedOpenFailsOnEveryRank) {
  for (const int amode :
       {0, +MPI_MODE_CREATE, create | MPI_MODE_WRONLY, MPI_MODE_RDONLY | MPI_MODE_CREATE,
        MPI_MODE_RDONLY | MPI_MODE_EXCL, create | MPI_MODE_SEQUENTIAL, create | 1 << 20}) {
    expect_class(try_open(name, amode), MPI_ERR_AMODE);
  }
  expect_class(try_open(name, MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE, name);
  expect_class(try_open("no/such", create), MPI_ERR_NO_SUCH_FILE, "no/such");
  expect_class(try_open(std::string(300, 'x'), create), MPI_ERR_BAD_FILE);
  expect_class(try_open(".", MPI_MODE_RDWR), MPI_ERR_BAD_FILE);
  expect_class(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
  EXPECT_TRUE(directory().empty());
  store(data);
  expect_class(try_open(name, create | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS, name);
  expect_class(try_open(name + "/x", create), MPI_ERR_BAD_FILE, name);
  expect_class(try_open(rank == size - 1 ? "absent" : name, MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
  if (size > 1)
    expect_class(try_open(name, rank == 1 ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
  EXPECT_EQ(file, MPI_FILE_NULL);
  expect_bytes(stored(), data);
}

TEST_F(Objects, AccessModes) {
  open(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_UNIQUE_OPEN);
  for (const Form& form : forms) expect_class(access(Way::read, form, data), MPI_ERR_ACCESS, name);
  view_lane(1, size + 1);
  ok(access(Way::write, together, data));
  const Bytes written = stored();

  open(MPI_MODE_RDONLY);
  int amode = 0;
  ok(MPI_File_get_amode(file, &amode));
  EXPECT_EQ(amode, MPI_MODE_RDONLY);
  for (const Form& form : forms)
    expect_class(access(Way::write, form, data), MPI_ERR_READ_ONLY, name);
  EXPECT_NE(MPI_File_set_size(file, 0), MPI_SUCCESS);
  ok(MPI_File_set_atomicity(file, 1));
  ok(access(Way::read, alone, data));

  open(create | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
  expect_bytes(stored(), written);
  EXPECT_EQ(position(), std::ssize(written));
  EXPECT_EQ(position(Form::shared), std::ssize(written));
  // Appending only places the pointers.
  ok(access(Way::write, together, data));
  EXPECT_EQ(file_size(), std::ssize(written));
  ok(MPI_File_close(&file));
  EXPECT_TRUE(directory().empty());
}

TEST_F(Objects, ASequentialFile) {
  open(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL);
  expect_class(access(Way::write, alone, data), MPI_ERR_UNSUPPORTED_OPERATION);
  expect_class(MPI_File_seek(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
  ok(MPI_File_write_ordered(file, "a", 1, MPI_CHAR, &status));
  ok(try_view(MPI_DISPLACEMENT_CURRENT, MPI_SHORT, MPI_SHORT));
  const short letters = 'b' * 0x101;
  ok(MPI_File_write_shared(file, &letters, 1, MPI_SHORT, &status));
  Bytes wanted(size, 'a');
  wanted.resize(3 * size, 'b');
  expect_bytes(stored(), wanted);
}

TEST_F(Objects, SizesAndSeeking) {
  store(data);
  open();
  ok(MPI_File_preallocate(file, 0));
  ok(MPI_File_preallocate(file, 5));
  expect_bytes(stored(), data);
  ok(MPI_File_preallocate(file, 100));
  data.resize(100);
  expect_bytes(stored(), data);
  // Ints at bytes 2, 6, 22, 26, 42 and so on.
  ok(try_view(2, MPI_INT, resized(contiguous(2, MPI_INT), 20)));
  for (const auto& [length, end] : {std::pair{0, 0}, {6, 1}, {10, 2}, {22, 2}, {23, 3}, {46, 5}}) {
    ok(MPI_File_set_size(file, length));
    EXPECT_EQ(file_size(), length);
    for (const Form::Position which : {Form::individual, Form::shared}) {
      const auto seek = which == Form::shared ? MPI_File_seek_shared : MPI_File_seek;
      ok(seek(file, 3, MPI_SEEK_END));
      ok(seek(file, -2, MPI_SEEK_CUR));
      expect_class(seek(file, -end - 2, MPI_SEEK_CUR), MPI_ERR_ARG);
      expect_class(seek(file, std::numeric_limits<MPI_Offset>::max(), MPI_SEEK_CUR), MPI_ERR_ARG);
      expect_class(seek(file, 0, -9), MPI_ERR_ARG);
      EXPECT_EQ(position(which), end + 1) << length;
    }
  }
  expect_class(MPI_File_set_size(file, -1), MPI_ERR_ARG);
  if (size > 1) expect_class(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME);
  EXPECT_EQ(file_size(), 46);
}

TEST_F(Objects, AFileKeepsItsViewAndGroup) {
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_split(comm, 0, -rank, &own);
  ok(MPI_File_open(own, name.c_str(), create, MPI_INFO_NULL, &file));
  MPI_Comm_free(&own);
  MPI_Group group = MPI_GROUP_NULL;
  int place = -1;
  ok(MPI_File_get_group(file, &group));
  MPI_Group_rank(group, &place);
  MPI_Group_free(&group);
  EXPECT_EQ(place, size - 1 - rank);
  EXPECT_EQ(MPI_File_fromint(MPI_File_toint(file)), file);

  MPI_Datatype filetype = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 3, MPI_INT, &filetype);
  MPI_Type_commit(&filetype);
  ok(MPI_File_set_view(file, 7, MPI_INT, filetype, "external32", MPI_INFO_NULL));
  for (int round = 0; round < 2; ++round) {
    MPI_Type_free(&filetype);
    MPI_Offset start = 0;
    MPI_Datatype etype = MPI_DATATYPE_NULL;
    std::array<char, MPI_MAX_DATAREP_STRING> datarep{};
    std::array<MPI_Aint, 2> bounds{};
    ok(MPI_File_get_view(file, &start, &etype, &filetype, datarep.data()));
    MPI_Type_get_extent(filetype, bounds.data(), &bounds[1]);
    EXPECT_TRUE(start == 7 && etype == MPI_INT && bounds[1] == 16);
    EXPECT_STREQ(datarep.data(), "external32");
  }
  MPI_Type_free(&filetype);
  ok(MPI_File_write_ordered(file, &place, 1, MPI_INT, &status));
  EXPECT_EQ(stored().at(10), 0);
}

TEST_F(Objects, Hints) {
  open(create, {{"cb_buffer_size", "8192"}, {"no_such_hint", "1"}});
  EXPECT_EQ(hint("cb_buffer_size"), "8192");
  EXPECT_EQ(hint("no_such_hint"), "");
  ok(MPI_File_set_info(file, info_of({{"cb_nodes", "1"}})));
  EXPECT_EQ(hint("cb_buffer_size") + " " + hint("cb_nodes"), "8192 1");
  ok(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native",
                       info_of({{"cb_buffer_size", "4096"}})));
  EXPECT_EQ(hint("cb_buffer_size"), "4096");
  // No value harms the data, even if the ranks disagree.
  int seed = 0;
  for (const char* value : {"0", "-1", "1", "x", "99999999999999", rank == 0 ? "2" : "5000"}) {
    ok(MPI_File_set_info(file, info_of({{"cb_buffer_size", value}, {"cb_nodes", value}})));
    view_lane(1, size);
    ++seed;
    Bytes own(100);
    for (int i = 0; i < 100; ++i) own[i] = byte_at(i * size + rank, seed);
    ok(access(Way::write, together, own));
    expect_bytes(stored(), pattern(100 * size, seed));
  }
}

TEST_F(Objects, AViewForReadingMayOverlapItself) {
  store({0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  MPI_Datatype repeating = MPI_DATATYPE_NULL;
  const std::array starts{0, 0, 2};
  MPI_Type_create_indexed_block(3, 1, starts.data(), MPI_BYTE, &repeating);
  keep(repeating);
  open();
  expect_class(try_view(0, MPI_BYTE, repeating), MPI_ERR_TYPE);
  open(MPI_MODE_RDONLY);
  for (const Form& form : {alone, together}) {
    Bytes found(7);
    ok(try_view(1, MPI_BYTE, repeating));
    ok(access(Way::read, form, found, 1));
    expect_bytes(found, {1, 3, 4, 4, 6, 7, 7});
    ok(try_view(1, MPI_BYTE, resized(contiguous(3, MPI_BYTE), 2)));
    ok(access(Way::read, form, found, 1));
    expect_bytes(found, {2, 3, 3, 4, 5, 5, 6});
  }
}

TEST_F(Objects, BadViewsLeaveTheOldOne) {
  open();
  ok(try_view(3, MPI_INT, MPI_INT));
  const auto ints_at = [&](std::array<MPI_Aint, 2> starts) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed_block(2, 1, starts.data(), MPI_INT, &type);
    return keep(type);
  };
  expect_class(try_view(-5, MPI_INT, MPI_INT), MPI_ERR_ARG);
  expect_class(try_view(MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT), MPI_ERR_ARG);
  expect_class(try_view(0, MPI_DATATYPE_NULL, MPI_INT), MPI_ERR_TYPE);
  for (MPI_Datatype filetype : {ints_at({8, 0}), ints_at({-4, 0}), contiguous(3, MPI_SHORT)})
    expect_class(try_view(0, MPI_INT, filetype), MPI_ERR_TYPE);
  // One rank's mistake must not leave the others waiting.
  expect_class(try_view(0, MPI_INT, rank == 0 ? ints_at({8, 0}) : MPI_INT), MPI_ERR_TYPE);
  MPI_Offset byte = 0;
  ok(MPI_File_get_byte_offset(file, 2, &byte));
  EXPECT_EQ(byte, 11);
}

TEST_F(Objects, BadAccessesWriteNothing) {
  constexpr MPI_Offset most = std::numeric_limits<MPI_Offset>::max();
  open();
  ok(try_view(8, MPI_INT, resized(MPI_INT, 64)));
  for (const Form& form : forms) {
    SCOPED_TRACE(form.name);
    expect_class(access(Way::write, form, 0, data.data(), -1, MPI_INT), MPI_ERR_COUNT);
    expect_class(access(Way::write, form, 0, data.data(), 1, MPI_DATATYPE_NULL), MPI_ERR_TYPE);
    expect_class(access(Way::write, form, 0, nullptr, 1, MPI_INT), MPI_ERR_BUFFER);
    EXPECT_NE(access(Way::write, form, 0, data.data(), 3, MPI_SHORT), MPI_SUCCESS);
    if (form.position != Form::offset) continue;
    // Some of these wrap to a small byte offset.
    for (const MPI_Offset offset : {MPI_Offset{-1}, most, most / 2 + 1, most / 32 + 1, most / 64})
      expect_class(access(Way::write, form, offset, data.data(), 3, MPI_INT), MPI_ERR_ARG);
  }
  EXPECT_EQ(position() + position(Form::shared), 0);
  EXPECT_NE(MPI_File_write_all_end(file, data.data(), &status), MPI_SUCCESS);
  ok(MPI_File_read_all_begin(file, data.data(), 1, MPI_INT));
  EXPECT_NE(MPI_File_write_all_begin(file, data.data(), 1, MPI_INT), MPI_SUCCESS);
  ok(MPI_File_read_all_end(file, data.data(), &status));
  ok(try_view(0, MPI_INT, contiguous(0, MPI_INT)));
  EXPECT_NE(access(Way::write, together, 0, data.data(), 1, MPI_INT), MPI_SUCCESS);
  EXPECT_EQ(file_size(), 0);

  MPI_File stale = file;
  ok(MPI_File_close(&file));
  for (MPI_File handle : {stale, file}) expect_class(MPI_File_sync(handle), MPI_ERR_FILE);
}

TEST_F(Objects, OneRanksBadAccessLeavesNobodyWaiting) {
  open(create, {{"cb_buffer_size", "1024"}});
  Bytes more = pattern(3000, rank);
  for (const Form& form : forms) {
    SCOPED_TRACE(form.name);
    if (form.position != Form::shared) view_lane(10, size);
    if (form.position == Form::shared) ok(try_view(0, MPI_BYTE, MPI_BYTE));
    const int code = access(Way::write, form, 0, more.data(), rank == 0 ? -1 : 3000, MPI_BYTE);
    if (rank == 0 || code != MPI_SUCCESS) expect_class(code, MPI_ERR_COUNT);
  }
}

std::vector<std::pair<MPI_File, int>> raised;

void record_error(MPI_File* owner, int* code, ...) { raised.emplace_back(*owner, *code); }

TEST_F(Objects, ErrorHandlers) {
  const auto handler_of = [](MPI_File owner) {
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    ok(MPI_File_get_errhandler(owner, &handler));
    MPI_Errhandler copy = handler;
    MPI_Errhandler_free(&copy);
    return handler;
  };
  open();
  EXPECT_EQ(handler_of(MPI_FILE_NULL), MPI_ERRORS_RETURN);
  EXPECT_EQ(handler_of(file), MPI_ERRORS_RETURN);

  MPI_Errhandler own = MPI_ERRHANDLER_NULL;
  ok(MPI_File_create_errhandler(record_error, &own));
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  expect_class(MPI_Comm_set_errhandler(MPI_COMM_SELF, own), MPI_ERR_ERRHANDLER);
  ok(MPI_File_set_errhandler(MPI_FILE_NULL, own));
  EXPECT_EQ(handler_of(file), MPI_ERRORS_RETURN);
  ok(MPI_File_close(&file));
  expect_class(try_open("absent", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
  expect_class(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
  open();
  EXPECT_EQ(handler_of(file), own);
  MPI_Errhandler_free(&own);
  ok(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
  ok(MPI_File_call_errhandler(file, MPI_ERR_OTHER));
  faults = {.write_error = EDQUOT};
  expect_class(access(Way::write, forms[1], data), MPI_ERR_QUOTA);
  faults = {.close_error = EIO};
  MPI_File handle = file;
  expect_class(MPI_File_close(&file), MPI_ERR_IO);
  faults = {};
  EXPECT_EQ(raised, (decltype(raised){{MPI_FILE_NULL, MPI_ERR_NO_SUCH_FILE},
                                      {MPI_FILE_NULL, MPI_ERR_NO_SUCH_FILE},
                                      {handle, MPI_ERR_OTHER},
                                      {handle, MPI_ERR_QUOTA},
                                      {handle, MPI_ERR_IO}}));
}

// In a job that never calls MPI_Init.
TEST(Sessions, HaveFiles) {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_File file = MPI_FILE_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "files", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  expect_class(MPI_File_open(comm, "x", MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
  ok(MPI_File_open(comm, "x", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
  ok(MPI_File_write_ordered(file, "a", 1, MPI_CHAR, MPI_STATUS_IGNORE));
  ok(MPI_File_close(&file));
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  ok(MPI_Session_finalize(&session));
}

// Its shared pointer is in use as MPI ends.
class Unclosed : public Files {
  void TearDown() override {}
};

TEST_F(Unclosed, AtTheEnd) {
  open();
  ok(MPI_File_write_shared(file, "a", 1, MPI_CHAR, &status));
  MPI_Barrier(comm);
}

class Fatal : public Files {};

TEST_F(Fatal, Handler) {
  open();
  ok(MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL));
  faults = {.write_error = ENOSPC};
  MPI_File_write_shared(file, "a", 1, MPI_CHAR, &status);
}

}  // namespace
