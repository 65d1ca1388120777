#include "lib/mpi/collectives/operations.hpp"

#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <type_traits>

namespace tagwire::mpi {
namespace {

#ifdef __SIZEOF_FLOAT128__
using Float128 = __float128;
#else
using Float128 = long double;
#endif

struct Min {
  template <class T>
  T operator()(T left, T right) const {
    return right < left ? right : left;
  }
};

struct Max {
  template <class T>
  T operator()(T left, T right) const {
    return right > left ? right : left;
  }
};

struct Product {
  template <class T>
  T operator()(T left, T right) const {
    // Promotion to int would let this product overflow.
    if constexpr (std::is_same_v<T, std::uint16_t>) return unsigned{left} * right;
    return left * right;
  }
};

struct LogicalXor {
  template <class T>
  bool operator()(T left, T right) const {
    return (left != 0) != (right != 0);
  }
};

/// MINLOC and MAXLOC: of equal values, the lower index wins.
template <class Better>
struct Locate {
  template <class T>
  T operator()(T left, T right) const {
    const bool wins =
        right.value == left.value ? right.index < left.index : Better{}(right.value, left.value);
    return wins ? right : left;
  }
};

template <class T, class Function>
void apply(const void* left, const void* right, void* result, std::size_t count) {
  // One loop whichever operand is overwritten, so that all ranks get the same bits, even of a NaN.
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (std::size_t i = 0; i < count; ++i) {
    const auto combined =
        static_cast<T>(Function{}(static_cast<const T*>(left)[i], static_cast<const T*>(right)[i]));
    T& out = static_cast<T*>(result)[i];
    if constexpr (requires { out.index; }) {
      // A pair's padding is not part of the datatype.
      out.value = combined.value;
      out.index = combined.index;
    } else {
      out = combined;
    }
  }
}

/// Signed integers are served as unsigned ones: the bits are the same, and overflow wraps.
template <class Function>
Operation on_bits(Basic basic) {
  switch (basic) {
    case Basic::int8:
    case Basic::uint8: return apply<std::uint8_t, Function>;
    case Basic::int16:
    case Basic::uint16: return apply<std::uint16_t, Function>;
    case Basic::int32:
    case Basic::uint32: return apply<std::uint32_t, Function>;
    case Basic::int64:
    case Basic::uint64: return apply<std::uint64_t, Function>;
    case Basic::int128: return apply<__uint128_t, Function>;
    default: return nullptr;
  }
}

template <class Function>
Operation on_reals(Basic basic) {
  switch (basic) {
    case Basic::float32: return apply<float, Function>;
    case Basic::float64: return apply<double, Function>;
    case Basic::long_double: return apply<long double, Function>;
    case Basic::float128: return apply<Float128, Function>;
    default: return on_bits<Function>(basic);
  }
}

template <class Function>
Operation on_ordered(Basic basic) {
  switch (basic) {
    case Basic::int8: return apply<std::int8_t, Function>;
    case Basic::int16: return apply<std::int16_t, Function>;
    case Basic::int32: return apply<std::int32_t, Function>;
    case Basic::int64: return apply<std::int64_t, Function>;
    case Basic::int128: return apply<__int128_t, Function>;
    default: return on_reals<Function>(basic);
  }
}

template <class Function>
Operation on_numbers(Basic basic) {
  switch (basic) {
    case Basic::complex_float32: return apply<std::complex<float>, Function>;
    case Basic::complex_float64: return apply<std::complex<double>, Function>;
    case Basic::complex_long_double: return apply<std::complex<long double>, Function>;
    case Basic::complex_float128: return apply<std::complex<Float128>, Function>;
    default: return on_reals<Function>(basic);
  }
}

template <class Function>
Operation on_pairs(Basic basic) {
  switch (basic) {
    case Basic::float_int: return apply<Pair<float, int>, Function>;
    case Basic::double_int: return apply<Pair<double, int>, Function>;
    case Basic::long_int: return apply<Pair<long, int>, Function>;
    case Basic::int_int: return apply<Pair<int, int>, Function>;
    case Basic::short_int: return apply<Pair<short, int>, Function>;
    case Basic::long_double_int: return apply<Pair<long double, int>, Function>;
    case Basic::float_float: return apply<Pair<float, float>, Function>;
    case Basic::double_double: return apply<Pair<double, double>, Function>;
    default: return nullptr;
  }
}

constexpr unsigned bit(Family family) { return 1U << static_cast<unsigned>(family); }

constexpr unsigned integers =
    bit(Family::c_integer) | bit(Family::fortran_integer) | bit(Family::multi_language);
constexpr unsigned ordered = integers | bit(Family::floating);
constexpr unsigned numbers = ordered | bit(Family::complex);
constexpr unsigned bit_fields = integers | bit(Family::byte);
constexpr unsigned truths = bit(Family::c_integer) | bit(Family::logical);

struct Predefined {
  MPI_Op handle;
  const char* name;
  unsigned families;
  Operation (*select)(Basic);
};

const std::array<Predefined, 14> predefined{{
    {MPI_SUM, "MPI_SUM", numbers, on_numbers<std::plus<>>},
    {MPI_MAX, "MPI_MAX", ordered, on_ordered<Max>},
    {MPI_MIN, "MPI_MIN", ordered, on_ordered<Min>},
    {MPI_PROD, "MPI_PROD", numbers, on_numbers<Product>},
    {MPI_LAND, "MPI_LAND", truths, on_bits<std::logical_and<>>},
    {MPI_LOR, "MPI_LOR", truths, on_bits<std::logical_or<>>},
    {MPI_LXOR, "MPI_LXOR", truths, on_bits<LogicalXor>},
    {MPI_BAND, "MPI_BAND", bit_fields, on_bits<std::bit_and<>>},
    {MPI_BOR, "MPI_BOR", bit_fields, on_bits<std::bit_or<>>},
    {MPI_BXOR, "MPI_BXOR", bit_fields, on_bits<std::bit_xor<>>},
    {MPI_MINLOC, "MPI_MINLOC", bit(Family::pair), on_pairs<Locate<std::less<>>>},
    {MPI_MAXLOC, "MPI_MAXLOC", bit(Family::pair), on_pairs<Locate<std::greater<>>>},
    // These two are for one-sided accumulation only.
    {MPI_REPLACE, "MPI_REPLACE", 0, nullptr},
    {MPI_NO_OP, "MPI_NO_OP", 0, nullptr},
}};

}  // namespace

bool check_operation(Call& call, MPI_Op handle, const Datatype& type, Operation& operation) {
  for (const Predefined& each : predefined) {
    if (each.handle != handle) continue;
    operation = (each.families & bit(type.family)) != 0 ? each.select(type.basic) : nullptr;
    return operation != nullptr ||
           call.reject(MPI_ERR_OP, "operation {} does not reduce {}", each.name, type.name);
  }
  return call.reject_handle(MPI_ERR_OP, "operation", bits_of(handle));
}

}  // namespace tagwire::mpi
