// The loops over rows, against a list of every byte's place.
#include "lib/base/strided.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "lib/base/cursor.hpp"

namespace tagwire {
namespace {

/// Rows with their own memory, which ends where they do.
struct Grid final : StridedPacker {
  Grid(const Strides& shape, unsigned seed) : strides(shape) {
    for (std::uint64_t index = 0; index < shape.bytes(); ++index) {
      const std::uint64_t row = index / shape.length;
      places.push_back(row / shape.rows * shape.plane_stride + row % shape.rows * shape.row_stride +
                       index % shape.length);
    }
    const auto [lowest, highest] = std::ranges::minmax(places);
    for (std::ptrdiff_t& place : places) place -= lowest;
    memory.resize(highest - lowest + 1);
    std::minstd_rand random{seed};
    for (std::byte& byte : memory) byte = static_cast<std::byte>(random());
  }

  [[nodiscard]] std::optional<Strided> strided() const override {
    return Strided{reinterpret_cast<std::uintptr_t>(&memory[places[0]]), strides};
  }
  void pack(std::size_t offset, MutableBytes out) override { strided()->pack(offset, out); }
  void unpack(std::size_t offset, Bytes in) override { strided()->unpack(offset, in); }

  Strides strides;
  std::vector<std::ptrdiff_t> places;
  std::vector<std::byte> memory;
};

class Rows : public testing::Test {
 protected:
  std::uint64_t below(std::uint64_t end) { return random_() % end; }

  Strides shape(std::uint64_t length, std::uint64_t rows) {
    const auto either_way = [&](std::int64_t stride) { return below(4) == 0 ? -stride : stride; };
    const std::uint64_t row_stride = length + 1 + below(40);
    return {length, rows, either_way(row_stride), 1 + below(4),
            either_way(rows * row_stride + below(9))};
  }

 private:
  std::mt19937 random_{1};
};

TEST_F(Rows, OfEveryLengthArePackedAndUnpackedFromAnyByte) {
  for (std::uint64_t length = 1; length < 1200; length += length < 130 ? 1 : 127) {
    for (int round = 0; round < 8; ++round) {
      Grid grid{shape(length, 1 + below(round == 0 ? 2 + 4000 / length : 9)), 1};
      const std::size_t offset = round < 2 ? 0 : below(grid.places.size());
      const std::size_t most = grid.places.size() - offset;
      std::vector<std::byte> packed(round < 2 ? most : below(most + 1));
      grid.pack(offset, packed);
      std::vector expected = grid.memory;
      for (std::size_t i = 0; i < packed.size(); ++i) {
        std::byte& original = expected[grid.places[offset + i]];
        ASSERT_EQ(packed[i], original) << "rows of " << length;
        original = packed[i] = ~packed[i];
      }
      grid.unpack(offset, packed);
      ASSERT_TRUE(grid.memory == expected) << "rows of " << length;
    }
  }
}

TEST_F(Rows, AreCopiedToAnyShapeAndLeaveItsGaps) {
  constexpr std::array lengths{3, 8, 24, 100, 512, 700};
  for (int round = 0; round < 300; ++round) {
    const Grid from{shape(lengths.at(below(6)), 1 + below(20)), 1};
    Grid to{round % 3 == 0 ? shape(from.strides.length, from.strides.rows)
                           : shape(lengths.at(below(6)), 1 + below(20)),
            2};
    const std::size_t most = std::min(from.places.size(), to.places.size());
    const std::size_t bytes = round % 2 == 0 ? most : below(most);
    std::vector expected = to.memory;
    for (std::size_t i = 0; i < bytes; ++i) expected[to.places[i]] = from.memory[from.places[i]];
    RecvBuffer buffer = RecvBuffer::of_packer(to, to.places.size());
    if (round % 5 != 0) buffer.layout = StridedPacker::layout;
    Cursor room{buffer};
    copy_strided(*from.strided(), room, bytes);
    ASSERT_TRUE(to.memory == expected) << "round " << round;
  }
}

TEST(Strides, RepeatingTakesADimensionOnlyIfItMust) {
  const auto counts = [](const std::optional<Strides>& all) {
    return all ? std::vector{all->length, all->rows, all->planes} : std::vector<std::uint64_t>{};
  };
  using Counts = std::vector<std::uint64_t>;
  EXPECT_EQ(counts(Strides{8}.repeated(3, 8)), (Counts{24, 1, 1}));
  EXPECT_EQ(counts(Strides{8}.repeated(3, -8)), (Counts{8, 3, 1}));
  EXPECT_EQ(counts(Strides{8, 2, 16}.repeated(3, 32)), (Counts{8, 6, 1}));
  EXPECT_EQ(counts(Strides{8, 2, 16}.repeated(3, 40)), (Counts{8, 2, 3}));
  EXPECT_EQ(counts(Strides{8, 2, 16, 3, 40}.repeated(2, 120)), (Counts{8, 2, 6}));
  EXPECT_EQ(counts(Strides{8, 2, 16, 3, 40}.repeated(2, 128)), Counts{});
}

}  // namespace
}  // namespace tagwire
