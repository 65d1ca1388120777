// Remote memory, on any transport.
#include <unistd.h>

#include <array>
#include <atomic>
#include <numeric>
#include <thread>

#include "harness.hpp"
#include "payload.hpp"
#include "region_program.hpp"

namespace tagwire::test {
namespace {

using Regions = JobTest;

/// Every rank's region, opened by all.
struct OpenRegions {
  enum class Memory : std::uint8_t { allocated, own, attached };

  OpenRegions(Memory memory, std::size_t size) {
    if (memory == Memory::allocated) {
      base = block = static_cast<std::byte*>(allocate(std::max(size, 64 * kib)));
      std::fill_n(base, size, std::byte{});
    } else {
      own.resize(size);
      base = own.data();
    }
    region = memory == Memory::attached ? Region::dynamic(queue()) : Region{queue(), base, size};
    if (memory == Memory::attached) {
      EXPECT_TRUE(region.attach(base, size / 2) && region.attach(base + size / 2, size - size / 2));
    }
    const RegionKey key = region.key();
    const std::uint64_t start =
        memory == Memory::attached ? reinterpret_cast<std::uintptr_t>(base) : 0;
    for (Rank rank = 0; rank < ranks(); ++rank) {
      RegionKey theirs(key.size());
      Request send = queue().isend(rank, Tag{start}, std::span{key});
      const Status status = queue().recv(rank, any_tag(), std::span{theirs});
      EXPECT_TRUE(status.ok() && queue().wait(send).ok());
      remote.emplace_back(queue(), theirs);
      starts.push_back(static_cast<std::uint64_t>(status.tag));
    }
  }
  OpenRegions(const OpenRegions&) = delete;
  OpenRegions& operator=(const OpenRegions&) = delete;
  ~OpenRegions() {
    barrier();
    region = {};
    deallocate(block);
  }

  /// An atomic read of our own region, which any thread may be writing.
  std::uint64_t word(std::size_t index) {
    std::uint64_t value = 0;
    EXPECT_EQ(remote[me()].accumulate(starts[me()] + 8 * index, AtomicOp::none, Element::uint64,
                                      nullptr, 1, &value),
              Errc::ok);
    EXPECT_OK(remote[me()].flush());
    return value;
  }

