// Ranks and NodeLayout against plain vectors, and the memory that they take.
#include "lib/base/ranks.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>

#include "lib/base/node_layout.hpp"

namespace {
std::atomic<std::size_t> bytes_allocated = 0;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  bytes_allocated += size;
  if (void* block = std::malloc(std::max<std::size_t>(size, 1))) return block;
  throw std::bad_alloc{};
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(std::max<std::size_t>(size, 1));
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}

namespace tagwire {
namespace {

using Plain = std::vector<int>;

int pick_below(int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); }
Plain plain(const Ranks& ranks) { return {ranks.begin(), ranks.end()}; }

/// A set below `limit`, built both ways from ranges that may be long or many.
struct Twins {
  explicit Twins(int limit) {
    Ranks::Builder builder;
    std::vector<bool> taken(limit);
    const int longest = pick_below(2) == 0 ? 4 : 400;
    for (int ranges = pick_below(13); ranges > 0 && limit > 0; --ranges) {
      Ranks::Range range{pick_below(limit), 0, (pick_below(4) + 1) * (pick_below(3) == 0 ? -1 : 1)};
      for (const int most = pick_below(longest); range.size < most; ++range.size) {
        const int rank = range[range.size];
        if (rank < 0 || rank >= limit || taken[rank]) break;
        taken[rank] = true;
        list.push_back(rank);
      }
      builder.add(range);
    }
    ranks = builder.finish();
  }

