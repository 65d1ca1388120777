// Active messages, and what a revoked context does to each kind of message.
#include <gtest/gtest.h>

#include <numeric>

#include "tests/protocol/scripted_peer.hpp"

namespace tagwire::protocol {
namespace {

constexpr Label doomed{Tag{1}, Context{6}};
constexpr Label spared{Tag{1}, Context{8}};

match::Selector from_rank(Rank source, Label label) { return {source, {label.tag, label.context}}; }

TEST(ActiveMessages, ArriveWholeWithoutCreditAndBeforeTheNewsOfAnEnd) {
  ScriptedJob job;
  ActiveMessages& active = job.engine.active_messages();
  active.listen([] {});
  std::vector<std::byte> body(100);
  std::iota(reinterpret_cast<char*>(body.data()), reinterpret_cast<char*>(&body.back()), 1);
  job.engine.begin_closing();
  job.links[1].full = true;
  job.engine.send_active(1, doomed.context, body);
  job.links[1].full = false;
  job.engine.progress();
  ASSERT_GT(job.links[1].posted.size(), 1U);
  for (const auto& [header, payload] : job.links[1].posted) {
    EXPECT_FALSE(job.engine.operations().callbacks_due());
    job.arrive(2, header, payload);
  }
  job.arrive(2, header_of(Kind::goodbye));
  EXPECT_TRUE(job.engine.operations().callbacks_due() && job.engine.is_gone(2));
  const Event message = active.take().value();
  EXPECT_TRUE(message.source == 2 && message.context == doomed.context && message.body == body);
  EXPECT_EQ(active.take().value().error, Errc::peer_closed);
  EXPECT_FALSE(active.take());
}

TEST(ActiveMessages, OneThatIsTooLongCutsOffItsSender) {
  ScriptedJob job;
  job.engine.active_messages().listen([] {});
  job.arrive(1, header_of(Kind::active, max_eager + 1));
  EXPECT_EQ(job.engine.active_messages().take().value().error, Errc::peer_failed);
  EXPECT_EQ(job.engine.failed_peers(), std::vector{1});
}

TEST(Revocation, DropsMessagesThatAreHereHalfHereOrLate) {
  ScriptedJob job;
  const std::vector<std::byte> part(1024, std::byte{7});
  job.arrive(1, header_of(Kind::eager, part.size(), spared), part);
  job.arrive(1, header_of(Kind::rts, 1 << 20, doomed), bytes_of(Rts{41}));
  job.arrive(1, header_of(Kind::eager, 2 * part.size(), doomed), part);
  job.engine.revoke(doomed.context);
  job.engine.retire(doomed.context);
  EXPECT_FALSE(job.engine.takes_slow_path());
  job.arrive(1, header_of(Kind::fragment), part);
  job.arrive(1, header_of(Kind::eager, 2 * part.size(), doomed), part);
  job.arrive(1, header_of(Kind::fragment), part);
  job.arrive(1, header_of(Kind::rts, 1 << 20, doomed), bytes_of(Rts{42}));
  job.arrive(1, header_of(Kind::eager, 0, spared));
  EXPECT_FALSE(job.engine.is_gone(1));
  EXPECT_EQ(job.engine.unexpected().size(), 2U);
  std::vector<Token> refused;
  for (const auto& [header, payload] : job.links[1].posted) {
    if (kind_of(header) == Kind::withdrawn && value_of(header) == 1)
      refused.push_back(header.first);
  }
  EXPECT_EQ(refused, (std::vector<Token>{41, 42}));
}

TEST(Revocation, ReachesAContextThatAnEarlierOneHasSpared) {
  ScriptedJob job;
  job.engine.revoke(doomed.context);
  job.arrive(1, header_of(Kind::eager, 0, spared));
  EXPECT_EQ(job.engine.unexpected().size(), 1U);
  job.engine.revoke(spared.context);
  job.arrive(1, header_of(Kind::eager, 0, spared));
  EXPECT_EQ(job.engine.unexpected().size(), 0U);
}

TEST(Revocation, FailsOnlyItsOwnOperationsAndAnAnnouncedSendOnceThatIsRefused) {
  ScriptedJob job;
  const Send& announced = job.engine.send(1, doomed, {}, true);
  job.links[1].full = true;
  const Send& queued = job.engine.send(1, doomed, {}, false);
  const Send& other = job.engine.send(1, spared, {}, false);
  const Receive& posted = job.engine.receive(from_rank(any_source, doomed), {});
  const Receive& waiting = job.engine.receive(from_rank(2, spared), {});
  job.engine.revoke(doomed.context);
  EXPECT_EQ(queued.status.error, Errc::revoked);
  EXPECT_EQ(posted.status.error, Errc::revoked);
  EXPECT_FALSE(announced.done || other.done || waiting.done);
  job.arrive(1, header_of(Kind::withdrawn, 1, announced.token));
  EXPECT_EQ(announced.status.error, Errc::revoked);

  EXPECT_FALSE(job.engine.inject(2, doomed, {}));
  EXPECT_TRUE(job.engine.inject(2, spared, {}));
  EXPECT_EQ(job.engine.send(2, doomed, {}, false).status.error, Errc::revoked);
  EXPECT_EQ(job.engine.receive(from_rank(2, doomed), {}).status.error, Errc::revoked);
  EXPECT_EQ(job.engine.probe(from_rank(2, doomed)).value().error, Errc::revoked);
}

TEST(Revocation, OnlyTheLatestRetiredContextsAreRemembered) {
  Interruptions interruptions;
  interruptions.revoke(doomed.context);
  for (std::uint64_t context = 10; context < 5000; ++context) {
    interruptions.revoke(Context{context});
    interruptions.retire(Context{context});
  }
  EXPECT_TRUE(interruptions.is_revoked(doomed.context) && interruptions.is_revoked(Context{4999}));
  EXPECT_FALSE(interruptions.is_revoked(Context{10}));
}

}  // namespace
}  // namespace tagwire::protocol