  std::vector<std::byte> own;
  std::byte* block = nullptr;
  std::byte* base = nullptr;
  Region region;
  std::vector<RemoteRegion> remote;
  std::vector<std::uint64_t> starts;
};

using Memory = OpenRegions::Memory;
constexpr std::array all_memories{Memory::allocated, Memory::own, Memory::attached};

Errc start_step(RemoteRegion& region, std::uint64_t start, RegionStep& step) {
  const std::uint64_t offset = start + step.offset;
  std::byte* result = step.result.empty() ? nullptr : step.result.data();
  switch (step.kind) {
    case RegionStep::Kind::put: return region.put(offset, step.data.data(), step.size);
    case RegionStep::Kind::get: return region.get(offset, result, step.size);
    case RegionStep::Kind::accumulate:
      return region.accumulate(offset, step.op, Element::uint32, step.data.data(), step.size / 4,
                               result);
    default:
      return region.compare_swap(offset, step.data.data(), &step.data[step.size], step.size,
                                 result);
  }
}

/// Runs a program on our stretch of a rank's region, and returns what it should hold.
std::vector<std::byte> run_region_program(OpenRegions& regions, Rank target, std::size_t cell_size,
                                          std::size_t epochs) {
  RegionProgram program{100U * me() + target, cell_size};
  RemoteRegion& region = regions.remote[target];
  for (std::size_t epoch = 0; epoch < epochs; ++epoch) {
    std::vector<RegionStep> steps = program.next_epoch();
    for (RegionStep& step : steps) {
      EXPECT_EQ(start_step(region, regions.starts[target] + me() * program.model.size(), step),
                Errc::ok);
    }
    Request flush = epoch % 2 == 0 ? region.iflush_local() : region.iflush();
    EXPECT_OK(queue().wait(flush));
    for (const RegionStep& step : steps) EXPECT_TRUE(step.result == step.expected) << epoch;
    steps.clear();
    EXPECT_OK(region.flush());
  }
  return program.model;
}

TEST_F(Regions, RandomProgramsAgreeWithASequentialModel) {
  constexpr std::size_t cell_size = 40'000;
  constexpr std::size_t stretch = RegionProgram::cells * cell_size;
  for (const Memory memory : all_memories) {
    OpenRegions regions{memory, ranks() * stretch};
    (void)run_region_program(regions, me(), cell_size, 2);
    const std::vector<std::byte> model =
        run_region_program(regions, next(), cell_size, 2 + scaled(40));
    std::vector<std::byte> theirs(stretch);
    Request send = queue().isend(next(), Tag{}, std::span{model});
    EXPECT_TRUE(queue().recv(previous(), Tag{}, std::span{theirs}).ok() && queue().wait(send).ok());
    EXPECT_EQ(std::memcmp(theirs.data(), regions.base + previous() * stretch, stretch), 0);
  }
}

TEST_F(Regions, SingleAndBulkAccumulatesOfAllRanksLoseNothing) {
  constexpr std::size_t words = 5000;
  const std::vector<std::uint64_t> ones(words, 1);
  const std::size_t rounds = 4 + scaled(300);
  for (const Memory memory : all_memories) {
    OpenRegions regions{memory, 8 * words};
    RemoteRegion& region = regions.remote[0];
    std::uint64_t last = 0;
    for (std::size_t round = 0; round < rounds; ++round) {
      std::uint64_t before = 0;
      EXPECT_EQ(
          region.accumulate(regions.starts[0], AtomicOp::sum, Element::uint64, ones.data(), words),
          Errc::ok);
      EXPECT_EQ(region.accumulate(regions.starts[0] + 8 * 2048, AtomicOp::sum, Element::uint64,
                                  ones.data(), 1, &before),
                Errc::ok);
      EXPECT_OK(region.flush());
      EXPECT_GT(before, std::exchange(last, before + 1));
    }
    barrier();
    for (std::size_t index = 0; index < words && me() == 0; index += 128) {
      EXPECT_EQ(regions.word(index), rounds * ranks() * (index == 2048 ? 2 : 1)) << index;
    }
  }
}

TEST_F(Regions, PairsKeepTheirPadding) {
  struct Pair {
    double value;
    int index;
    int padding;
  };
  constexpr int count = 1000;
  OpenRegions regions{Memory::own, count * sizeof(Pair) - sizeof(int)};
  std::vector<Pair> operands(count, {2.5, 7, 1});
  std::vector<Pair> before(count, {-1, -1, 2});
  RemoteRegion& region = regions.remote[next()];
  EXPECT_EQ(
      region.accumulate(0, AtomicOp::max_location, Element::double_int, operands.data(), count),
      Errc::ok);
  EXPECT_EQ(region.accumulate(0, AtomicOp::replace, Element::double_int, operands.data(), count,
                              before.data()),
            Errc::ok);
  EXPECT_OK(region.flush());
  EXPECT_TRUE(std::ranges::all_of(
      before, [](Pair it) { return it.value == 2.5 && it.index == 7 && it.padding == 2; }));
  barrier();
  EXPECT_EQ(regions.word(1), 7U);
}

TEST_F(Regions, AnAccessOutsideIsRefusedAndWritesNothing) {
  constexpr std::size_t size = 100'000;
  const std::vector<std::byte> data(size + 1, std::byte{1});
  for (const Memory memory : all_memories) {
    OpenRegions regions{memory, size};
    RemoteRegion& region = regions.remote[next()];
    const std::uint64_t start = regions.starts[next()];
    const auto outcome = [&](Errc started) {
      return started != Errc::ok ? started : region.flush().error;
    };
    std::uint64_t room = 5;
    EXPECT_EQ(outcome(region.put(start, data.data(), size + 1)), Errc::out_of_range);
    EXPECT_EQ(outcome(region.put(start - 1, data.data(), size)), Errc::out_of_range);
    EXPECT_EQ(outcome(region.get(start + size - 7, &room, 8)), Errc::out_of_range);
    EXPECT_EQ(
        outcome(region.accumulate(start + 8, AtomicOp::sum, Element::int64, data.data(), size / 8)),
        Errc::out_of_range);
    EXPECT_EQ(outcome(region.compare_swap(start + size, &room, &room, 8, &room)),
              Errc::out_of_range);
    EXPECT_EQ(region.accumulate(start, AtomicOp::bit_or, Element::float64, data.data(), 1),
              Errc::bad_argument);
    EXPECT_EQ(region.put(start, nullptr, 1), Errc::bad_argument);
    EXPECT_EQ(room, 5U);
    EXPECT_EQ(outcome(region.get(start + size - 8, &room, 8)), Errc::ok);
    if (memory == Memory::attached) {
      EXPECT_EQ(region.put(4096, data.data(), 24), Errc::ok);
      EXPECT_NE(queue().explain(region.flush()).find("24 bytes at offset 4096"), std::string::npos);
    }
    barrier();
    EXPECT_EQ(std::count(regions.base, regions.base + size, std::byte{}), static_cast<long>(size));
  }
}

TEST_F(Regions, WhatIsDetachedOrDeregisteredIsRefused) {
  OpenRegions regions{Memory::attached, 64};
  EXPECT_FALSE(regions.region.attach(regions.base + 31, 2) ||
               regions.region.detach(regions.base + 1));
  EXPECT_TRUE(regions.region.detach(regions.base));
  RemoteRegion& region = regions.remote[next()];
  const std::uint64_t one = 1;
  const auto put_at = [&](std::uint64_t offset) {
    barrier();
    EXPECT_EQ(region.put(regions.starts[next()] + offset, &one, 8), Errc::ok);
    return region.flush().error;
  };
  EXPECT_EQ(put_at(24), Errc::out_of_range);
  EXPECT_EQ(put_at(32), Errc::ok);
  barrier();
  regions.region = {};
  EXPECT_EQ(put_at(40), Errc::out_of_range);
  barrier();
  EXPECT_EQ(std::count(regions.base, regions.base + 64, std::byte{1}), 1);
}

TEST_F(Regions, ARefusalGoesToTheHandleThatEarnedIt) {
  Region region = Region::dynamic(queue());
  RemoteRegion wrong{queue(), region.key()};
  RemoteRegion right{queue(), region.key()};
  std::uint64_t word = 0;
  EXPECT_TRUE(region.attach(&word, 8));
  const std::uint64_t one = 1;
  EXPECT_EQ(wrong.put(4096, &one, 8), Errc::ok);
  EXPECT_EQ(right.put(reinterpret_cast<std::uintptr_t>(&word), &one, 8), Errc::ok);
  EXPECT_OK(right.flush());
  EXPECT_EQ(wrong.flush().error, Errc::out_of_range);
}

TEST_F(Regions, EarlierValuesMayReplaceTheOperands) {
  for (const Memory memory : all_memories) {
    OpenRegions regions{memory, 8000};
    for (const std::uint64_t before : {0, 3, 6}) {
      std::vector<std::uint64_t> words(1000, 3);
      RemoteRegion& region = regions.remote[next()];
      EXPECT_EQ(region.accumulate(regions.starts[next()], AtomicOp::sum, Element::uint64,
                                  words.data(), words.size(), words.data()),
                Errc::ok);
      EXPECT_OK(region.flush());
      EXPECT_EQ(std::ranges::count(words, before), 1000);
    }
  }
}

TEST_F(Regions, ADamagedKeyIsRefused) {
  std::uint64_t word = 0;
  const Region region{queue(), &word, 8, Region::Progress::in_calls};
  RegionKey key = region.key();
  EXPECT_EQ(RemoteRegion(queue(), key).mapped(), reinterpret_cast<std::byte*>(&word));
  EXPECT_THROW(RemoteRegion(queue(), std::span{key}.first(key.size() - 1)), Error);
  key[25] ^= std::byte{1};
  EXPECT_THROW(RemoteRegion(queue(), key), Error);
}

TEST_F(Regions, MoreGetsThanThereIsCreditForAllArrive) {
  constexpr std::size_t words = 2000;
  OpenRegions regions{Memory::own, 8 * words};
  std::vector<std::uint64_t> numbers(words);
  std::iota(numbers.begin(), numbers.end(), 1);
  std::vector<std::uint64_t> got(words);
  RemoteRegion& region = regions.remote[next()];
  for (std::size_t i = 0; i < words; ++i) EXPECT_EQ(region.put(8 * i, &numbers[i], 8), Errc::ok);
  EXPECT_OK(region.flush());
  for (std::size_t i = 0; i < words; ++i) EXPECT_EQ(region.get(8 * i, &got[i], 8), Errc::ok);
  Request flush = region.iflush_local();
  region = {};
  EXPECT_OK(queue().wait(flush));
  EXPECT_TRUE(got == numbers);
}

/// Makes no call until the last word of a region of ours is set.
void compute_until_released(const OpenRegions& regions, std::size_t size) {
  const auto* flag = reinterpret_cast<const volatile std::byte*>(regions.base + size - 1);
  const auto is_set = [&]() __attribute__((no_sanitize("thread"))) { return *flag != std::byte{}; };
  for (int naps = 0; naps < 60'000 && !is_set(); ++naps) usleep(1000);
  EXPECT_TRUE(is_set()) << "the peer waited for our next call";
}

TEST_F(Regions, AreServedWhileTheirOwnerComputes) {
  constexpr std::size_t cell_size = 20'000;
  const std::size_t size = ranks() * RegionProgram::cells * cell_size + 1;
  for (const Memory memory : all_memories) {
    OpenRegions regions{memory, size};
    barrier();
    if (me() == 0) compute_until_released(regions, size);
    if (me() != 1) continue;
    (void)run_region_program(regions, 0, cell_size, 2 + scaled(60));
    const std::byte set{1};
    EXPECT_EQ(regions.remote[0].put(regions.starts[0] + size - 1, &set, 1), Errc::ok);
    EXPECT_OK(regions.remote[0].flush());
  }
}

}  // namespace
}  // namespace tagwire::test
