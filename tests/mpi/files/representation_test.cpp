// Files whose numbers are not stored as they are in memory.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "fixture.hpp"

namespace {

class Representations : public Files {
 protected:
  void view(MPI_Offset start, MPI_Datatype etype, MPI_Datatype filetype, const char* datarep) {
    ok(MPI_File_set_view(file, start, etype, filetype, datarep, MPI_INFO_NULL));
  }

  MPI_Aint extent_in_file(MPI_Datatype type) {
    MPI_Aint extent = -1;
    ok(MPI_File_get_type_extent(file, type, &extent));
    return extent;
  }

  MPI_Datatype vector_of(int count, int stride, MPI_Datatype type) {
    MPI_Type_vector(count, 1, stride, type, &type);
    return keep(type);
  }
};

TEST_F(Representations, External32IsWhatPackingGives) {
  struct Record {
    char letter;
    long number;
    long double real;
    short pair[2];
  };
  constexpr int count = 300;
  constexpr int bytes = count * (1 + 4 + 16 + 4);
  const std::array lengths{1, 1, 1, 2};
  const std::array<MPI_Aint, 4> starts{offsetof(Record, letter), offsetof(Record, number),
                                       offsetof(Record, real), offsetof(Record, pair)};
  const std::array<MPI_Datatype, 4> types{MPI_CHAR, MPI_LONG, MPI_LONG_DOUBLE, MPI_SHORT};
  MPI_Datatype record = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(4, lengths.data(), starts.data(), types.data(), &record);
  keep(record);
  std::vector<Record> records(count);
  for (short i = 0; i < count; ++i) records[i] = {'a', -7L * i, i / 3.0L, {i, 5}};
  const auto packed = [&](const std::vector<Record>& some) {
    Bytes all(bytes);
    MPI_Aint end = 0;
    MPI_Pack_external("external32", some.data(), count, record, all.data(), bytes, &end);
    return all;
  };
  Bytes wanted;
  for (int i = 0; i < size; ++i) std::ranges::copy(packed(records), std::back_inserter(wanted));

  open(create, {{"cb_buffer_size", "1000"}});
  for (const Form& form : forms) {
    SCOPED_TRACE(form.name);
    store({});
    std::vector<Record> found(count);
    for (const Way way : {Way::write, Way::read}) {
      view(0, MPI_BYTE, MPI_BYTE, "external32");
      ok(access(way, form, rank * bytes, (way == Way::write ? records : found).data(), count,
                record));
      int whole = 0;
      MPI_Get_count(&status, record, &whole);
      EXPECT_EQ(whole, count);
      expect_bytes(stored(), wanted);
    }
    expect_bytes(packed(found), packed(records));
  }
}

TEST_F(Representations, AFiletypeIsScaledUnlessItCountsBytes) {
  open();
  MPI_Datatype in_bytes = MPI_DATATYPE_NULL;
  MPI_Type_create_hvector(2, 1, 16, MPI_LONG, &in_bytes);
  keep(in_bytes);
  for (const auto& [filetype, stride] : {std::pair{vector_of(2, 2, MPI_LONG), 8}, {in_bytes, 16}}) {
    store({});
    view(1, MPI_LONG, filetype, "external32");
    EXPECT_EQ(extent_in_file(MPI_LONG), 4);
    EXPECT_EQ(extent_in_file(filetype), stride + 4);
    std::array<long, 3> numbers{1, 2, 0x304};
    ok(access(Way::write, forms[7], 0, numbers.data(), rank == 0 ? 3 : 0, MPI_LONG));
    EXPECT_EQ(position(), rank == 0 ? 3 : 0);
    Bytes wanted(1 + stride + 8);
    wanted[4] = 1;
    wanted[stride + 4] = 2;
    wanted[stride + 7] = 3;
    wanted[stride + 8] = 4;
    expect_bytes(stored(), wanted);
    // The file ends after two more.
    ok(access(Way::read, together, 1, numbers.data(), 3, MPI_LONG));
    EXPECT_EQ(moved, 2 * sizeof(long));
    EXPECT_EQ(numbers, (std::array<long, 3>{2, 0x304, 0x304}));
  }
  view(0, MPI_LONG, MPI_LONG, "native");
  EXPECT_EQ(extent_in_file(in_bytes), 24);
}

TEST_F(Representations, TheFileMayEndInsideANumber) {
  const std::array lengths{2, 1};
  const std::array<MPI_Aint, 2> starts{0, 8};
  const std::array<MPI_Datatype, 2> types{MPI_INT, MPI_CHAR};
  MPI_Datatype record = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2, lengths.data(), starts.data(), types.data(), &record);
  store({1, 2, 3, 4, 5, 6});
  open();
  view(0, MPI_BYTE, MPI_BYTE, "external32");
  Bytes found(9);
  ok(access(Way::read, alone, 0, found.data(), 1, keep(record)));
  expect_bytes(found, {4, 3, 2, 1, 0, 0, 0, 0, 0});
  EXPECT_EQ(moved, 4);
}

