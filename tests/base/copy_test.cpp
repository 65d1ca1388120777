// Copies of payload, at every alignment and by either kind of store.
#include "lib/base/copy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "lib/base/store_chooser.hpp"

namespace tagwire {
namespace {

TEST(Copy, MovesExactlyItsBytesAtEverySkew) {
  constexpr std::size_t half = 8192;
  std::vector<std::byte> before(2 * half);
  for (std::size_t i = 0; i < before.size(); ++i) before[i] = static_cast<std::byte>(i % 251);
  using Copy = void (*)(std::byte*, const std::byte*, std::size_t);
  const Copy usual = [](auto* to, const auto* from, auto size) { copy_bytes(to, from, size); };
  const Copy timed = [](auto* to, const auto* from, auto size) {
    StoreChooser{true}.write(to, {from, size});
  };
  for (const Copy copy : {usual, timed, copy_downwards, copy_non_temporal}) {
    for (const std::size_t size : {0, 1, 5, 16, 17, 63, 64, 65, 1023, 1024, 2048, 5001}) {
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

TEST(StoreChooser, ChangesOnlyAfterThreeClearObservationsInARow) {
  StoreChooser chooser{true};
  const auto after = [&](std::initializer_list<int> ordinary_times) {
    for (const int time : ordinary_times) chooser.observe(Duration{time}, Duration{100});
    return chooser.non_temporal();
  };
  EXPECT_FALSE(after({125, 125, 125, 125}));
  EXPECT_FALSE(after({200, 200, 50, 200, 200}));
  EXPECT_TRUE(after({200}));
  EXPECT_TRUE(after({125, 125, 125, 125}));
  EXPECT_TRUE(after({50, 50, 200, 50, 50}));
  EXPECT_FALSE(after({50}));
}

TEST(StoreChooser, LeavesOrdinaryWritesToTheCallerExceptThoseItTimes) {
  constexpr std::size_t size = 2 * StoreChooser::least_size;
  EXPECT_TRUE(StoreChooser{false}.leaves_to_caller(size));
  StoreChooser chooser{true};
  EXPECT_TRUE(chooser.leaves_to_caller(100));
  EXPECT_FALSE(chooser.leaves_to_caller(size));
  chooser.observe(Duration{100}, Duration{100});
  int left = 0;
  while (left < 1000 && chooser.leaves_to_caller(size)) ++left;
  EXPECT_TRUE(left > 10 && left < 1000) << left;
  while (!chooser.non_temporal()) chooser.observe(Duration{200}, Duration{100});
  EXPECT_FALSE(chooser.leaves_to_caller(size));
}

}  // namespace
}  // namespace tagwire
