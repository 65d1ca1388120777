// The predefined datatypes, as messages and under the predefined operations.
#include <algorithm>
#include <array>
#include <complex>
#include <functional>
#include <type_traits>

#include "suite.hpp"

namespace comparison {
namespace {

template <class Value>
struct Located {
  bool operator==(const Located&) const = default;

  Value value;
  int location;
};

template <class T>
constexpr bool is_located = false;
template <class Value>
constexpr bool is_located<Located<Value>> = true;

/// The groups of types by which the standard says what an operation applies to.
enum class Kind { text, integer, address, real, complex, logical, byte, pair };

template <class T, Kind kind>
struct Type {
  MPI_Datatype handle;
  const char* name;
};

#define VISIT(handle, element, kind) visit(Type<element, Kind::kind>{handle, #handle})

template <class Visit>
void for_each_type(const Visit& visit) {
  VISIT(MPI_CHAR, char, text);
  VISIT(MPI_WCHAR, wchar_t, text);
  VISIT(MPI_PACKED, char, text);
  VISIT(MPI_BYTE, unsigned char, byte);
  VISIT(MPI_SIGNED_CHAR, signed char, integer);
  VISIT(MPI_UNSIGNED_CHAR, unsigned char, integer);
  VISIT(MPI_SHORT, short, integer);
  VISIT(MPI_UNSIGNED_SHORT, unsigned short, integer);
  VISIT(MPI_INT, int, integer);
  VISIT(MPI_UNSIGNED, unsigned, integer);
  VISIT(MPI_LONG, long, integer);
  VISIT(MPI_UNSIGNED_LONG, unsigned long, integer);
  VISIT(MPI_LONG_LONG, long long, integer);
  VISIT(MPI_UNSIGNED_LONG_LONG, unsigned long long, integer);
  VISIT(MPI_INT8_T, std::int8_t, integer);
  VISIT(MPI_INT16_T, std::int16_t, integer);
  VISIT(MPI_INT32_T, std::int32_t, integer);
  VISIT(MPI_INT64_T, std::int64_t, integer);
  VISIT(MPI_UINT8_T, std::uint8_t, integer);
  VISIT(MPI_UINT16_T, std::uint16_t, integer);
  VISIT(MPI_UINT32_T, std::uint32_t, integer);
  VISIT(MPI_UINT64_T, std::uint64_t, integer);
  VISIT(MPI_AINT, MPI_Aint, address);
  VISIT(MPI_OFFSET, MPI_Offset, address);
  VISIT(MPI_COUNT, MPI_Count, address);
  VISIT(MPI_FLOAT, float, real);
  VISIT(MPI_DOUBLE, double, real);
  VISIT(MPI_LONG_DOUBLE, long double, real);
  VISIT(MPI_C_BOOL, unsigned char, logical);
  VISIT(MPI_CXX_BOOL, unsigned char, logical);
  VISIT(MPI_C_FLOAT_COMPLEX, std::complex<float>, complex);
  VISIT(MPI_C_DOUBLE_COMPLEX, std::complex<double>, complex);
  VISIT(MPI_C_LONG_DOUBLE_COMPLEX, std::complex<long double>, complex);
  VISIT(MPI_CXX_FLOAT_COMPLEX, std::complex<float>, complex);
  VISIT(MPI_CXX_DOUBLE_COMPLEX, std::complex<double>, complex);
  VISIT(MPI_CXX_LONG_DOUBLE_COMPLEX, std::complex<long double>, complex);
  VISIT(MPI_SHORT_INT, Located<short>, pair);
  VISIT(MPI_2INT, Located<int>, pair);
  VISIT(MPI_LONG_INT, Located<long>, pair);
  VISIT(MPI_FLOAT_INT, Located<float>, pair);
  VISIT(MPI_DOUBLE_INT, Located<double>, pair);
  VISIT(MPI_LONG_DOUBLE_INT, Located<long double>, pair);
}

constexpr int element_count = 37;

/// Small whole numbers with zeros and ties: no order of reduction rounds or overflows them.
template <class T>
std::vector<T> elements(Kind kind, int rank) {
  std::vector<T> values;
  for (const int random : payload(element_count, rank)) {
    const int small = rank < 5 ? random % 3 : random % 2;
    const int value = std::is_unsigned_v<T> || random < 128 ? small : -small;
    if constexpr (is_located<T>) {
      values.push_back({static_cast<decltype(T::value)>(value), (rank * 7 + random) % 11});
    } else if constexpr (std::is_class_v<T>) {
      values.emplace_back(value, random / 3 % 2);
    } else {
      values.push_back(static_cast<T>(kind == Kind::logical ? small != 0 : value));
    }
  }
  return values;
}

template <class T>
void transfer(const Ring& world, MPI_Datatype type, const char* name, Kind kind) {
  std::vector<T> incoming(element_count + 1);
  MPI_Status status;
  MPI_Sendrecv(elements<T>(kind, world.rank).data(), element_count, type, world.next, 1,
               incoming.data(), element_count + 1, type, world.previous, 1, world.comm, &status);
  int size = 0;
  MPI_Type_size(type, &size);
  note(name, "size", size, "count", count_of(status, type));
  EXPECT(count_of(status, type) == element_count && incoming.back() == T{});
  incoming.pop_back();
  EXPECT(incoming == elements<T>(kind, world.previous));
}

template <class T>
struct Reducer {
  void check(MPI_Op op, const char* op_name, T (*combine)(T, T)) const {
    std::vector<T> expected = elements<T>(kind, 0);
    for (int rank = 1; rank < world.size; ++rank) {
      const std::vector<T> theirs = elements<T>(kind, rank);
      std::transform(expected.begin(), expected.end(), theirs.begin(), expected.begin(), combine);
    }
    const std::vector<T> mine = elements<T>(kind, world.rank);
    std::vector<T> everywhere(element_count);
    std::vector<T> at_root(element_count);
    MPI_Allreduce(mine.data(), everywhere.data(), element_count, type, op, world.comm);
    MPI_Reduce(mine.data(), at_root.data(), element_count, type, op, world.size - 1, world.comm);
    // Open MPI compares offsets as if they were unsigned.
    const bool excused = is_open_mpi && type == MPI_OFFSET && (op == MPI_MIN || op == MPI_MAX);
    note(name, op_name);
    EXPECT(excused || everywhere == expected);
    EXPECT(excused || world.next != 0 || at_root == expected);
  }