  Plain list;
  Ranks ranks;
};

TEST(Ranks, TranslateAsAVectorDoes) {
  EXPECT_TRUE(rc::check([] {
    constexpr int limit = 3000;
    const Twins it{limit};
    const int size = it.ranks.size();
    RC_ASSERT(size == std::ssize(it.list) && plain(it.ranks) == it.list);
    RC_ASSERT(it.ranks == Ranks{it.list} && !it.ranks.repeated());
    Plain expected(limit + 2, Ranks::absent);
    Plain found;
    for (int place = 0; place < size; ++place) expected[it.list[place] + 1] = place;
    for (int rank = -1; rank <= limit; ++rank) found.push_back(it.ranks.place_of(rank));
    RC_ASSERT(found == expected);
    for (int rank = 0; const int place : {INT32_MIN, -1, size, INT32_MAX})
      RC_ASSERT(!it.ranks.find(place, rank));
    RC_ASSERT(!it.ranks.contains(INT32_MIN) && !it.ranks.contains(INT32_MAX));
  }));
}

TEST(Ranks, SelectAndCompareAsVectorsDo) {
  EXPECT_TRUE(rc::check([] {
    const Twins whole{3000};
    const Twins places{whole.ranks.size()};
    Plain chosen;
    for (const int place : places.list) chosen.push_back(whole.list[place]);
    const Ranks part = whole.ranks.select(places.ranks);
    RC_ASSERT(plain(part) == chosen && part == Ranks{chosen});
    RC_ASSERT((part == whole.ranks) == (chosen == whole.list));
    RC_ASSERT(plain(whole.ranks.places_of(part).value()) == places.list);
    RC_ASSERT(part.places_of(whole.ranks).has_value() == (chosen.size() == whole.list.size()));
    if (chosen.empty()) return;
    const int twice = *rc::gen::elementOf(chosen);
    chosen.insert(chosen.begin() + pick_below(part.size() + 1), twice);
    RC_ASSERT(Ranks{chosen}.repeated().value() == twice);
  }));
}

TEST(Ranks, ARangeHoldsAnotherOnlyIfItHoldsEachMember) {
  EXPECT_TRUE(rc::check([] {
    for (int round = 0; round < 20; ++round) {
      const auto some_range = [](int longest) {
        const int stride = pick_below(7) - 2;
        return Ranks::range(40 + pick_below(8), pick_below(longest), stride != 0 ? stride : 1);
      };
      const Ranks whole = some_range(20);
      const Ranks part = some_range(5);
      const std::optional<Ranks> places = whole.places_of(part);
      RC_ASSERT(places.has_value() ==
                std::ranges::all_of(part, [&](int rank) { return whole.contains(rank); }));
      if (places) RC_ASSERT(whole.select(*places) == part);
    }
  }));
}

void check_layout(const NodeLayout& layout, const Plain& keys) {
  std::map<int, int> numbers;
  std::vector<Plain> nodes;
  bool consecutive = true;
  bool placed = true;
  for (int rank = 0; rank < std::ssize(keys); ++rank) {
    const auto [entry, is_new] = numbers.try_emplace(keys[rank], nodes.size());
    const int node = entry->second;
    if (is_new) nodes.emplace_back();
    consecutive &= is_new || keys[rank] == keys[rank - 1];
    const auto place = static_cast<int>(nodes[node].size());
    placed &= layout.node_of(rank) == node && layout.rank_at(node, place) == rank;
    nodes[node].push_back(rank);
  }
  RC_ASSERT(placed && layout.size() == std::ssize(keys) && layout.count() == std::ssize(nodes));
  RC_ASSERT(layout.consecutive() == consecutive);
  std::set<int> sizes;
  for (int node = 0; node < layout.count(); ++node) {
    placed &= plain(layout.ranks_on(node)) == nodes[node] &&
              layout.size_of(node) == std::ssize(nodes[node]) &&
              layout.firsts()[node] == nodes[node].front();
    sizes.insert(layout.size_of(node));
  }
  RC_ASSERT(placed);
  RC_ASSERT(layout.largest() == (sizes.empty() ? 0 : *sizes.rbegin()));
}

TEST(NodeLayout, AgreesWithAVectorOfNodesAndSoDoItsParts) {
  EXPECT_TRUE(rc::check([] {
    const int size = pick_below(120) + 1;
    const int width = pick_below(12) + 1;
    const int form = pick_below(4);
    const int sign = pick_below(3) == 0 ? -1 : 1;
    Plain keys;
    for (int rank = 0, run = 0; rank < size; ++rank) {
      if (form == 2 && pick_below(width) == 0) ++run;
      const std::array<int, 4> choices{rank / width, rank % width, run,
                                       form == 3 ? pick_below(width) : 0};
      keys.push_back(1000 + sign * choices.at(form));
    }
    const NodeLayout layout{size, [&](int rank) { return keys[rank]; }};
    check_layout(layout, keys);
    if (form == 0) check_layout(NodeLayout::blocks(size, width), keys);
    if (form == 1) check_layout(NodeLayout::round_robin(size, width), keys);

    const auto check_part = [&](const Ranks& members) {
      Plain their_keys;
      for (const int member : members) their_keys.push_back(member < size ? keys[member] : member);
      check_layout(layout.part(members), their_keys);
    };
    check_part(Twins{size + 3}.ranks);
    for (int stride = 1; stride <= width + 1; ++stride) {
      const int first = pick_below(size);
      check_part(Ranks::range(first, pick_below((size - first) / stride + 2), stride));
    }
  }));
}

template <class Step>
std::size_t allocated_by(const Step& step) {
  const std::size_t before = bytes_allocated;
  step();
  return bytes_allocated - before;
}

constexpr int many_ranks = 100'000;

TEST(Ranks, RangesAndRegularLayoutsTakeNoMemory) {
  const auto step = [] {
    const Ranks all = Ranks::range(0, many_ranks);
    Ranks::Builder odd;
    for (int rank = many_ranks - 1; rank > 0; rank -= 2) odd.add(rank);
    const Ranks part = odd.finish().select(Ranks::range(1, 1000, 7));
    EXPECT_EQ(all.places_of(part).value().place_of(many_ranks - 3 - 14 * 999), 999);
    const NodeLayout blocks{many_ranks, [](int rank) { return rank / 64; }};
    const NodeLayout dealt{many_ranks, [](int rank) { return rank % 1000; }};
    EXPECT_EQ(blocks.part(Ranks::range(1, many_ranks / 2, 2)).ranks_on(7).size(), 32);
    EXPECT_EQ(dealt.part(Ranks::range(0, many_ranks / 2)).ranks_on(7).back(), 49'007);
  };
  EXPECT_EQ(allocated_by(step), 0U);
}

TEST(Ranks, AFewGapsTakeLittleMemoryAndACopyOfATableNone) {
  Ranks::Builder survivors;
  const auto leave_gaps = [&] {
    for (int rank = 0; rank < many_ranks; ++rank) {
      if (rank % 20'000 != 777) survivors.add(rank);
    }
    EXPECT_EQ(survivors.finish().place_of(many_ranks - 1), many_ranks - 6);
  };
  EXPECT_LT(allocated_by(leave_gaps), 512U);

  Plain shuffled(many_ranks);
  for (int place = 0; int& rank : shuffled) rank = place++ * 7919 % many_ranks ^ 1;
  const Ranks table{shuffled};
  const NodeLayout scattered{many_ranks, [&](int rank) { return shuffled[rank] / 64; }};
  const auto copy = [&] {
    EXPECT_EQ(Ranks{table}.select(Ranks::range(0, many_ranks)).place_of(shuffled[4321]), 4321);
    EXPECT_EQ(scattered.part(Ranks::range(0, many_ranks)).largest(), 64);
  };
  EXPECT_EQ(allocated_by(copy), 0U);
}

}  // namespace
}  // namespace tagwire
