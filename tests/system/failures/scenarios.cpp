// Jobs in which ranks are slow, or die.
#include <csignal>
#include <iostream>
#include <random>
#include <thread>

#include "tests/queue/harness.hpp"
#include "tests/queue/payload.hpp"

namespace tagwire::test {
namespace {

// All ranks know one list of messages and take their parts in its order, so none can deadlock.
TEST(Slow, AThousandCorrectPrograms) {
  for (std::uint32_t seed = 1; seed <= 1000; ++seed) {
    std::mt19937 random{seed};
    for (std::uint64_t step = 0; step < 4; ++step) {
      const auto from = static_cast<Rank>(random() % ranks());
      const auto to = static_cast<Rank>((from + 1 + random() % (ranks() - 1)) % ranks());
      const std::size_t size = random() % 8 == 0 ? 70 * kib : random() % 100;
      const auto manner = random() % 4;
      const Tag tag{seed * 4 + step};
      if (static_cast<Rank>(random() % (8 * ranks())) == me()) std::this_thread::sleep_for(5ms);
      Payload data{size, me() == from ? seed : 0};
      if (me() == from) {
        EXPECT_OK(manner == 0 ? queue().ssend(to, tag, data.data())
                              : queue().send(to, tag, data.data()));
      } else if (me() == to) {
        if (manner == 1) {
          EXPECT_OK(queue().probe(from, tag));
        }
        EXPECT_OK(queue().recv(manner == 2 ? any_source : from, tag, data.room()));
        EXPECT_TRUE(data.holds(seed));
      }
    }
  }
  EXPECT_GT(counter("reports"), 10U);
}

// Rank 3 never talks to the victim, so only the runner can tell it.
TEST(Death, FailsOnlyWhatConcernsTheDead) {
  constexpr Rank victim = 2;
  Payload out{large, 1};
  if (me() == victim) {
    await(1);
    EXPECT_OK(queue().ssend(0, Tag{1}, {}));
    std::raise(SIGKILL);
  }
  if (me() == 0) {
    EXPECT_OK(queue().recv(victim, Tag{1}, {}));
    EXPECT_EQ(queue().recv(victim, Tag{2}, {}).error, Errc::peer_failed);
  }
  if (me() == 1) {
    Request send = queue().isend(victim, Tag{}, out.data());
    notify(victim);
    EXPECT_EQ(queue().wait(send).error, Errc::peer_failed);
  }
  const Status news = queue().recv(any_source, Tag{3}, {});
  EXPECT_EQ(news.error, Errc::peer_failed);
  EXPECT_EQ(news.source, victim);
  EXPECT_EQ(queue().send(victim, Tag{}, {}).error, Errc::peer_failed);

  const Rank after = me() == 1 ? 3 : next();
  for (std::uint64_t round = 4; round < 20; ++round) {
    Payload in{large};
    Request send = queue().isend(after, Tag{round}, out.data());
    EXPECT_OK(queue().recv(any_source, Tag{round}, in.room()));
    EXPECT_OK(queue().wait(send));
    EXPECT_TRUE(in.holds(1));
  }
}

TEST(Death, BeforeFirstContactIsADeathAllTheSame) {
  if (me() == 1) std::raise(SIGKILL);
  std::this_thread::sleep_for(100ms);
  EXPECT_EQ(queue().ssend(1, Tag{}, {}).error, Errc::peer_failed);
}

/// Says which phase it is in, so that test_deaths.py can strike there.
TEST(Victim, GoesThroughEveryPhase) {
  const auto enter = [](const char* phase) {
    if (me() == 0) std::cout << "phase " << phase << '\n' << std::flush;
  };
  for (const auto& [phase, size, rounds] :
       {std::tuple{"eager", 100UL, 200}, {"rendezvous", large, 10}}) {
    enter(phase);
    for (int round = 0; round < rounds; ++round) {
      Payload out{size, static_cast<std::uint64_t>(round)};
      Payload in{size};
      Request send = queue().isend(next(), Tag{}, out.data());
      const Status got = queue().recv(previous(), Tag{}, in.room());
      if (got.ok() && !in.holds(round)) std::cout << "WRONG DATA\n" << std::flush;
      EXPECT_OK(got);
      EXPECT_OK(queue().wait(send));
    }
  }
  enter("finalize");
  if (me() == 0) std::this_thread::sleep_for(30ms);
}

}  // namespace
}  // namespace tagwire::test
