// Which region serves a request, and which one makes room.
#include <sys/resource.h>

#include "tests/transport/registration/fixture.hpp"

namespace tagwire::registration {
namespace {

struct Caching : Watched {
  [[nodiscard]] Bytes nth(std::size_t number) const { return pages.subspan(number * page, page); }

  MutableBytes pages = map_pages(8);
};

void limit_to_pages(std::size_t count) {
  const rlimit limit{count * page, count * page};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  leave_root();
}

TEST_F(Caching, LocalAccessIsServedByARegionThatCoversAndAllowsIt) {
  const auto readable = keep(pages.first(100));
  EXPECT_EQ(books.last_access, Access::local_read);
  EXPECT_EQ(use(pages.subspan(10, 90)), readable);
  EXPECT_NE(use(pages.subspan(10, 91)), readable);
  EXPECT_NE(use(pages.first(100), Access::local_write), readable);
  const auto writable = use(nth(1), Access::local_write);
  EXPECT_EQ(use(nth(1).last(5)), writable);
  EXPECT_EQ(counters[Count::registrations], 4U);
  EXPECT_EQ(counters[Count::registration_hits], 3U);
}

TEST_F(Caching, AWiderLocalRegionReplacesThoseWithinIt) {
  keep(nth(1));
  keep(nth(3));
  const auto whole = keep(pages);
  EXPECT_EQ(use(nth(5)), whole);
  EXPECT_EQ(books.live.size(), 1U);
}

TEST_F(Caching, ARemoteKeyIsForTheBytesAndDirectionAskedForAndServesAnyPart) {
  keep(pages, Access::local_write);
  for (const Access access : {Access::remote_write, Access::remote_read}) {
    for (const Bytes asked : {pages.subspan(3, 100), pages.subspan(4, 100), pages.first(200)}) {
      const auto key = keep(asked, access);
      EXPECT_EQ(key, books.last_key);
      EXPECT_EQ(books.last_access, access);
      EXPECT_TRUE(books.live[key].data() == asked.data() && books.live[key].size() == asked.size());
      EXPECT_EQ(use(asked.first(1), access), key);
      EXPECT_EQ(use(asked.last(50), access), key);
    }
  }
  EXPECT_EQ(books.live.size(), 3U);
}

TEST_F(Caching, AKeyInUseOutlastsTheWiderOneThatReplacesIt) {
  const Region* narrow = cache.acquire(nth(1), Access::remote_write);
  const auto wide = keep(pages, Access::remote_write);
  EXPECT_EQ(use(nth(1), Access::remote_write), wide);
  EXPECT_EQ(books.live.size(), 2U);
  cache.release(*narrow);
  EXPECT_EQ(books.live.size(), 1U);
}

TEST_F(Caching, AKeyForBothDirectionsIsSharedAndEndsWithItsLastUser) {
  const MutableBytes unwatched = map_pages(1, nullptr, MAP_SHARED | MAP_ANONYMOUS);
  for (const Bytes memory : {nth(0), Bytes{unwatched}}) {
    const Region* first = cache.acquire(memory, Access::remote_both);
    EXPECT_EQ(use(memory, Access::remote_both), first->keys.local);
    EXPECT_NE(use(memory.first(8), Access::remote_both), first->keys.local);
    EXPECT_EQ(books.live.size(), 1U);
    cache.release(*first);
    EXPECT_TRUE(books.live.empty());
  }
}

TEST_F(Caching, AnEmptyBufferNeedsNoRegistration) {
  const Region* region = cache.acquire({}, Access::remote_read);
  ASSERT_NE(region, nullptr);
  cache.release(*region);
  EXPECT_EQ(books.last_key, 0U);
}

TEST_F(Caching, DestructionDeregistersEverything) {
  {
    Cache brief{books, counters};
    brief.release(*brief.acquire(nth(0), Access::local_read));
    brief.acquire(nth(1), Access::local_read);
    EXPECT_EQ(books.live.size(), 2U);
  }
  EXPECT_TRUE(books.live.empty());
}

TEST_F(Caching, TheNumberOfRegionsIsBounded) {
  constexpr std::size_t most = 16384;
  const MutableBytes memory = map_pages(2 * most / page);
  const auto mappings = std::make_unique<OwnMemory>();
  mappings->add(memory);
  Bench own{{mappings.get(), SIZE_MAX}};
  for (std::size_t i = 0; i < most + 100; ++i) own.use(memory.subspan(i, 1), Access::remote_read);
  EXPECT_LE(own.books.live.size(), most);
  EXPECT_EQ(own.counters[Count::registration_evictions], most + 100 - own.books.live.size());
}

TEST_F(Caching, TheIdleBytesAreBoundedAsAsked) {
  Bench bounded{{nullptr, 3 * page}};
  for (std::size_t i = 0; i < 8; ++i) bounded.keep(nth(i));
  EXPECT_EQ(bounded.books.live.size(), 3U);
  EXPECT_EQ(bounded.counters[Count::registration_evictions], 5U);
  Bench none{{nullptr, 0}};
  EXPECT_NE(none.use(nth(0)), 0U);
  EXPECT_TRUE(none.books.live.empty());
}

TEST_F(Caching, IdleRegionsPinAtMostAnEighthOfTheMemory) {
  const std::size_t most = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) / 8;
  const MutableBytes vast =
      map_pages(2 * most, nullptr, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  const std::size_t third = most / 3 * page;
  for (std::size_t i = 0; i < 6; ++i) keep(vast.subspan(i * third, third));
  EXPECT_EQ(books.live.size(), 3U);
  // One that is too large to keep leaves the others alone.
  EXPECT_NE(use(vast, Access::remote_read), 0U);
  EXPECT_EQ(books.live.size(), 3U);
  munmap(vast.data(), vast.size());
}

TEST_F(Caching, TheLeastRecentlyUsedMakesRoomUnderTheLimit) {
  in_child([&] {
    limit_to_pages(3);
    Bench own;
    const auto busy = own.cache.acquire(nth(0), Access::local_read)->keys.local;
    const auto recent = own.keep(nth(1));
    const auto old = own.keep(nth(1).first(1), Access::remote_read);  // Counts as a page again.
    own.use(nth(1));
    own.keep(nth(2));
    EXPECT_TRUE(own.books.live.contains(busy) && own.books.live.contains(recent));
    EXPECT_FALSE(own.books.live.contains(old));
    EXPECT_EQ(own.counters[Count::registration_evictions], 1U);
  });
}

TEST_F(Caching, ARefusalEvictsAndRetries) {
  books.room = 2;
  const auto old = keep(nth(0));
  const auto recent = keep(nth(1));
  EXPECT_NE(keep(nth(2)), 0U);
  EXPECT_TRUE(!books.live.contains(old) && books.live.contains(recent));
  EXPECT_EQ(counters[Count::registration_refusals], 0U);
}

TEST_F(Caching, ABadBufferEvictsNothing) {
  books.room = 1;
  books.refusal = EFAULT;
  const auto key = keep(nth(0));
  EXPECT_EQ(use(nth(1)), 0U);
  EXPECT_EQ(use(nth(0)), key);
}

TEST_F(Caching, ARefusalAsksOtherCachesForRoom) {
  keep(nth(0));
  Bench other;
  other.books.room = 0;
  other.books.refusal = ENOSPC;
  EXPECT_EQ(other.use(nth(1)), 0U);
  cache.service();
  EXPECT_TRUE(books.live.empty());
}

TEST_F(Caching, OneWarningNamesTheLimitIfThatIsTheCause) {
  in_child([&] {
    limit_to_pages(4);
    const auto printed_after = [&](int refusal) {
      Bench own;
      own.books.room = 0;
      own.books.refusal = refusal;
      testing::internal::CaptureStderr();
      EXPECT_EQ(own.use(pages), 0U);
      EXPECT_EQ(own.counters[Count::registration_refusals], 1U);
      return testing::internal::GetCapturedStderr();
    };
    EXPECT_EQ(printed_after(EFAULT), "");
    EXPECT_NE(printed_after(ENOMEM).find("ulimit -l"), std::string::npos);
    EXPECT_EQ(printed_after(ENOMEM), "");
  });
}

}  // namespace
}  // namespace tagwire::registration
