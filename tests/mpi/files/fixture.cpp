#include "fixture.hpp"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "faults.hpp"

namespace {

class EndAtFailure : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed()) std::_Exit(1);
  }
};

}  // namespace

void expect_class(int code, int error_class, const std::string& words, const char* source,
                  int line) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  if (code == error_class && std::string(text.data()).find(words) != std::string::npos) return;
  ADD_FAILURE_AT(source, line) << "wanted class " << error_class << " and '" << words << "', not "
                               << text.data();
}

void expect_bytes(const Bytes& found, const Bytes& wanted, const char* source, int line) {
  if (found == wanted) return;
  ADD_FAILURE_AT(source, line) << found.size() << " bytes differ from the " << wanted.size()
                               << " wanted at byte "
                               << std::ranges::mismatch(found, wanted).in1 - found.begin();
}

unsigned char byte_at(std::int64_t place, int seed) {
  const std::uint64_t mixed = (place + seed * std::uint64_t{1000003}) * 0x9e3779b97f4a7c15;
  return 1 + (mixed >> 32) % 255;
}

Bytes pattern(std::int64_t length, int seed) {
  Bytes bytes(length);
  unsigned char* data = bytes.data();
  for (std::int64_t i = 0; i < length; ++i) data[i] = byte_at(i, seed);
  return bytes;
}

void Files::SetUp() {
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
}

void Files::TearDown() {
  faults = {};
  const auto expect_no_other = [&] {
    for (const std::string& entry : directory()) EXPECT_EQ(entry, name);
  };
  expect_no_other();
  if (file != MPI_FILE_NULL) ok(MPI_File_close(&file));
  expect_no_other();
  for (MPI_Datatype& type : types_) MPI_Type_free(&type);
  for (MPI_Info& info : infos_) MPI_Info_free(&info);
  if (rank == 0) std::remove(name.c_str());
  MPI_Barrier(comm);
}

void Files::open(int amode, const Hints& hints) {
  if (file != MPI_FILE_NULL) ok(MPI_File_close(&file));
  ok(MPI_File_open(comm, name.c_str(), amode, info_of(hints), &file));
}

void Files::store(const Bytes& bytes) const {
  MPI_Barrier(comm);
  if (rank == 0) {
    std::FILE* stream = std::fopen(name.c_str(), "w");
    if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), stream);
    EXPECT_EQ(std::fclose(stream), 0);
  }
  MPI_Barrier(comm);
}

Bytes Files::stored() const {
  MPI_Barrier(comm);
  std::FILE* stream = std::fopen(name.c_str(), "r");
  std::fseek(stream, 0, SEEK_END);
  Bytes bytes(std::ftell(stream));
  std::fseek(stream, 0, SEEK_SET);
  if (!bytes.empty()) bytes.resize(std::fread(bytes.data(), 1, bytes.size(), stream));
  std::fclose(stream);
  MPI_Barrier(comm);
  return bytes;
}

std::vector<std::string> Files::directory() const {
  MPI_Barrier(comm);
  std::vector<std::string> names;
  DIR* listing = opendir(".");
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_type != DT_DIR) names.emplace_back(entry->d_name);
  }
  closedir(listing);
  MPI_Barrier(comm);
  return names;
}

MPI_Datatype Files::keep(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return types_.emplace_back(type);
}

MPI_Datatype Files::resized(MPI_Datatype type, MPI_Aint extent) {
  MPI_Type_create_resized(type, 0, extent, &type);
  return keep(type);
}

MPI_Datatype Files::contiguous(int count, MPI_Datatype type) {
  MPI_Type_contiguous(count, type, &type);
  return keep(type);
}

MPI_Info Files::info_of(const Hints& hints) {
  if (hints.empty()) return MPI_INFO_NULL;
  MPI_Info_create(&infos_.emplace_back());
  for (const auto& [key, value] : hints) MPI_Info_set(infos_.back(), key.c_str(), value.c_str());
  return infos_.back();
}

void Files::view_lane(int piece, int lanes, MPI_Offset start) {
  MPI_Datatype row = resized(contiguous(piece, MPI_BYTE), piece * lanes);
  ok(MPI_File_set_view(file, start + rank * piece, MPI_BYTE, row, "native", MPI_INFO_NULL));
}

int Files::access(Way way, const Form& form, MPI_Offset offset, void* buffer, int count,
                  MPI_Datatype type) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status_set_elements(&status, MPI_BYTE, 0);
  if (form.position == Form::individual) ok(MPI_File_seek(file, offset, MPI_SEEK_SET));

#define EITHER(i, suffix, ...)                                      \
  (way == Way::read ? MPI_File_##i##read##suffix(file, __VA_ARGS__) \
                    : MPI_File_##i##write##suffix(file, __VA_ARGS__))
#define WHOLE(suffix, ...)                                                \
  (form.timing == Form::blocking ? EITHER(, suffix, __VA_ARGS__, &status) \
                                 : EITHER(i, suffix, __VA_ARGS__, &request))
#define SPLIT(suffix, ...)                                       \
  ((code = EITHER(, suffix##_begin, __VA_ARGS__)) != MPI_SUCCESS \
       ? code                                                    \
       : EITHER(, suffix##_end, buffer, &status))
  int code = MPI_SUCCESS;
  const bool split = form.timing == Form::split;
  if (form.position == Form::offset) {
    code = split             ? SPLIT(_at_all, offset, buffer, count, type)
           : form.collective ? WHOLE(_at_all, offset, buffer, count, type)
                             : WHOLE(_at, offset, buffer, count, type);
  } else if (form.position == Form::individual) {
    code = split             ? SPLIT(_all, buffer, count, type)
           : form.collective ? WHOLE(_all, buffer, count, type)
                             : WHOLE(, buffer, count, type);
  } else {
    code = split             ? SPLIT(_ordered, buffer, count, type)
           : form.collective ? EITHER(, _ordered, buffer, count, type, &status)
                             : WHOLE(_shared, buffer, count, type);
  }
#undef SPLIT
#undef WHOLE
#undef EITHER

  if (code == MPI_SUCCESS && form.timing == Form::nonblocking) code = MPI_Wait(&request, &status);
  MPI_Get_count(&status, MPI_BYTE, &moved);
  return code;
}

MPI_Offset Files::position(Form::Position which) const {
  MPI_Offset found = -1;
  ok((which == Form::shared ? MPI_File_get_position_shared : MPI_File_get_position)(file, &found));
  return found;
}

MPI_Offset Files::file_size() const {
  MPI_Offset found = -1;
  ok(MPI_File_get_size(file, &found));
  return found;
}

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new EndAtFailure);
  if (GTEST_FLAG_GET(list_tests) || GTEST_FLAG_GET(filter) == "Sessions.*") return RUN_ALL_TESTS();
  const bool threads = argc > 1 && argv[1] == std::string("--thread-multiple");
  int provided = 0;
  MPI_Init_thread(&argc, &argv, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
