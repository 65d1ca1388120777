// Pools, settings, and the payload cursor.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <numeric>

#include "lib/base/cursor.hpp"
#include "lib/base/pool.hpp"
#include "lib/base/settings.hpp"
#include "tagwire/types.hpp"

namespace tagwire {
namespace {

Settings with(std::string_view variable) { return Settings::from({&variable, 1}); }

TEST(Pool, TrimmingKeepsWhatIsInUse) {
  using Block = std::array<std::size_t, 64>;
  Pool<Block> pool;
  std::vector<Block*> blocks;
  blocks.reserve(10000);
  for (std::size_t i = 0; i < 10000; ++i) blocks.push_back(&pool.make(Block{i}));
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (i % 1000 != 0) pool.recycle(*blocks[i]);
  }
  pool.trim();
  for (int i = 0; i < 10000; ++i) pool.make();
  for (std::size_t i = 0; i < blocks.size(); i += 1000) EXPECT_EQ(blocks[i]->front(), i);
}

TEST(Settings, SizesReadAsPeopleTypeThem) {
  for (const std::string text : {"65536", "64K", "64k", "64KB", "64 KiB", " 64K\r", "65536B"}) {
    EXPECT_EQ(with("TAGWIRE_TID_WINDOW=" + text).tid_window, 65536) << text;
  }
  EXPECT_EQ(with("TAGWIRE_TID_WINDOW=").tid_window, Settings::from().tid_window);
}

TEST(Settings, ABadValueIsNamed) {
  for (const std::string variable :
       {"TAGWIRE_TID_WINDOW=1.5M", "TAGWIRE_TID_WINDOW=-4096", "TAGWIRE_TID_WINDOW=5M",
        "TAGWIRE_TID_WINDOW=64Q", "TAGWIRE_TID_SLOTS=0", "TAGWIRE_TID_SLOTS=1,000",
        "TAGWIRE_EAGER_LIMIT=18014398509481984K", "TAGWIRE_RENDEZVOUS=put",
        "TAGWIRE_TRANSPORTS=shm,tcp", "TAGWIRE_TRANSPORTS=,"}) {
    try {
      with(variable);
      ADD_FAILURE() << variable << " was accepted";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Errc::bad_setting);
      EXPECT_TRUE(std::string_view{error.what()}.starts_with(variable)) << error.what();
    }
  }
}

TEST(Cursor, AnyPartOfAnyPiecesReadsLikeTheWhole) {
  const auto property = [](const std::vector<std::uint8_t>& lengths) {
    std::vector<std::uint8_t> whole(std::accumulate(lengths.begin(), lengths.end(), 0U));
    std::iota(whole.begin(), whole.end(), 0);
    std::vector<iovec> pieces;
    pieces.reserve(lengths.size());
    std::uint8_t* next = whole.data();
    for (const std::uint8_t length : lengths)
      pieces.push_back({std::exchange(next, next + length), length});
    Cursor cursor{SendBuffer::of_pieces(pieces)};
    for (int i = 0; i < 10; ++i) {
      const auto offset = *rc::gen::inRange<std::size_t>(0, whole.size() + 1);
      std::vector<std::uint8_t> part(*rc::gen::inRange<std::size_t>(0, whole.size() - offset + 1));
      cursor.read(offset, std::as_writable_bytes(std::span{part}));
      RC_ASSERT(std::equal(part.begin(), part.end(), whole.begin() + static_cast<long>(offset)));
    }
  };
  EXPECT_TRUE(rc::check(property));
}

}  // namespace
}  // namespace tagwire
