// The table of predefined datatypes. Fortran's have the sizes that gfortran gives them.
#include <algorithm>
#include <type_traits>

#include "lib/mpi/datatypes/datatype.hpp"

namespace tagwire::mpi {
namespace {

static_assert(sizeof(long) == 8 && sizeof(MPI_Aint) == 8, "the table is for 64-bit Linux");

/// The standard allows no reduction on MPI_CHAR, but programs rely on other libraries doing so.
constexpr Basic plain_char = std::is_signed_v<char> ? Basic::int8 : Basic::uint8;

constexpr Datatype scalar(const char* name, std::size_t size, Basic basic, Family family) {
  Datatype type{size, static_cast<std::ptrdiff_t>(size), {}, basic, family, name};
  type.true_extent = type.extent;
  type.alignment = family == Family::complex ? type.extent / 2 : type.extent;
  return type;
}

template <class Value, class Index, class Both = Pair<Value, Index>>
constexpr std::array<Run, 2> pair_plan{
    {{0, sizeof(Value)}, {offsetof(Both, index), sizeof(Index), 1, 0, sizeof(Value)}}};

template <class Value, class Index>
constexpr Datatype pair(const char* name, Basic basic) {
  Datatype type = scalar(name, sizeof(Value) + sizeof(Index), basic, Family::pair);
  type.extent = sizeof(Pair<Value, Index>);
  const Run& index = pair_plan<Value, Index>[1];
  if (index.offset != sizeof(Value)) type.plan = pair_plan<Value, Index>;
  type.true_extent = index.offset + sizeof(Index);
  type.alignment = alignof(Pair<Value, Index>);
  type.basic_elements = 2;
  return type;
}

// A handle is a pointer, and so no constant expression: the numbers are those of mpi.h.
constexpr std::array<Datatype, 256> table = [] {
  std::array<Datatype, 256> types{};
  const auto at = [&](std::uintptr_t bits) -> Datatype& {
    return types[bits - first_datatype_bits];
  };
  at(0x201) = scalar("MPI_AINT", 8, Basic::int64, Family::multi_language);
  at(0x202) = scalar("MPI_COUNT", 8, Basic::int64, Family::multi_language);
  at(0x203) = scalar("MPI_OFFSET", 8, Basic::int64, Family::multi_language);
  at(0x207) = scalar("MPI_PACKED", 1, Basic::none, Family::none);
  at(0x21e) = scalar("MPI_CHARACTER", 1, Basic::none, Family::none);
  at(0x23c) = scalar("MPI_WCHAR", sizeof(wchar_t), Basic::none, Family::none);
  at(0x247) = scalar("MPI_BYTE", 1, Basic::uint8, Family::byte);
  at(0x243) = scalar("MPI_CHAR", 1, plain_char, Family::c_integer);
  at(0x244) = scalar("MPI_SIGNED_CHAR", 1, Basic::int8, Family::c_integer);
  at(0x240) = scalar("MPI_INT8_T", 1, Basic::int8, Family::c_integer);
  at(0x245) = scalar("MPI_UNSIGNED_CHAR", 1, Basic::uint8, Family::c_integer);
  at(0x241) = scalar("MPI_UINT8_T", 1, Basic::uint8, Family::c_integer);
  at(0x208) = scalar("MPI_SHORT", 2, Basic::int16, Family::c_integer);
  at(0x248) = scalar("MPI_INT16_T", 2, Basic::int16, Family::c_integer);
  at(0x20c) = scalar("MPI_UNSIGNED_SHORT", 2, Basic::uint16, Family::c_integer);
  at(0x249) = scalar("MPI_UINT16_T", 2, Basic::uint16, Family::c_integer);
  at(0x209) = scalar("MPI_INT", 4, Basic::int32, Family::c_integer);
  at(0x250) = scalar("MPI_INT32_T", 4, Basic::int32, Family::c_integer);
  at(0x20d) = scalar("MPI_UNSIGNED", 4, Basic::uint32, Family::c_integer);
  at(0x251) = scalar("MPI_UINT32_T", 4, Basic::uint32, Family::c_integer);
  at(0x20a) = scalar("MPI_LONG", 8, Basic::int64, Family::c_integer);
  at(0x20b) = scalar("MPI_LONG_LONG_INT", 8, Basic::int64, Family::c_integer);
  at(0x258) = scalar("MPI_INT64_T", 8, Basic::int64, Family::c_integer);
  at(0x20e) = scalar("MPI_UNSIGNED_LONG", 8, Basic::uint64, Family::c_integer);
  at(0x20f) = scalar("MPI_UNSIGNED_LONG_LONG", 8, Basic::uint64, Family::c_integer);
  at(0x259) = scalar("MPI_UINT64_T", 8, Basic::uint64, Family::c_integer);
  at(0x2c1) = scalar("MPI_INTEGER1", 1, Basic::int8, Family::fortran_integer);
  at(0x2c9) = scalar("MPI_INTEGER2", 2, Basic::int16, Family::fortran_integer);
  at(0x219) = scalar("MPI_INTEGER", 4, Basic::int32, Family::fortran_integer);
  at(0x2d1) = scalar("MPI_INTEGER4", 4, Basic::int32, Family::fortran_integer);
  at(0x2d9) = scalar("MPI_INTEGER8", 8, Basic::int64, Family::fortran_integer);
  at(0x2e1) = scalar("MPI_INTEGER16", 16, Basic::int128, Family::fortran_integer);
  at(0x238) = scalar("MPI_C_BOOL", 1, Basic::uint8, Family::logical);
  at(0x239) = scalar("MPI_CXX_BOOL", 1, Basic::uint8, Family::logical);
  at(0x2c0) = scalar("MPI_LOGICAL1", 1, Basic::uint8, Family::logical);
  at(0x2c8) = scalar("MPI_LOGICAL2", 2, Basic::int16, Family::logical);
  at(0x218) = scalar("MPI_LOGICAL", 4, Basic::int32, Family::logical);
  at(0x2d0) = scalar("MPI_LOGICAL4", 4, Basic::int32, Family::logical);
  at(0x2d8) = scalar("MPI_LOGICAL8", 8, Basic::int64, Family::logical);
  at(0x2e0) = scalar("MPI_LOGICAL16", 16, Basic::int128, Family::logical);
  at(0x2ca) = scalar("MPI_REAL2", 2, Basic::none, Family::floating);
  at(0x210) = scalar("MPI_FLOAT", 4, Basic::float32, Family::floating);
  at(0x21a) = scalar("MPI_REAL", 4, Basic::float32, Family::floating);
  at(0x2d2) = scalar("MPI_REAL4", 4, Basic::float32, Family::floating);
  at(0x214) = scalar("MPI_DOUBLE", 8, Basic::float64, Family::floating);
  at(0x21c) = scalar("MPI_DOUBLE_PRECISION", 8, Basic::float64, Family::floating);
  at(0x2da) = scalar("MPI_REAL8", 8, Basic::float64, Family::floating);
  at(0x220) = scalar("MPI_LONG_DOUBLE", sizeof(long double), Basic::long_double, Family::floating);
  at(0x2e2) = scalar("MPI_REAL16", 16, Basic::float128, Family::floating);
  at(0x2d3) = scalar("MPI_COMPLEX4", 4, Basic::none, Family::complex);
  at(0x212) = scalar("MPI_C_COMPLEX", 8, Basic::complex_float32, Family::complex);
  at(0x213) = scalar("MPI_CXX_FLOAT_COMPLEX", 8, Basic::complex_float32, Family::complex);
  at(0x21b) = scalar("MPI_COMPLEX", 8, Basic::complex_float32, Family::complex);
  at(0x2db) = scalar("MPI_COMPLEX8", 8, Basic::complex_float32, Family::complex);
  at(0x216) = scalar("MPI_C_DOUBLE_COMPLEX", 16, Basic::complex_float64, Family::complex);
  at(0x217) = scalar("MPI_CXX_DOUBLE_COMPLEX", 16, Basic::complex_float64, Family::complex);
  at(0x21d) = scalar("MPI_DOUBLE_COMPLEX", 16, Basic::complex_float64, Family::complex);
  at(0x2e3) = scalar("MPI_COMPLEX16", 16, Basic::complex_float64, Family::complex);
  at(0x224) = scalar("MPI_C_LONG_DOUBLE_COMPLEX", 2 * sizeof(long double),
                     Basic::complex_long_double, Family::complex);
  at(0x225) = scalar("MPI_CXX_LONG_DOUBLE_COMPLEX", 2 * sizeof(long double),
                     Basic::complex_long_double, Family::complex);
  at(0x2eb) = scalar("MPI_COMPLEX32", 32, Basic::complex_float128, Family::complex);
  at(0x228) = pair<float, int>("MPI_FLOAT_INT", Basic::float_int);
  at(0x229) = pair<double, int>("MPI_DOUBLE_INT", Basic::double_int);
  at(0x22a) = pair<long, int>("MPI_LONG_INT", Basic::long_int);
  at(0x22b) = pair<int, int>("MPI_2INT", Basic::int_int);
  at(0x22c) = pair<short, int>("MPI_SHORT_INT", Basic::short_int);
  at(0x22d) = pair<long double, int>("MPI_LONG_DOUBLE_INT", Basic::long_double_int);
  at(0x230) = pair<float, float>("MPI_2REAL", Basic::float_float);
  at(0x231) = pair<double, double>("MPI_2DOUBLE_PRECISION", Basic::double_double);
  at(0x232) = pair<int, int>("MPI_2INTEGER", Basic::int_int);
  return types;
}();

}  // namespace

constinit const std::array<Datatype, 256> predefined_datatypes = table;

constinit const std::array<std::uint8_t, 256> scalar_sizes = [] {
  std::array<std::uint8_t, 256> sizes{};
  std::ranges::transform(table, sizes.begin(), [](const Datatype& type) {
    return static_cast<std::uint8_t>(type.family == Family::pair ? 0 : type.size);
  });
  return sizes;
}();

}  // namespace tagwire::mpi
