// Copies of payload, at every alignment.
#include "lib/base/copy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace tagwire {
namespace {

TEST(Copy, MovesExactlyItsBytesAtEverySkew) {
  constexpr std::size_t half = 8192;
  std::vector<std::byte> before(2 * half);
  for (std::size_t i = 0; i < before.size(); ++i) before[i] = static_cast<std::byte>(i % 251);
  for (const auto copy : {copy_downwards, +[](std::byte*to, const std::byte*from,
                                              std::size_t size) { copy_bytes(to, from, size); }}) {
    for (const std::size_t size : {0, 1, 5, 16, 17, 63, 64, 65, 1023, 1024, 5001}) {
      for (const std::size_t start : {0, 3, 40}) {
        for (std::size_t skew = 0; skew <= 66; ++skew) {
          std::vector<std::byte> memory = before;
          std::vector<std::byte> expected = before;
          std::copy_n(&before[start], size, &expected[half + start + skew]);
          copy(&memory[half + start + skew], &memory[start], size);
          ASSERT_EQ(std::memcmp(memory.data(), expected.data(), memory.size()), 0)
              << size << " bytes from " << start << ", skew " << skew;
        }
      }
    }
  }
}

}  // namespace
}  // namespace tagwire