  Ring world;
  MPI_Datatype type;
  const char* name;
  Kind kind;
};

#define CHECK(op, ...) reducer.check(op, #op, [](T a, T b) -> T { return __VA_ARGS__; })

template <class T, class Better>
T best_located(T a, T b, Better better) {
  if (a.value == b.value) return {a.value, std::min(a.location, b.location)};
  return better(a.value, b.value) ? a : b;
}

template <class T, Kind kind>
void reduce_with_every_operation(const Reducer<T>& reducer) {
  constexpr bool whole = kind == Kind::integer || kind == Kind::address;
  if constexpr (whole || kind == Kind::real) {
    CHECK(MPI_MIN, std::min(a, b));
    CHECK(MPI_MAX, std::max(a, b));
  }
  if constexpr (whole || kind == Kind::real || kind == Kind::complex) {
    CHECK(MPI_SUM, a + b);
    CHECK(MPI_PROD, a * b);
  }
  if constexpr (kind == Kind::integer || kind == Kind::logical) {
    CHECK(MPI_LAND, a && b);
    CHECK(MPI_LOR, a || b);
    CHECK(MPI_LXOR, !a != !b);
  }
  if constexpr (whole || kind == Kind::byte) {
    CHECK(MPI_BAND, a & b);
    CHECK(MPI_BOR, a | b);
    CHECK(MPI_BXOR, a ^ b);
  }
  if constexpr (kind == Kind::pair) {
    CHECK(MPI_MINLOC, best_located(a, b, std::less{}));
    CHECK(MPI_MAXLOC, best_located(a, b, std::greater{}));
  }
}

}  // namespace

void datatypes(const Ring& world) {
  for_each_type([&]<class T, Kind kind>(Type<T, kind> type) {
    transfer<T>(world, type.handle, type.name, kind);
  });

  std::array<char, 6> bytes{};
  MPI_Status status;
  MPI_Sendrecv_replace(bytes.data(), 6, MPI_BYTE, world.next, 2, world.previous, 2, world.comm,
                       &status);
  EXPECT(count_of(status, MPI_SHORT) == 3 && count_of(status, MPI_INT) == MPI_UNDEFINED);
}

void reductions(const Ring& world) {
  for_each_type([&]<class T, Kind kind>(Type<T, kind> type) {
    reduce_with_every_operation<T, kind>({world, type.handle, type.name, kind});
  });
}

}  // namespace comparison
