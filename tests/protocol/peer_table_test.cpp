// What a queue holds for the ranks of a large job, and for peers from outside it.
#include <gtest/gtest.h>
#include <sys/prctl.h>

#include <fstream>

#include "tests/protocol/scripted_peer.hpp"

namespace tagwire {
namespace {

constexpr std::uint64_t key_of_job = 99;

std::size_t resident_bytes() {
  std::ifstream figures{"/proc/self/smaps_rollup"};
  for (std::string word; figures >> word && word != "Anonymous:";) continue;
  std::size_t kibibytes = 0;
  EXPECT_TRUE(figures >> kibibytes);
  return kibibytes << 10;
}

/// A rank with as many queues as it may have, which each talk to six neighbours in a cube.
struct StencilRank {
  explicit StencilRank(Rank size) {
    const Rank own = size / 2;
    for (int queue = 0; queue < max_queues; ++queue) {
      Engine& engine =
          engines.emplace_back(EngineConfig{{key_of_job, own}, size, Settings::from({}), nullptr});
      for (const Rank distance : {-2116, -46, -1, 1, 46, 2116}) {
        const Rank peer = (own + 2116 * size + distance) % size;
        engine.transport_context().sink.accept({key_of_job, peer}, links.emplace_back());
        EXPECT_TRUE(engine.inject(peer, Tag{1}, {}));
      }
      engine.service();
    }
  }

  std::deque<ScriptedLink> links;
  std::deque<Engine> engines;
};

TEST(PeerTable, RanksThatAreNeverUsedTakeAlmostNoMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer has a heap of its own";
#endif
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  constexpr Rank size = 100'000;
  const std::size_t at_first = resident_bytes();
  const StencilRank small{100};
  const std::size_t in_between = resident_bytes();
  const StencilRank large{size};
  EXPECT_LT(resident_bytes() - in_between, in_between - at_first + std::size_t{16} * size);
}

TEST(PeerTable, PeersStayWhereTheyAreAsStrangersComeBeyondTheJob) {
  std::deque<ScriptedLink> links(100);
  ScriptedJob job;
  for (std::uint64_t stranger = 0; stranger < links.size(); ++stranger) {
    job.sink().accept({1000 + stranger, 0}, links[stranger]);
    ASSERT_EQ(job.engine.size(), 4 + stranger);
    EXPECT_FALSE(job.engine.inject(job.engine.size(), Tag{1}, {}));
    for (Rank rank = 1; rank < job.engine.size(); ++rank) {
      ASSERT_TRUE(job.engine.inject(rank, Tag{1}, {}));
    }
  }
  EXPECT_EQ(job.links[2].posted.size(), links.size());
  for (std::size_t stranger = 0; stranger < links.size(); ++stranger) {
    EXPECT_EQ(links[stranger].posted.size(), links.size() - stranger);
  }
}

/// Two queues of a process that has given out its card.
class Meeting : public testing::Test {
 protected:
  static constexpr Rank first = 3;

  Meeting() {
    table->note_card_given();
    for (int index = 0; index < 2; ++index) {
      queues.emplace_back(EngineConfig{.identity = {key_of_job, 0},
                                       .job_size = first,
                                       .settings = Settings::from({}),
                                       .directory = nullptr,
                                       .strangers = table,
                                       .index = index});
    }
  }

  Rank meet(std::uint64_t key) {
    Card card;
    card.facts.identity = {key, 5};
    card.facts.job_number = 2;
    return table->meet({card, true});
  }
  ScriptedLink& call(std::uint64_t key, int queue) {
    sink(queue).accept({key, 5}, links.emplace_back());
    return links.back();
  }
  void send(ScriptedLink& link, int queue) {
    sink(queue).deliver(link, protocol::header_of(protocol::Kind::eager, 0, Tag{1}), {});
  }
  Sink& sink(int queue) { return queues.at(queue).transport_context().sink; }
  void service() {
    for (int round = 0; round < 64; ++round) {
      for (Engine& queue : queues) queue.service();
    }
  }

  std::shared_ptr<StrangerTable> table = std::make_shared<StrangerTable>(first);
  std::deque<ScriptedLink> links;
  std::deque<Engine> queues;
};

TEST_F(Meeting, ANumberPassesOnOnlyWhenNoQueueAndNoHolderHasIt) {
  ScriptedLink& in_second = call(1000, 1);
  ScriptedLink& in_first = call(1000, 0);
  ASSERT_EQ(meet(1000), first);
  sink(0).lost(in_first, "it has gone");
  service();
  EXPECT_EQ(queues[0].explain({Errc::peer_failed, first}), "rank 5 of job 2: it has gone");
  table->release(first);
  service();
  EXPECT_EQ(meet(1001), first + 1);
  sink(1).lost(in_second, "it has gone");
  service();
  EXPECT_EQ(meet(1002), first);
  EXPECT_FALSE(queues[0].probe({any_source, any_tag()})) << "the failure was the earlier one's";
}

TEST_F(Meeting, AnUnreceivedMessageKeepsTheNumberOfItsSender) {
  ScriptedLink& link = call(1000, 0);
  send(link, 0);
  sink(0).lost(link, "it has gone");
  service();
  EXPECT_EQ(meet(1001), first + 1);
  ASSERT_EQ(meet(1000), first);
  EXPECT_TRUE(queues[0].receive({first, Tag{1}}, {}).status.ok());
}

TEST_F(Meeting, ADeathFindsItsOwnProcessWhetherItComesEarlyOrLate) {
  table->note_death({1000, 5});
  ASSERT_EQ(meet(1000), first);
  EXPECT_EQ(table->take_deaths(1), (std::vector<Identity>{{1000, 5}}));
  EXPECT_TRUE(table->take_deaths(1).empty());
  table->release(first);

  ASSERT_EQ(meet(1001), first);
  call(1001, 0);
  table->note_death({1000, 5});
  queues[0].on_death(Identity{1000, 5});
  EXPECT_TRUE(table->take_deaths(0).empty());
  EXPECT_TRUE(queues[0].inject(first, Tag{1}, {}));
}

}  // namespace
}  // namespace tagwire
