// The vectorised reductions against a plain loop, wherever their operands lie.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "fixture.hpp"

namespace {

/// `width` values of `T` make an element of `type`.
template <class T, class Function>
void expect_plain_results(MPI_Datatype type, MPI_Op op, const Function& function, int width = 1) {
  constexpr int per_line = 64 / sizeof(T);
  for (const int count : {1, 16 * per_line - 1, 16 * per_line, 17 * per_line + 3}) {
    for (int shift = 0; shift < per_line; ++shift) {
      std::vector<T> left(count * width + 2 * per_line);
      std::vector<T> right(left.size());
      for (std::size_t i = 0; i < left.size(); ++i) {
        left[i] = static_cast<T>(static_cast<double>(i * 37 % 101) / 7);
        right[i] = static_cast<T>(static_cast<double>(i * 11 % 89) / 3);
      }
      std::vector expected = right;
      for (int i = 0; i < count * width; ++i)
        expected[shift + i] = static_cast<T>(function(left[shift / 2 + i], right[shift + i]));
      MPI_Reduce_local(&left[shift / 2], &right[shift], count, type, op);
      ASSERT_TRUE(right == expected) << count << " elements from " << shift;
    }
  }
}

TEST_F(Mpi, ReductionsAreRightAtEveryAlignment) {
  expect_plain_results<float>(MPI_FLOAT, MPI_SUM, std::plus{});
  expect_plain_results<double>(MPI_DOUBLE, MPI_PROD, std::multiplies{});
  expect_plain_results<float>(MPI_C_FLOAT_COMPLEX, MPI_SUM, std::plus{}, 2);
  expect_plain_results<double>(MPI_C_DOUBLE_COMPLEX, MPI_SUM, std::plus{}, 2);
  expect_plain_results<std::int16_t>(MPI_INT16_T, MPI_MAX, std::ranges::max);
  expect_plain_results<std::uint8_t>(MPI_UINT8_T, MPI_BXOR, std::bit_xor{});
}

TEST_F(Mpi, OfTwoNansTheLeftIsKeptAtEveryAlignment) {
  constexpr std::uint32_t left_nan = 0x7fc00001;
  const std::vector<std::uint32_t> left(300, left_nan);
  for (MPI_Op op : {MPI_SUM, MPI_PROD}) {
    for (int shift = 0; shift < 16; ++shift) {
      std::vector<std::uint32_t> right(shift + left.size(), 0xffc00002);
      MPI_Reduce_local(left.data(), &right[shift], 300, MPI_FLOAT, op);
      EXPECT_TRUE(std::equal(left.begin(), left.end(), &right[shift])) << shift;
    }
  }
}

}  // namespace
