#include "lib/mpi/collectives/operations.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <complex>
#include <cstdint>
#include <functional>
#include <type_traits>

namespace tagwire::mpi {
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
template <class Whole, class T, Operation::Kernel* kernel>
void aligned_loop(const void* left, const void* right, void* result, std::size_t count) {
  constexpr std::size_t line = 64;
  if constexpr (!std::is_same_v<Whole, T>) count *= 2;
  if (count * sizeof(T) < 16 * line) return kernel(left, right, result, count);
  const std::size_t head = -bits_of(result) % line / sizeof(T);
  kernel(left, right, result, head);
  kernel(static_cast<const T*>(left) + head, static_cast<const T*>(right) + head,
         static_cast<T*>(result) + head, count - head);
}

/// Each result is one rounded operation, so nodes with different processors get the same.
template <class T, class Function, class Whole = T>
Operation::Kernel* kernel_for() {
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
Operation::Kernel* complex_kernel_for() {
  if constexpr (std::is_same_v<Function, std::plus<>>) {
    return kernel_for<Real, Function, std::complex<Real>>();
  } else {
    return kernel_for<std::complex<Real>, Function>();
  }
}

/// Signed integers are served as unsigned ones: the bits are the same, and overflow wraps.
template <class Function>
Operation::Kernel* on_bits(Basic basic) {
  switch (basic) {
    case Basic::int8:
    case Basic::uint8: return kernel_for<std::uint8_t, Function>();
    case Basic::int16:
    case Basic::uint16: return kernel_for<std::uint16_t, Function>();
    case Basic::int32:
    case Basic::uint32: return kernel_for<std::uint32_t, Function>();
    case Basic::int64:
    case Basic::uint64: return kernel_for<std::uint64_t, Function>();
    case Basic::int128: return kernel_for<__uint128_t, Function>();
    default: return nullptr;
  }
}

template <class Function>
Operation::Kernel* on_reals(Basic basic) {
  switch (basic) {
    case Basic::float32: return kernel_for<float, Function>();
    case Basic::float64: return kernel_for<double, Function>();
    case Basic::long_double: return kernel_for<long double, Function>();
    case Basic::float128: return kernel_for<Float128, Function>();
    default: return on_bits<Function>(basic);
  }
}

template <class Function>
Operation::Kernel* on_ordered(Basic basic) {
  switch (basic) {
    case Basic::int8: return kernel_for<std::int8_t, Function>();
    case Basic::int16: return kernel_for<std::int16_t, Function>();
    case Basic::int32: return kernel_for<std::int32_t, Function>();
    case Basic::int64: return kernel_for<std::int64_t, Function>();
    case Basic::int128: return kernel_for<__int128_t, Function>();
    default: return on_reals<Function>(basic);
  }
}

template <class Function>
Operation::Kernel* on_numbers(Basic basic) {
  switch (basic) {
    case Basic::complex_float32: return complex_kernel_for<float, Function>();
    case Basic::complex_float64: return complex_kernel_for<double, Function>();
    case Basic::complex_long_double: return kernel_for<std::complex<long double>, Function>();
    case Basic::complex_float128: return kernel_for<std::complex<Float128>, Function>();
    default: return on_reals<Function>(basic);
  }
}

template <class Function>
Operation::Kernel* on_pairs(Basic basic) {
  switch (basic) {
    case Basic::float_int: return kernel_for<Pair<float, int>, Function>();
    case Basic::double_int: return kernel_for<Pair<double, int>, Function>();
    case Basic::long_int: return kernel_for<Pair<long, int>, Function>();
    case Basic::int_int: return kernel_for<Pair<int, int>, Function>();
    case Basic::short_int: return kernel_for<Pair<short, int>, Function>();
    case Basic::long_double_int: return kernel_for<Pair<long double, int>, Function>();
    case Basic::float_float: return kernel_for<Pair<float, float>, Function>();
    case Basic::double_double: return kernel_for<Pair<double, double>, Function>();
    default: return nullptr;
  }
}

constexpr unsigned bit(Family family) { return 1U << static_cast<unsigned>(family); }

constexpr unsigned integers =
    bit(Family::c_integer) | bit(Family::fortran_integer) | bit(Family::multi_language);
constexpr unsigned ordered = integers | bit(Family::floating);
constexpr unsigned numbers = ordered | bit(Family::complex);
constexpr unsigned bit_fields = integers | bit(Family::byte);
/// The standard leaves out MPI_AINT and its like, which other libraries take.
constexpr unsigned truths =
    bit(Family::c_integer) | bit(Family::multi_language) | bit(Family::logical);

struct Predefined {
  MPI_Op handle;
  const char* name;
  unsigned families;
  Operation::Kernel* (*select)(Basic);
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
    operation.kernel = (each.families & bit(type.family)) != 0 ? each.select(type.basic) : nullptr;
    operation.commutes = true;
    return operation.kernel != nullptr ||
           call.reject(MPI_ERR_OP, "operation {} does not reduce {}", each.name,
                       type.name != nullptr ? type.name : "a derived datatype");
  }
  const Operation* users = user_operations.find(handle);
  if (users == nullptr) return call.reject_handle(MPI_ERR_OP, "operation", bits_of(handle));
  operation = *users;
  return true;
}

void Operation::call_user(const std::byte* left, const Elements& result) const {
  const Elements operand{left, result.count(), result.type()};
  const std::size_t most = user != nullptr ? INT_MAX : result.count();
  for (std::size_t done = 0; done < result.count(); done += most) {
    MPI_Datatype type = handle_of(result.type());
    auto count = static_cast<MPI_Count>(std::min(most, result.count() - done));
    auto narrow_count = static_cast<int>(count);
    void* in = operand.slice(done, count).base();
    void* inout = result.slice(done, count).base();
    user != nullptr ? user(in, inout, &narrow_count, &type) : wide_user(in, inout, &count, &type);
  }
}

namespace {

template <class Function>
int create(Call call, Function* Operation::*kind, Function* function, int commute, MPI_Op* op) {
  if (!call.check_pointer(reinterpret_cast<void*>(function), "user_fn") ||
      !call.check_pointer(op, "op"))
    return call.error();
  const auto [handle, operation] = user_operations.add(Guard{});
  operation.*kind = function;
  operation.commutes = commute != 0;
  return call.give(op, handle, "op");
}

int reduce_local(Call call, const void* in, void* inout, MPI_Count count, MPI_Datatype type,
                 MPI_Op op) {
  Elements left;
  Elements result;
  Operation operation;
  if (call.check_elements(in, count, type, left) &&
      call.check_elements(inout, count, type, result) &&
      check_operation(call, op, left.type(), operation)) {
    operation(left.base(), result.base(), result);
  }
  return call.error();
}

}  // namespace

TAGWIRE_MPI(MPI_Op_create)(MPI_User_function* function, int commute, MPI_Op* op) {
  return create(Call{__func__}, &Operation::user, function, commute, op);
}

TAGWIRE_MPI(MPI_Op_create_c)(MPI_User_function_c* function, int commute, MPI_Op* op) {
  return create(Call{__func__}, &Operation::wide_user, function, commute, op);
}

TAGWIRE_MPI(MPI_Op_free)(MPI_Op* op) {
  Call call{__func__};
  if (call.check_pointer(op, "op") &&
      (user_operations.find(*op) != nullptr ||
       call.reject_handle(MPI_ERR_OP, "user's operation", bits_of(*op)))) {
    user_operations.remove(Guard{}, std::exchange(*op, MPI_OP_NULL));
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Op_commutative)(MPI_Op op, int* commute) {
  Call call{__func__};
  if (const Operation* users = user_operations.find(op))
    return call.give(commute, users->commutes, "commute");
  const auto* found = std::ranges::find(predefined, op, &Predefined::handle);
  if (found != predefined.end()) return call.give(commute, found->select != nullptr, "commute");
  call.reject_handle(MPI_ERR_OP, "operation", bits_of(op));
  return call.error();
}

TAGWIRE_MPI(MPI_Reduce_local)
(const void* in, void* inout, int count, MPI_Datatype type, MPI_Op op) {
  return reduce_local(Call{__func__}, in, inout, count, type, op);
}

TAGWIRE_MPI(MPI_Reduce_local_c)
(const void* in, void* inout, MPI_Count count, MPI_Datatype type, MPI_Op op) {
  return reduce_local(Call{__func__}, in, inout, count, type, op);
}

}  // namespace tagwire::mpi
