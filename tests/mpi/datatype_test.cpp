// Random nested datatypes against a naive list of their entries.
#include <algorithm>
#include <random>
#include <vector>

#include "fixture.hpp"

namespace {

struct Entry {
  MPI_Aint at;
  int bytes;
};

/// A type and what the standard says of it. Every level is resized, so no padding is in play.
struct Model {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  std::vector<Entry> entries;
  MPI_Aint extent = 0;

  void add(const Model& part, MPI_Aint at, int count) {
    for (int i = 0; i < count; ++i) {
      for (const Entry& entry : part.entries) {
        entries.push_back({at + i * part.extent + entry.at, entry.bytes});
      }
    }
  }
};

class Maker {
 public:
  explicit Maker(unsigned seed) : random_(seed) {}

  int between(int low, int high) { return std::uniform_int_distribution{low, high}(random_); }

  /// Entries lie within the extent and never overlap, so the type can receive.
  Model make(int depth) {
    if (depth == 0) {
      const int power = between(0, 3);
      const MPI_Datatype basic[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE};
      Model leaf{MPI_DATATYPE_NULL, {{0, 1 << power}}, 1 << power};
      MPI_Type_dup(basic[power], &leaf.type);
      return leaf;
    }
    std::vector<Model> parts{make(depth - 1)};
    const int kind = between(0, 3);
    Model made = kind == 0   ? strided(parts[0])
                 : kind == 1 ? box(parts[0])
                             : listed(parts, kind, depth);
    for (const Entry& entry : made.entries) {
      made.extent = std::max(made.extent, entry.at + entry.bytes);
    }
    made.extent += between(0, 1) * between(1, 9);
    MPI_Datatype inner = made.type;
    MPI_Type_create_resized(inner, 0, made.extent, &made.type);
    MPI_Type_free(&inner);
    for (Model& part : parts) MPI_Type_free(&part.type);
    return made;
  }

 private:
  Model strided(const Model& part) {
    const int count = between(1, 6);
    const int length = between(1, 3);
    const int stride = length + between(0, 2);
    Model made;
    MPI_Type_vector(count, length, stride, part.type, &made.type);
    for (int i = 0; i < count; ++i) made.add(part, i * stride * part.extent, length);
    return made;
  }

  Model box(const Model& part) {
    const int sides[] = {between(1, 3), between(1, 3)};
    const int start[] = {between(0, 1), between(0, 1)};
    const int whole[] = {sides[0] + 1, sides[1] + start[1] + between(0, 1)};
    Model made;
    MPI_Type_create_subarray(2, whole, sides, start, MPI_ORDER_C, part.type, &made.type);
    for (int row = start[0]; row < start[0] + sides[0]; ++row) {
      made.add(part, (row * whole[1] + start[1]) * part.extent, sides[1]);
    }
    return made;
  }

  /// Blocks in any order, some empty: of one type, or as a struct of several.
  Model listed(std::vector<Model>& parts, int kind, int depth) {
    const int count = between(1, 4);
    while (kind == 3 && std::ssize(parts) < count) parts.push_back(make(between(0, depth - 1)));
    const auto part = [&](int i) -> const Model& { return parts[kind == 3 ? i : 0]; };
    std::vector<int> lengths(count);
    std::vector<int> order(count);
    std::vector<MPI_Aint> places(count);
    std::vector<MPI_Datatype> types(count);
    for (int i = 0; i < count; ++i) order[i] = i;
    if (between(0, 1) == 0) std::ranges::shuffle(order, random_);
    MPI_Aint end = 0;
    for (const int i : order) {
      lengths[i] = between(0, 3);
      types[i] = part(i).type;
      places[i] = end + between(0, 1) * between(1, 5);
      end = places[i] + lengths[i] * part(i).extent;
    }
    Model made;
    if (kind == 3) {
      MPI_Type_create_struct(count, lengths.data(), places.data(), types.data(), &made.type);
    } else {
      MPI_Type_create_hindexed(count, lengths.data(), places.data(), types[0], &made.type);
    }
    for (int i = 0; i < count; ++i) made.add(part(i), places[i], lengths[i]);
    return made;
  }

