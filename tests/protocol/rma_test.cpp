#include "lib/transport/rma.hpp"

#include <gtest/gtest.h>

#include <array>

namespace tagwire {
namespace {

TEST(RmaSplitter, PiecesCoverBothSidesOnceAndOnlyTheLastSaysSo) {
  constexpr std::size_t longest = 4;
  const std::array<std::byte, 3 * longest> memory{};
  for (std::size_t size = 0; size <= memory.size(); ++size) {
    SCOPED_TRACE(size);
    RmaSplitter splitter{Bytes{memory}.first(size), {.address = 1000, .key = 7}, longest};
    for (std::size_t offset = 0; offset == 0 || offset < size; offset += longest) {
      EXPECT_EQ(splitter.front().local.data(), memory.data() + offset);
      const RmaSplitter::Piece piece = splitter.pop_front();
      EXPECT_EQ(piece.local.data(), memory.data() + offset);
      EXPECT_EQ(piece.local.size(), std::min(longest, size - offset));
      EXPECT_EQ(piece.remote.address, 1000 + offset);
      EXPECT_EQ(piece.remote.key, 7U);
      EXPECT_EQ(piece.last, offset + longest >= size);
    }
  }
}

}  // namespace
}  // namespace tagwire
