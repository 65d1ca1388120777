#include "lib/base/reductions.hpp"

#include <cmath>
#include <complex>
#include <cstdint>
#include <functional>
#include <type_traits>

namespace tagwire {
namespace {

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

/// Of two NaNs a processor keeps the first operand, and a compiler may swap those in one part of a
/// loop only. Here the left one is kept, wherever an element lies.
template <class Function, class T>
[[gnu::always_inline]] inline T combine(T left, T right) {
  constexpr bool real = std::is_same_v<T, float> || std::is_same_v<T, double>;
  if constexpr (real &&
                (std::is_same_v<Function, std::plus<>> || std::is_same_v<Function, Product>)) {
    right = std::isnan(left) ? 0 : right;
  }
  return static_cast<T>(Function{}(left, right));
}

template <class T, class Function>
[[gnu::always_inline]] inline void loop(const void* left, const void* right, void* result,
                                        std::size_t count) {
  // One loop whichever operand is overwritten, so that all ranks get the same bits, even of a NaN.
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
  for (std::size_t i = 0; i < count; ++i) {
    const T combined =
        combine<Function>(static_cast<const T*>(left)[i], static_cast<const T*>(right)[i]);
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

template <class T, class Function>
[[gnu::noinline]] void plain_loop(const void* left, const void* right, void* result,
                                  std::size_t count) {
  loop<T, Function>(left, right, result, count);
}

#ifdef __x86_64__
template <class T, class Function>
[[gnu::target("avx2")]] void avx2_loop(const void* left, const void* right, void* result,
                                       std::size_t count) {
  loop<T, Function>(left, right, result, count);
}

template <class T, class Function>
[[gnu::target("avx512f,avx512bw,avx512dq")]] void avx512_loop(const void* left, const void* right,
                                                              void* result, std::size_t count) {
  loop<T, Function>(left, right, result, count);
}
#endif

/// Starts the bulk of the result on a cache line, since vector stores that straddle lines take up
/// to twice as long. An element of `Whole` is one or two of `T`.
template <class Whole, class T, Reduction* kernel>
void aligned_loop(const void* left, const void* right, void* result, std::size_t count) {
  constexpr std::size_t line = 64;
  if constexpr (!std::is_same_v<Whole, T>) count *= 2;
  if (count * sizeof(T) < 16 * line) return kernel(left, right, result, count);
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(result) % line / sizeof(T);
  kernel(left, right, result, head);
  kernel(static_cast<const T*>(left) + head, static_cast<const T*>(right) + head,
         static_cast<T*>(result) + head, count - head);
}

/// Each result is one rounded operation, so nodes with different processors get the same.
template <class T, class Function, class Whole = T>
Reduction* kernel_for() {
  if constexpr (std::is_arithmetic_v<T> && sizeof(T) <= 8) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
      return aligned_loop<Whole, T, avx512_loop<T, Function>>;
    if (__builtin_cpu_supports("avx2")) return aligned_loop<Whole, T, avx2_loop<T, Function>>;
#endif
    return aligned_loop<Whole, T, plain_loop<T, Function>>;
  } else {
    return plain_loop<T, Function>;
  }
}

/// A complex sum is two real ones.
template <class Real, class Function>
Reduction* complex_kernel_for() {
  if constexpr (std::is_same_v<Function, std::plus<>>) {
    return kernel_for<Real, Function, std::complex<Real>>();
  } else {
    return kernel_for<std::complex<Real>, Function>();
  }
}

/// Signed integers are served as unsigned ones: the bits are the same, and overflow wraps.
template <class Function>
Reduction* on_bits(Element element) {
  switch (element) {
    case Element::int8:
    case Element::uint8: return kernel_for<std::uint8_t, Function>();
    case Element::int16:
    case Element::uint16: return kernel_for<std::uint16_t, Function>();
    case Element::int32:
    case Element::uint32: return kernel_for<std::uint32_t, Function>();
    case Element::int64:
    case Element::uint64: return kernel_for<std::uint64_t, Function>();
    case Element::int128: return kernel_for<__uint128_t, Function>();
    default: return nullptr;
  }
}

template <class Function>
Reduction* on_reals(Element element) {
  switch (element) {
    case Element::float32: return kernel_for<float, Function>();
    case Element::float64: return kernel_for<double, Function>();
    case Element::long_double: return kernel_for<long double, Function>();
    case Element::float128: return kernel_for<Float128, Function>();
    default: return on_bits<Function>(element);
  }
}

template <class Function>
Reduction* on_ordered(Element element) {
  switch (element) {
    case Element::int8: return kernel_for<std::int8_t, Function>();
    case Element::int16: return kernel_for<std::int16_t, Function>();
    case Element::int32: return kernel_for<std::int32_t, Function>();
    case Element::int64: return kernel_for<std::int64_t, Function>();
    case Element::int128: return kernel_for<__int128_t, Function>();
    default: return on_reals<Function>(element);
  }
}

template <class Function>
Reduction* on_numbers(Element element) {
  switch (element) {
    case Element::complex_float32: return complex_kernel_for<float, Function>();
    case Element::complex_float64: return complex_kernel_for<double, Function>();
    case Element::complex_long_double: return kernel_for<std::complex<long double>, Function>();
    case Element::complex_float128: return kernel_for<std::complex<Float128>, Function>();
    default: return on_reals<Function>(element);
  }
}

template <class Function>
Reduction* on_pairs(Element element) {
  switch (element) {
    case Element::float_int: return kernel_for<Pair<float, int>, Function>();
    case Element::double_int: return kernel_for<Pair<double, int>, Function>();
    case Element::long_int: return kernel_for<Pair<long, int>, Function>();
    case Element::int_int: return kernel_for<Pair<int, int>, Function>();
    case Element::short_int: return kernel_for<Pair<short, int>, Function>();
    case Element::long_double_int: return kernel_for<Pair<long double, int>, Function>();
    case Element::float_float: return kernel_for<Pair<float, float>, Function>();
    case Element::double_double: return kernel_for<Pair<double, double>, Function>();
    default: return nullptr;
  }
}

}  // namespace

Reduction* find_reduction(AtomicOp op, Element element) {
  switch (op) {
    case AtomicOp::sum: return on_numbers<std::plus<>>(element);
    case AtomicOp::product: return on_numbers<Product>(element);
    case AtomicOp::min: return on_ordered<Min>(element);
    case AtomicOp::max: return on_ordered<Max>(element);
    case AtomicOp::bit_and: return on_bits<std::bit_and<>>(element);
    case AtomicOp::bit_or: return on_bits<std::bit_or<>>(element);
    case AtomicOp::bit_xor: return on_bits<std::bit_xor<>>(element);
    case AtomicOp::logical_and: return on_bits<std::logical_and<>>(element);
    case AtomicOp::logical_or: return on_bits<std::logical_or<>>(element);
    case AtomicOp::logical_xor: return on_bits<LogicalXor>(element);
    case AtomicOp::min_location: return on_pairs<Locate<std::less<>>>(element);
    case AtomicOp::max_location: return on_pairs<Locate<std::greater<>>>(element);
    default: return nullptr;
  }
}

}  // namespace tagwire
