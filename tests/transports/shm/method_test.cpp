// The choice of a method for large messages, on a clock that the tests move.
#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "transports/shm/method_table.hpp"

namespace tagwire::shm {
namespace {

/// A program whose messages are staged at first, with direct reads as the rival.
struct Program {
  /// Returns how many of `count` messages were read directly.
  int run(int count) {
    int read_directly = 0;
    for (int index = 0; index < count; ++index) {
      const Method method = chooser.next();
      const bool is_direct = method == Method::direct;
      const double warming = std::exchange(last, method) == method ? 1 : 3;
      const double microseconds = warming * (is_direct ? direct : staged) + own_time(messages++);
      now += Duration{static_cast<std::int64_t>(1000 * microseconds)};
      changes += chooser.observe({method, now, 100'000, !is_direct && sender_computes}) ? 1 : 0;
      read_directly += is_direct ? 1 : 0;
    }
    return read_directly;
  }

  double staged;
  double direct;
  std::function<double(int)> own_time = [](int) { return 0.0; };
  bool sender_computes = false;
  MethodChooser chooser{Method::staged, Method::direct};
  Method last = Method::staged;
  Instant now{};
  int messages = 0;
  int changes = 0;
};

TEST(MethodChooser, SettlesOnABetterRivalWithinFortyMessagesAndStays) {
  for (const double direct : {2.0, 9.0}) {
    Program program{10, direct};
    program.run(40);
    EXPECT_EQ(program.changes, 1);
    EXPECT_GT(program.run(100'000), 99'700);
    EXPECT_EQ(program.changes, 1);
  }
}

TEST(MethodChooser, SpendsLittleOnAHopelessRival) {
  Program program{10, 30};
  EXPECT_EQ(program.run(250), 4);
  EXPECT_LT(program.run(100'000), 120);
  EXPECT_EQ(program.changes, 0);
}

TEST(MethodChooser, IgnoresASmallDifferenceUnderJitter) {
  std::mt19937 random{1};
  Program program{10, 9.9, [&](int) { return random() % 100 == 0 ? 500 : random() % 100 / 200.0; }};
  program.run(200'000);
  EXPECT_EQ(program.changes, 0);
}

TEST(MethodChooser, SeldomChangesWhereTheProgramsOwnTimeDrownsTheDifference) {
  std::mt19937 random{1};
  Program program{10, 20, [&](int) { return 5000.0 + random() % 1000; }};
  program.run(200'000);
  EXPECT_LE(program.changes, 2);
}

TEST(MethodChooser, IsNotMisledBySeveralMessagesInAStep) {
  for (const int step : {2, 3, 4, 5, 7, 64}) {
    for (const double direct : {6.0, 12.0}) {
      Program program{10, direct, [&](int index) { return index % step == 0 ? 40.0 : 0.0; }};
      program.run(20'000);
      EXPECT_EQ(program.changes, direct < 10 ? 1 : 0) << step << " messages, " << direct;
    }
  }
}

TEST(MethodChooser, IsNotMisledByCoresThatBecomeFasterDuringATrial) {
  for (int moment = 0; moment < 48; ++moment) {
    Program program{10, 12};
    program.run(moment);
    program.staged /= 3;
    program.direct /= 3;
    program.run(1000);
    EXPECT_EQ(program.changes, 0) << moment;
  }
}

TEST(MethodChooser, LooksAgainSoonAfterItsCostHasShifted) {
  Program program{10, 15};
  program.run(7000);
  program.staged = 40;
  program.run(200);
  EXPECT_EQ(program.changes, 1);
}

TEST(MethodChooser, StopsStagingForASenderThatComputes) {
  Program program{10, 15};
  program.sender_computes = true;
  EXPECT_EQ(program.run(12), 0);
  EXPECT_GT(program.run(10'000), 9980);
  EXPECT_EQ(program.changes, 1);
  program.sender_computes = false;
  program.run(5000);
  EXPECT_EQ(program.changes, 2);
}

TEST(MethodChooser, FollowsALeaderUnlessThatLeadsToTakeovers) {
  Program program{30, 10};
  program.chooser.follow(Method::direct);
  EXPECT_EQ(program.run(10), 10);
  program.chooser.follow(Method::staged);
  EXPECT_EQ(program.run(1000), 0);
  program.sender_computes = true;
  EXPECT_EQ(program.run(100), 88);
}

TEST(MethodTable, StartsEachKindWithItsLikelyBestAndKeepsKindsApart) {
  MethodTable table;
  const auto next = [&](std::size_t length, bool crossing, bool unchanged) {
    return table[{MessageKind::size_class_of(length), crossing, unchanged, false}].chooser.next();
  };
  EXPECT_EQ(next(100'000, true, false), Method::staged);
  EXPECT_EQ(next(100'000, false, false), Method::staged);
  EXPECT_EQ(next(100'000, true, true), Method::direct);
  EXPECT_EQ(next(100'000, false, true), Method::shared);
  EXPECT_EQ(next(1 << 30, false, false), Method::shared);
  table[{MessageKind::size_class_of(70'000), true, false, false}].chooser.follow(Method::direct);
  EXPECT_EQ(next(128 << 10, true, false), Method::direct);
  EXPECT_EQ(next(200'000, true, false), Method::staged);
}

}  // namespace
}  // namespace tagwire::shm
