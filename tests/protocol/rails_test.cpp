// Two real engines, joined by rails whose messages the test carries across or withholds.
#include <gtest/gtest.h>

#include "lib/protocol/sizes.hpp"
#include "tests/protocol/scripted_peer.hpp"

namespace tagwire::protocol {
namespace {

constexpr std::size_t mib = 1 << 20;

struct Side {
  Side(Rank rank, const Side& peer, const std::vector<double>& speeds)
      : links(speeds.size()),
        engine({{99, rank}, 2, Settings::from(), [&peer](Rank) { return peer.address; }}) {
    for (std::size_t i = 0; i < links.size(); ++i) add_device(engine, i, links[i], speeds[i]);
    address = engine.router().address().serialize();
  }
  Sink& sink() { return engine.transport_context().sink; }

  std::deque<ScriptedLink> links;
  Address address;
  Engine engine;
};

struct Pair {
  explicit Pair(const std::vector<double>& speeds)
      : sender(0, receiver, speeds), receiver(1, sender, speeds), carried(speeds.size()) {}

  void start(std::size_t length) {
    out.resize(length);
    for (std::size_t i = 0; i < length; ++i) out[i] = static_cast<std::byte>(i % 251);
    in.assign(length, {});
    receive = &receiver.engine.receive({0, Tag{1}}, std::span{in});
    send = &sender.engine.send(1, Tag{1}, std::span{out}, false);
  }

  /// Carries up to `most` messages each way.
  void carry(std::size_t rail, int most = 1000) {
    for (Side* from : {&sender, &receiver}) {
      Side& to = from == &sender ? receiver : sender;
      from->engine.progress();
      ScriptedLink& link = to.links[rail];
      auto& posted = from->links[rail].posted;
      for (int left = most; left > 0 && !posted.empty(); --left, posted.pop_front()) {
        if (link.owner == nullptr) to.sink().accept({99, from->engine.rank()}, link);
        if (!link.connected) continue;
        const auto& [header, payload] = posted.front();
        if (kind_of(header) == Kind::data) carried[rail] += payload.size();
        to.sink().deliver(link, header, payload);
      }
    }
  }

  [[nodiscard]] bool finish(std::size_t rails) {
    for (int round = 0; round < 1000 && !(send->done && receive->done); ++round) {
      for (std::size_t rail = 0; rail < rails; ++rail) carry(rail);
    }
    return send->done && send->status.ok() && receive->done && receive->status.ok() && in == out;
  }

  std::vector<std::byte> out;
  std::vector<std::byte> in;
  Side sender;
  Side receiver;
  std::vector<std::size_t> carried;
  const Send* send = nullptr;
  const Receive* receive = nullptr;
};

TEST(Rails, CarryBytesInProportionToTheirSpeed) {
  for (const std::size_t length : {least_spread, mib + 3, 24 * mib}) {
    Pair pair{{3e9, 2e9, 1e9}};
    pair.start(length);
    ASSERT_TRUE(pair.finish(3));
    for (const std::size_t rail : {0, 1, 2}) {
      EXPECT_NEAR(static_cast<double>(pair.carried[rail]) / length, (3.0 - rail) / 6, 0.04);
    }
    EXPECT_EQ(pair.receiver.engine.counters()[Count::rail_bytes], length - pair.carried[0]);
  }
}

TEST(Rails, AreNotEvenConnectedForSmallerMessages) {
  Pair pair{{1e9, 1e9}};
  pair.start(least_spread - 1);
  EXPECT_TRUE(pair.finish(1));
  EXPECT_EQ(pair.receiver.links[1].owner, nullptr);
}

TEST(Rails, ASendThatIsSpreadIsNotRegisteredForARead) {
  std::vector<std::byte> answer(least_spread);
  Pair pair{{1e9, 1e9}};
  const auto offers_for = [&](std::size_t length) {
    pair.start(length);
    EXPECT_TRUE(pair.finish(2));
    return std::exchange(pair.sender.links[0].offers_to_read, 0);
  };
  // Only a rank that has been offered a large message itself knows the rails' shares.
  pair.receiver.engine.send(0, Tag{2}, std::span{answer}, false);
  offers_for(0);
  EXPECT_EQ(offers_for(least_spread), 0);
  EXPECT_EQ(offers_for(least_spread - 1), 1);
}

TEST(Rails, OneThatFailsLosesNothingWhicheverSideNoticesAndWhenever) {
  for (const int progress : {0, 1, 2, 3}) {
    for (const int noticing : {1, 2, 3}) {
      SCOPED_TRACE(testing::Message() << progress << " " << noticing);
      Pair pair{{1e9, 1e9}};
      pair.start(4 * mib);
      pair.carry(0);
      for (int round = 0; round < progress; ++round) pair.carry(1, 600);
      if (progress == 0) pair.sender.sink().accept({99, 1}, pair.sender.links[1]);
      if ((noticing & 1) != 0) pair.sender.sink().lost(pair.sender.links[1], "is cut");
      if ((noticing & 2) != 0) pair.receiver.sink().lost(pair.receiver.links[1], "is cut");
      ASSERT_TRUE(pair.finish(1));
      EXPECT_FALSE(pair.sender.links[1].connected || pair.receiver.links[1].connected);
      EXPECT_EQ(pair.receiver.engine.counters()[Count::rail_failures], 1);
      pair.start(mib);
      EXPECT_TRUE(pair.finish(1));
    }
  }
}

TEST(Rails, GrantsThatComeLateByADeclinedOneAreIgnored) {
  Pair pair{{1e9, 1e9}};
  pair.start(mib);
  pair.carry(0);
  pair.receiver.sink().declined(pair.receiver.links[1], "has no room");
  ASSERT_TRUE(pair.finish(1));
  pair.carry(1);
  pair.start(mib);
  EXPECT_TRUE(pair.finish(1));
}

TEST(Rails, EndWithTheFirstLink) {
  Pair pair{{1e9, 1e9}};
  pair.start(4 * mib);
  pair.carry(0, 1);
  pair.carry(1, 1);
  for (Side* side : {&pair.sender, &pair.receiver}) {
    side->sink().lost(side->links[0], "is gone");
    EXPECT_FALSE(side->links[1].connected);
  }
  EXPECT_TRUE(pair.send->done && pair.send->status.error == Errc::peer_failed);
  EXPECT_TRUE(pair.receive->done && pair.receive->status.error == Errc::peer_failed);
}

TEST(SizeRanges, AreThoseThatTheProtocolsUse) {
  Pair pair{{1e9, 1e9}};
  Counters& sent = pair.sender.engine.counters();
  Counters& received = pair.receiver.engine.counters();
  pair.start(0);
  ASSERT_TRUE(pair.finish(1));
  const auto ranges = size_ranges(pair.sender.links[0].limits, 2, Settings::from());
  ASSERT_EQ(ranges.size(), 4);
  for (const SizeRange& range : ranges) {
    for (const std::size_t length : {range.first, std::min(range.last, mib)}) {
      const std::uint64_t eager = sent[Count::eager_sends];
      const std::uint64_t spread = received[Count::rail_bytes];
      const bool injected = pair.sender.engine.inject(1, Tag{2}, std::vector<std::byte>(length));
      pair.start(length);
      ASSERT_TRUE(pair.finish(2));
      EXPECT_EQ(injected                           ? "inject"
                : sent[Count::eager_sends] > eager ? "eager"
                                                   : "tid",
                range.protocol);
      EXPECT_EQ(received[Count::rail_bytes] > spread, range.rails > 1);
    }
  }
}

}  // namespace
}  // namespace tagwire::protocol
