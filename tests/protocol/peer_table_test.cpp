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

}  // namespace
}  // namespace tagwire