/// Stores an int as 8 bytes, plus 1000. In memory the ints are `stride` apart.
struct Wide {
  int stride = 1;
  int failure = MPI_SUCCESS;

  template <Way way, class Count>
  static int convert(void* memory, MPI_Datatype, Count count, void* file, MPI_Offset position,
                     void* state) {
    const auto& wide = *static_cast<Wide*>(state);
    for (Count i = 0; i < count; ++i) {
      int& number = static_cast<int*>(memory)[(position + i) * wide.stride];
      char* place = static_cast<char*>(file) + 8 * i;
      std::int64_t stored = number + 1000;
      way == Way::write ? std::memcpy(place, &stored, 8) : std::memcpy(&stored, place, 8);
      number = static_cast<int>(stored - 1000);
    }
    return wide.failure;
  }

  static int extent(MPI_Datatype type, MPI_Aint* bytes, void*) {
    *bytes = type == MPI_INT ? 8 : 1;
    return MPI_SUCCESS;
  }
};

TEST_F(Representations, OfTheProgramsOwn) {
  static Wide wide;
  const auto add = [](const char* datarep) {
    return MPI_Register_datarep(datarep, Wide::convert<Way::read>, Wide::convert<Way::write>,
                                Wide::extent, &wide);
  };
  ok(add("wide"));
  ok(MPI_Register_datarep_c("wide_c", Wide::convert<Way::read>, Wide::convert<Way::write>,
                            Wide::extent, &wide));
  for (const char* taken : {"wide", "native", "external32"})
    expect_class(add(taken), MPI_ERR_DUP_DATAREP, taken);

  constexpr int count = 700;
  std::vector<std::int64_t> all(count * size);
  std::iota(all.begin(), all.end(), 1000);
  Bytes wanted(8 * all.size());
  std::memcpy(wanted.data(), all.data(), wanted.size());
  open(create, {{"cb_buffer_size", "1000"}});
  for (int turn = 0; turn < 10; ++turn) {
    SCOPED_TRACE(forms[turn].name);
    store({});
    view(8 * rank, MPI_INT, vector_of(count, size, MPI_INT), turn < 5 ? "wide" : "wide_c");
    EXPECT_EQ(extent_in_file(MPI_INT), 8);
    wide.stride = 1 + turn % 2;
    MPI_Datatype type = resized(MPI_INT, 4 * wide.stride);
    std::vector<int> numbers(count * wide.stride);
    for (int i = 0; i < count; ++i) numbers[i * wide.stride] = i * size + rank;
    ok(access(Way::write, forms[turn], 0, numbers.data(), count, type));
    expect_bytes(stored(), wanted);
    std::vector<int> found(numbers.size());
    ok(access(Way::read, forms[turn], 0, found.data(), count, type));
    EXPECT_EQ(moved, 4 * count);
    EXPECT_EQ(found, numbers);

    // One rank's failure must not leave the others waiting.
    wide.failure = rank == turn % size ? MPI_ERR_OTHER : MPI_SUCCESS;
    for (const Way way : {Way::read, Way::write}) {
      const int code = access(way, forms[turn], 0, found.data(), count, type);
      if (wide.failure != MPI_SUCCESS || code != MPI_SUCCESS)
        expect_class(code, MPI_ERR_CONVERSION);
    }
    wide.failure = MPI_SUCCESS;
    expect_bytes(stored(), wanted);
  }
}

TEST_F(Representations, ThatConvertNothing) {
  ok(MPI_Register_datarep("plain", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, Wide::extent,
                          nullptr));
  open();
  for (const char* datarep : {"plain", "internal"}) {
    store({});
    view(0, MPI_BYTE, MPI_BYTE, datarep);
    Bytes data = pattern(100, 0);
    Bytes found(100);
    ok(access(Way::write, together, data, 100 * rank));
    ok(access(Way::read, together, found, 100 * rank));
    expect_bytes(found, data);
  }
  expect_class(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "morse", MPI_INFO_NULL),
               MPI_ERR_UNSUPPORTED_DATAREP, "morse");
}

}  // namespace
