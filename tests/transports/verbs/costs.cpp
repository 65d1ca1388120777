// What messages cost, in counts, since the guest's clock means nothing.
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <iostream>
#include <thread>

#include "meters.hpp"
#include "scenario.hpp"

namespace tagwire::test {
namespace {

TEST(Costs, NoPayloadIsCopied) {
  for (const std::size_t size : {large, 3 * mib + 1}) pass_around_ring(size);
  const bool by_session = setting_is("TAGWIRE_RENDEZVOUS", "tid");
  EXPECT_EQ(counter("reads"), by_session ? 0 : 2);
  EXPECT_EQ(counter("tid_sessions"), by_session ? 1 + 4 : 0);
  EXPECT_EQ(counter("reads_refused"), 0);
  EXPECT_EQ(counter("tid_bytes_copied"), 0);
}

TEST(Costs, ARepeatedBufferIsNotRegisteredAgain) {
  constexpr std::uint64_t repeats = 4;
  Payload out{large, 1};
  Payload in{large};
  trade(out.data(), in.room());
  const std::uint64_t registrations = counter("registrations");
  const std::uint64_t hits = counter("registration_hits");
  EXPECT_GT(registrations, 0);
  for (std::uint64_t i = 0; i < repeats; ++i) {
    in.wipe();
    trade(out.data(), in.room());
    EXPECT_TRUE(in.holds(1));
  }
  EXPECT_EQ(counter("registrations"), registrations);
  EXPECT_GE(counter("registration_hits"), hits + repeats);
}

// Acknowledgements and repeats are posts too, so the best round counts.
TEST(Costs, ABurstIsOnePost) {
  Payload out{32 * kib, 1};  // Eager, by a setting, and several packets long.
  Payload in{32 * kib};
  std::uint64_t fewest = ~0UL;
  for (int round = 0; round < 30; ++round) {
    if (me() == 1) {
      EXPECT_OK(queue().recv(0, Tag{}, in.room()));
      notify(0);
      continue;
    }
    const std::uint64_t before = counter("verbs_posts");
    EXPECT_OK(queue().send(1, Tag{}, out.data()));
    await(1);
    fewest = std::min(fewest, counter("verbs_posts") - before);
  }
  EXPECT_EQ(counter("rendezvous_sends"), 0);
  EXPECT_TRUE(me() == 1 || fewest == 1) << fewest;
}

TEST(Costs, ABlockingReceiveSleeps) {
  barrier();
  if (me() == 0) {
    std::this_thread::sleep_for(2s);
    return notify(1);
  }
  const std::clock_t start = std::clock();
  const std::uint64_t sleeps = counter("sleeps");
  await(0);
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 2);
  EXPECT_GT(counter("sleeps"), sleeps);
  EXPECT_LT(counter("sleeps"), sleeps + 50) << "it wakes by the clock";
}

// A queue looks at its descriptors once per kernel tick, which here is every few messages. So the
// count is of the messages that met any system call.
TEST(Alone, ASmallMessageNeedsNoAllocationAndNoSystemCall) {
  constexpr int messages = 1000;
  const BothEnds ends;
  std::uint64_t word = 0;
  const auto carry = [&] { ends.carry({&word, sizeof word}, {&word, sizeof word}); };
  for (int i = 0; i < messages; ++i) carry();
  with_system_calls_counted([&] {
    const std::uint64_t at_first = allocations();
    int disturbed = 0;
    for (int i = 0; i < messages; ++i) {
      const std::uint64_t before = system_calls();
      carry();
      if (system_calls() != before) ++disturbed;
    }
    const std::uint64_t allocated = allocations() - at_first;
    std::cout << allocated << " allocations; " << disturbed << " messages met a system call\n";
    EXPECT_LT(allocated, messages / 100);  // A pool may still grow.
    EXPECT_LT(disturbed, messages * 3 / 4);

    const std::uint64_t calls = system_calls();
    getppid();
    EXPECT_EQ(system_calls(), calls + 1) << "the meter is blind";
    (void)ends.near->address();
    EXPECT_GT(allocations(), at_first + allocated) << "the meter is blind";
  });
}

}  // namespace
}  // namespace tagwire::test