  std::mt19937 random_;
};

using Chars = std::vector<char>;

TEST_F(Mpi, RandomNestedTypesAgreeWithANaiveWalk) {
  for (unsigned seed = 0; seed < 600 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Maker maker(seed);
    Model model = maker.make(maker.between(1, 4));
    MPI_Type_commit(&model.type);
    // Some are long enough to be cut into packets, at any offset.
    const int count = seed % 4 == 0 ? 200000 / (model.extent + 1) + 1 : maker.between(1, 3);
    Model all;
    all.add(model, 0, count);
    Chars source(count * model.extent + 1);
    for (std::size_t i = 0; i < source.size(); ++i) source[i] = static_cast<char>(i % 251 + 1);
    Chars flat;
    Chars spread(source.size());
    for (const auto& [at, bytes] : all.entries) {
      flat.insert(flat.end(), &source[at], &source[at + bytes]);
      std::copy_n(&source[at], bytes, &spread[at]);
    }

    Chars got(flat.size());
    MPI_Sendrecv(source.data(), count, model.type, peer, 0, got.data(), got.size(), MPI_PACKED,
                 peer, 0, world, &status);
    EXPECT_TRUE(got == flat);
    got.assign(source.size(), 0);
    MPI_Sendrecv(flat.data(), flat.size(), MPI_PACKED, peer, 0, got.data(), count, model.type, peer,
                 0, world, &status);
    EXPECT_TRUE(got == spread);
    MPI_Get_elements(&status, model.type, &number);
    EXPECT_EQ(number, std::ssize(all.entries));
    got.assign(source.size(), 0);
    const int other = seed % 8 < 4 ? peer : rank;
    MPI_Sendrecv(source.data(), count, model.type, other, 0, got.data(), count, model.type, other,
                 0, world, &status);
    EXPECT_TRUE(got == spread);
    MPI_Type_free(&model.type);
  }
}

TEST_F(Mpi, WhatIsEmptyMayLieAnywhere) {
  const int lengths[] = {0, 4, 0};
  const MPI_Aint places[] = {INT64_MAX, 8, INT64_MIN};
  MPI_Datatype types[2];
  ASSERT_EQ(MPI_Type_create_hindexed(3, lengths, places, MPI_INT, &types[0]), MPI_SUCCESS);
  ASSERT_EQ(MPI_Type_vector_c(1, 4, INT64_MAX, MPI_INT, &types[1]), MPI_SUCCESS);
  for (MPI_Datatype& type : types) {
    MPI_Aint bounds[2];
    MPI_Type_get_extent(type, &bounds[0], &bounds[1]);
    EXPECT_EQ(bounds[1], 16);
    MPI_Type_free(&type);
  }
}

TEST_F(Mpi, External32IsBigEndianWithFixedSizes) {
  struct Record {
    long whole = -2;
    short pair_value = 0x0102;
    int pair_index = 3;
    float complex[2] = {1, -2};
    long double real = 1.5;
  };
  const int ones[] = {1, 1, 1, 1};
  const MPI_Aint places[] = {offsetof(Record, whole), offsetof(Record, pair_value),
                             offsetof(Record, complex), offsetof(Record, real)};
  const MPI_Datatype parts[] = {MPI_LONG, MPI_SHORT_INT, MPI_C_FLOAT_COMPLEX, MPI_LONG_DOUBLE};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(4, ones, places, parts, &type);
  MPI_Type_commit(&type);
  std::vector<unsigned char> expected{0xff, 0xff, 0xff, 0xfe, 1, 2, 0, 0,    0,    3,   0x3f,
                                      0x80, 0,    0,    0xc0, 0, 0, 0, 0x3f, 0xff, 0x80};
  expected.resize(34);

  const Record sent[2];
  MPI_Aint size = 0;
  MPI_Aint position = 0;
  MPI_Pack_external_size("external32", 2, type, &size);
  ASSERT_EQ(size, 68);
  std::vector<unsigned char> packed(size);
  MPI_Pack_external("external32", sent, 2, type, packed.data(), size, &position);
  EXPECT_EQ(std::vector(packed.begin() + 34, packed.end()), expected);

  Record got{0, 0, 0, {}, 0};
  position = 34;
  MPI_Unpack_external("external32", packed.data(), size, &position, &got, 1, type);
  EXPECT_EQ(std::tuple(got.whole, got.pair_value, got.pair_index, got.complex[1], got.real),
            std::tuple(-2L, short{0x0102}, 3, -2.0F, 1.5L));
  expect_error(MPI_Unpack_external("external32", packed.data(), size, &position, &got, 1, type),
               MPI_ERR_TRUNCATE, "pass the end");
  expect_error(MPI_Pack_external_size("native", 1, type, &size), MPI_ERR_UNSUPPORTED_DATAREP,
               "'native'");
  MPI_Type_free(&type);
}

TEST_F(Mpi, OnlyNamedPairsAreFoundByTheirParts) {
  MPI_Datatype pair = MPI_BYTE;
  MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
  EXPECT_EQ(pair, MPI_DOUBLE_INT);
  EXPECT_EQ(MPI_Type_get_value_index(MPI_INT, MPI_DOUBLE, &pair), MPI_SUCCESS);
  EXPECT_EQ(pair, MPI_DATATYPE_NULL);
}

}  // namespace
