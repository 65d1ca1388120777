// The protocols' handlers, given the expected message, a stale one and a wrong one.
#include <gtest/gtest.h>

#include "tests/protocol/scripted_peer.hpp"

namespace tagwire::protocol {
namespace {

const std::vector<std::byte> kilobyte(1024, std::byte{7});

Header take_posted(ScriptedLink& link) {
  if (link.posted.empty()) return {};
  const Header header = link.posted.front().header;
  link.posted.pop_front();
  return header;
}

/// Posts a receive and has `from` send an RTS that fills it.
Receive& rts(ScriptedJob& job, Rank from, std::vector<std::byte>& room) {
  Receive& receive = job.engine.receive({from, Tag{1}}, std::span{room});
  job.arrive(from, header_of(Kind::rts, room.size(), Tag{1}), bytes_of(Rts{42, {0, 0}}));
  return receive;
}

/// Fills the window that `from` was last granted; false if it has none.
bool fill(ScriptedJob& job, Rank from) {
  const Header cts = take_posted(job.links.at(from));
  if (kind_of(cts) != Kind::cts) return false;
  job.arrive(from, header_of(Kind::data, 0, cts.second, 0), kilobyte);
  return true;
}

TEST(Links, KeysAreUsedOnlyIfBothSidesChoseOneTransport) {
  ScriptedLink other;
  ScriptedJob job;
  job.sink().accept({ScriptedJob::key, 2}, other);
  std::vector<std::byte> buffer(8 << 10);
  const RemoteBuffer remote{4096, 7};
  for (const Rank rank : {1, 2}) {
    ScriptedLink& inward = rank == 1 ? job.links[1] : other;
    const Send& send = job.engine.send(rank, Tag{1}, std::span{buffer}, false);
    const TidWindow window{0, buffer.size(), remote};
    job.sink().deliver(inward, header_of(Kind::cts, 0, send.token, 0), bytes_of(window));
    job.engine.receive({rank, Tag{1}}, std::span{buffer});
    job.sink().deliver(inward, header_of(Kind::rts, buffer.size(), Tag{1}),
                       bytes_of(Rts{42, remote}));
  }
  EXPECT_EQ(job.links[1].copies_asked, 2);
  EXPECT_EQ(job.links[2].copies_asked, 0);
  job.sink().lost(job.links[2], "is gone");
  EXPECT_FALSE(other.connected);
}

TEST(Links, WhatWaitedForADeclinedLinkGoesInOrderByThePeersChoice) {
  ScriptedLink other;
  ScriptedJob job;
  job.links[1].full = true;
  job.engine.send(1, Tag{1}, {}, false);
  job.sink().accept({ScriptedJob::key, 1}, other);
  job.sink().declined(job.links[1], "has no room");
  EXPECT_FALSE(job.engine.inject(1, Tag{2}, {}));
  job.engine.send(1, Tag{2}, {}, false);
  EXPECT_EQ(take_posted(other).second, 1);
  EXPECT_EQ(take_posted(other).second, 2);
  EXPECT_FALSE(job.links[1].connected);
}

TEST(Sessions, DataForAnOldGenerationIsCountedAndDropped) {
  ScriptedJob job{{"TAGWIRE_TID_WINDOW=1K", "TAGWIRE_TID_SLOTS=1"}};
  std::vector<std::byte> room(8 << 10);
  const Receive& receive = rts(job, 1, room);
  for (int window = 0; window < 8; ++window) {  // Generations wrap on the way.
    const std::uint64_t session = job.links[1].posted.front().header.second;
    ASSERT_TRUE(fill(job, 1));
    job.arrive(1, header_of(Kind::data, 0, session, 0), std::vector<std::byte>(1024));
  }
  EXPECT_EQ(job.engine.counters()[Count::stale_generations], 8);
  EXPECT_TRUE(receive.done && receive.status.ok());
  EXPECT_EQ(room, std::vector<std::byte>(room.size(), std::byte{7}));
}

TEST(Sessions, AWindowsPartsMayComeInAnyOrder) {
  ScriptedJob job;
  std::vector<std::byte> room(3);
  const Receive& receive = rts(job, 1, room);
  const std::uint64_t session = take_posted(job.links[1]).second;
  for (const std::uint8_t offset : {2, 0, 1}) {
    EXPECT_FALSE(receive.done);
    job.arrive(1, header_of(Kind::data, 0, session, offset), bytes_of(offset));
  }
  EXPECT_TRUE(receive.done && receive.status.ok());
  EXPECT_EQ(room, (std::vector{std::byte{0}, std::byte{1}, std::byte{2}}));
  EXPECT_EQ(job.engine.counters()[Count::sequence_errors], 2);
}

TEST(Sessions, DataBeyondItsWindowCutsOffTheSender) {
  for (const std::uint64_t offset : {std::uint64_t{1}, std::uint64_t{1024}, UINT64_MAX}) {
    ScriptedJob job;
    std::vector<std::byte> room(1024);
    const Receive& receive = rts(job, 1, room);
    job.arrive(1, header_of(Kind::data, 0, take_posted(job.links[1]).second, offset), kilobyte);
    EXPECT_TRUE(receive.done && receive.status.error == Errc::peer_failed);
  }
}

TEST(Sessions, PeersTakeTurnsForOneSlotUnlessOneIsWaitedFor) {
  for (const bool waited_for : {false, true}) {
    ScriptedJob job{{"TAGWIRE_TID_WINDOW=1K", "TAGWIRE_TID_SLOTS=1"}};
    std::vector<std::byte> first(2 << 10), second(1 << 10), third(1 << 10);
    rts(job, 1, first);
    const Receive& earlier = rts(job, 2, second);
    Receive& later = rts(job, 2, third);
    if (waited_for) job.engine.hurry(later);
    EXPECT_FALSE(fill(job, 2));
    EXPECT_TRUE(fill(job, 1));
    EXPECT_FALSE(fill(job, 1));
    EXPECT_TRUE(fill(job, 2));
    EXPECT_EQ(later.done, waited_for);
    EXPECT_EQ(earlier.done, !waited_for);
  }
}

TEST(Sessions, ADeadPeersSlotGoesToTheNext) {
  ScriptedJob job{{"TAGWIRE_TID_SLOTS=1"}};
  std::vector<std::byte> first(1024), second(1024);
  const Receive& doomed = rts(job, 1, first);
  const Receive& survivor = rts(job, 2, second);
  job.sink().lost(job.links[1], "it died");
  EXPECT_EQ(job.engine.explain(doomed.status), "rank 1: it died");
  EXPECT_TRUE(fill(job, 2));
  EXPECT_TRUE(survivor.done && survivor.status.ok());
}

TEST(Sessions, AReceiveCompletesOnlyOnceItsSenderCanBeTold) {
  ScriptedJob job;
  std::vector<std::byte> room(1024);
  const Receive& receive = rts(job, 1, room);
  job.links[1].full = true;
  ASSERT_TRUE(fill(job, 1));
  EXPECT_FALSE(receive.done);
  job.links[1].full = false;
  job.engine.progress();
  EXPECT_TRUE(receive.done);
  EXPECT_EQ(kind_of(take_posted(job.links[1])), Kind::fin);
}

TEST(Credits, LateCreditDelaysASmallSendAndOnlyAFullBudgetMakesItARendezvous) {
  ScriptedJob job;
  while (job.engine.inject(1, Tag{1}, kilobyte)) job.links[1].posted.clear();
  job.engine.send(1, Tag{1}, std::span{kilobyte}, false);
  job.engine.progress();
  EXPECT_TRUE(job.links[1].posted.empty());
  job.arrive(1, header_of(Kind::full));
  job.engine.progress();
  EXPECT_EQ(kind_of(take_posted(job.links[1])), Kind::rts);
  job.arrive(1, header_of(Kind::credit, 1 << 20));
  EXPECT_TRUE(job.engine.inject(1, Tag{1}, kilobyte));
}

TEST(Credits, AFullBudgetNeverBlocksASmallSendToOneself) {
  ScriptedJob job{{"TAGWIRE_UNEXPECTED_BUDGET=0"}};
  for (int sent = 0; sent < 5000; ++sent) {
    const Send& send = job.engine.send(0, Tag{1}, std::span{kilobyte}, false);
    while (job.engine.progress()) continue;
    ASSERT_TRUE(send.done);
  }
}

void offer_strides(ScriptedJob& job, std::size_t length, const Strides& strides) {
  std::vector<std::byte> body;
  append(body, bytes_of(Rts{42, {4096, 1}}));
  append(body, bytes_of(strides));
  job.arrive(1, header_of(Kind::rts, length, Tag{1}), body);
}

TEST(MappedRows, ThatCannotBeMappedGoByASessionAndAreNeverReadAsOnePiece) {
  ScriptedJob job;
  std::vector<std::byte> room(1024);
  const Receive& receive = job.engine.receive({1, Tag{1}}, std::span{room});
  offer_strides(job, 1024, {8, 128, 64});
  ASSERT_TRUE(fill(job, 1));
  EXPECT_TRUE(receive.done && receive.status.ok());
  EXPECT_EQ(room, kilobyte);
  EXPECT_EQ(job.links[1].copies_asked, 0);
}

TEST(MappedRows, ThatDoNotFitTheirMessageCutOffTheSender) {
  constexpr std::uint64_t half = std::uint64_t{1} << 63;
  const std::vector<std::pair<std::size_t, Strides>> offers{
      {1024, {8, 127, 64}},       {1024, {8, 128, -64}},
      {1024, {8, 64, 8, 2, -1}},  {1024, {8, 128, INT64_MAX / 50}},
      {1024, {2, half + 512, 0}}, {1024, {2, 2, INT64_MAX, 256, INT64_MAX / 200}},
      {0, {0, 128, 64}},          {0, {8, 0, 0}},
  };
  for (const auto& [length, strides] : offers) {
    ScriptedJob job;
    std::vector<std::byte> room(1024);
    const Receive& receive = job.engine.receive({1, Tag{1}}, std::span{room});
    offer_strides(job, length, strides);
    EXPECT_EQ(job.engine.explain(receive.status),
              "rank 1: it broke the protocol with strides that do not fit their message");
  }
}

// These engines have no driver, like a rank whose peer alone has a GPU.
TEST(GpuPeers, AFaultInAnRtsFailsTheReceiveWithNoAnswer) {
  ScriptedJob job;
  std::vector<std::byte> room(1024);
  job.arrive(1, header_of(Kind::rts, 1024, Tag{1}), bytes_of(Rts{42, {nowhere.address, 719}}));
  const Receive& receive = job.engine.receive({any_source, any_tag()}, std::span{room});
  EXPECT_TRUE(receive.done && receive.status.tag == Tag{1} && job.links[1].posted.empty());
  EXPECT_EQ(job.engine.explain(receive.status), "rank 1 could not copy a GPU buffer: error 719");
}

TEST(GpuPeers, ASpoiledWindowEndsTheGrantsAndTheReceiveAwaitsTheOpenOnes) {
  ScriptedJob job{{"TAGWIRE_TID_WINDOW=1K", "TAGWIRE_TID_SLOTS=8"}};
  std::vector<std::byte> room(8 << 10);
  const Receive& receive = rts(job, 1, room);
  job.arrive(1, header_of(Kind::spoiled, 719, take_posted(job.links[1]).second, 1024));
  EXPECT_FALSE(receive.done);
  EXPECT_TRUE(fill(job, 1));
  EXPECT_TRUE(receive.done && receive.status.error == Errc::gpu);
  EXPECT_EQ(kind_of(take_posted(job.links[1])), Kind::fin);
}

TEST(GpuPeers, AReportWithNoFaultOrBeyondItsWindowCutsOffTheSender) {
  for (const auto& [fault, bytes] : {std::pair{0UL, 1024}, {1UL << 32, 1024}, {719UL, 1025}}) {
    ScriptedJob job;
    std::vector<std::byte> room(1024);
    const Receive& receive = rts(job, 1, room);
    job.arrive(1, header_of(Kind::spoiled, fault, take_posted(job.links[1]).second, bytes));
    EXPECT_TRUE(receive.done && receive.status.error == Errc::peer_failed);
  }
}

TEST(GpuPeers, AnExportIsCheckedAndNeverTakenForData) {
  for (const std::uint64_t offset : {std::uint64_t{0}, std::uint64_t{1}, UINT64_MAX}) {
    ScriptedJob job;
    std::vector<std::byte> room(64), body;
    const Receive& receive = job.engine.receive({1, Tag{1}}, std::span{room});
    append(body, bytes_of(Rts{42}));
    append(body, bytes_of(gpu::Export{1, 2, 4096, room.size(), offset, {}}));
    job.arrive(1, header_of(Kind::rts, room.size(), Tag{1}), body);
    EXPECT_EQ(kind_of(take_posted(job.links[1])) == Kind::cts, offset == 0);
    EXPECT_EQ(receive.done && receive.status.error == Errc::peer_failed, offset != 0);
  }
}

TEST(Violations, CutOffThatPeerAlone) {
  const Rts some_rts{1, {0, 0}};
  const TidWindow outside{8000, 1000};
  const std::vector<std::pair<Header, Bytes>> messages{
      {header_of(Kind{200}), {}},
      {header_of(Kind::eager, 8, Tag{5}), kilobyte},
      {header_of(Kind::eager, max_eager + 1, Tag{5}), kilobyte},
      {header_of(Kind::fragment), kilobyte},
      {header_of(Kind::rts, 100, Tag{5}), bytes_of(some_rts).first(8)},
      {header_of(Kind::rts, 100, Tag{5}), Bytes{kilobyte}.first(sizeof(Rts) + max_rts_data + 1)},
      {header_of(Kind::cts, 0, 0, 0), bytes_of(outside)},
      {header_of(Kind::fin, 0, 77), {}},
      {header_of(Kind::withdrawn, 0, 0), {}},
      {header_of(Kind::withdraw, 0, Tag{5}), {}},
      {header_of(Kind::credit, max_length), {}},
      {header_of(Kind::recall, 0), {}},
      {header_of(Kind::repay, 1), {}},
  };
  for (const auto& [header, payload] : messages) {
    SCOPED_TRACE(static_cast<int>(kind_of(header)));
    ScriptedJob job;
    const std::vector<std::byte> large(8192);
    const Send& send = job.engine.send(1, Tag{1}, std::span{large}, false);
    job.arrive(1, header, payload);
    EXPECT_TRUE(send.done && send.status.error == Errc::peer_failed);
    EXPECT_FALSE(job.links[1].connected);
    EXPECT_TRUE(job.engine.inject(2, Tag{1}, kilobyte));
  }
}

}  // namespace
}  // namespace tagwire::protocol
