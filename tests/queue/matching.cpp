// Conformance: which receive gets which message, with probes and cancels.
#include <array>
#include <deque>

#include "harness.hpp"
#include "payload.hpp"

namespace tagwire::test {
namespace {

using Matching = JobTest;
using Probing = JobTest;
using Cancelling = JobTest;

/// Small messages to the next rank, each holding its position in the list. On return those of the
/// previous rank have arrived.
class Numbered {
 public:
  explicit Numbered(const std::vector<Label>& labels) : numbers_(labels.size()) {
    for (std::size_t i = 0; i < labels.size(); ++i) {
      numbers_[i] = i;
      sends_.push_back(queue().isend(next(), labels[i], std::span{&numbers_[i], 1}));
    }
    barrier();
  }
  ~Numbered() { EXPECT_OK(queue().wait_all(sends_)); }

 private:
  std::vector<std::size_t> numbers_;
  std::vector<Request> sends_;
};

std::size_t number_from(Rank from, const Pattern& pattern) {
  std::size_t number = -1;
  EXPECT_OK(queue().recv(from, pattern, std::span{&number, 1}));
  return number;
}

TEST_F(Matching, AllBitsOfTagsAndContextsCount) {
  std::vector<Label> labels{Tag{0}, Tag{~0ULL}};
  for (int bit = 0; bit < 64; ++bit) {
    labels.emplace_back(Tag{1ULL << bit});
    labels.emplace_back(Tag{0}, Context{1ULL << bit});
  }
  const Numbered messages{labels};
  for (std::size_t i = labels.size(); i-- > 0;) {
    EXPECT_EQ(number_from(previous(), {labels[i].tag, labels[i].context}), i);
  }
}

TEST_F(Matching, WildcardsStayInTheirContext) {
  const Numbered messages{{{Tag{1}, Context{7}}, {Tag{1}, Context{8}}}};
  EXPECT_FALSE(queue().iprobe(any_source, any_tag(Context{9})));
  EXPECT_EQ(number_from(any_source, any_tag(Context{8})), 1);
  EXPECT_EQ(number_from(any_source, any_tag(Context{7})), 0);
}

TEST_F(Matching, IgnoredBitsAreIgnoredOnBothSides) {
  constexpr std::uint64_t top = 1ULL << 63;
  const Numbered messages{{Tag{0x1a}, Tag{0x2b}, Tag{top | 0x2c}, Tag{0x2d}}};
  EXPECT_EQ(number_from(previous(), {Tag{0x2f}, {}, 0x0f}), 1);
  EXPECT_EQ(number_from(previous(), {Tag{0x20}, {}, 0x0f}), 3);
  EXPECT_EQ(queue().probe(previous(), {Tag{0x2c}, {}, top}).tag, Tag{top | 0x2c});
  EXPECT_EQ(number_from(previous(), {Tag{top}, {}, ~top}), 2);
  EXPECT_EQ(number_from(previous(), any_tag()), 0);
}

TEST_F(Matching, TheEarliestPostedReceiveWinsHoweverExactTheOthers) {
  const std::array<Pattern, 3> patterns{any_tag(), Tag{5}, {Tag{4}, {}, 1}};
  std::vector<std::size_t> numbers(scaled(600));
  std::vector<Request> receives;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const Rank from = i % 2 == 0 ? any_source : previous();
    receives.push_back(queue().irecv(from, patterns[i % 3], std::span{&numbers[i], 1}));
  }
  barrier();
  const Numbered messages{std::vector<Label>(numbers.size(), Tag{5})};
  EXPECT_OK(queue().wait_all(receives));
  for (std::size_t i = 0; i < numbers.size(); ++i) EXPECT_EQ(numbers[i], i);
}

TEST_F(Matching, ADeepQueueCanBeReceivedInReverse) {
  std::vector<Label> labels;
  labels.reserve(scaled(3000));
  for (std::size_t i = 0; i < scaled(3000); ++i) labels.emplace_back(Tag{i});
  const Numbered messages{labels};
  for (std::size_t i = labels.size(); i-- > 0;) {
    EXPECT_EQ(number_from(i % 2 == 0 ? any_source : previous(), Tag{i}), i);
  }
}

TEST_F(Matching, MessagesOfEachSenderKeepTheirOrderAcrossProtocols) {
  constexpr std::array<std::size_t, 7> sizes{150'001, 0, 20'000, 8, 3000, 1, 300};
  const std::size_t count = scaled(70);
  std::deque<Payload> outs;
  std::vector<Request> sends;
  for (std::size_t i = 0; i < count; ++i) {
    Payload& out = outs.emplace_back(sizes[i % sizes.size()], i + me());
    for (Rank to = 0; to < ranks(); ++to) sends.push_back(queue().isend(to, Tag{i}, out.data()));
  }
  std::vector<std::size_t> received(ranks());
  for (std::size_t n = 0; n < count * ranks(); ++n) {
    Payload in{sizes[0]};
    const Status status = queue().recv(any_source, any_tag(), in.room());
    EXPECT_OK(status);
    const std::size_t i = received.at(status.source)++;
    EXPECT_EQ(status.tag, Tag{i});
    EXPECT_TRUE(in.holds(i + status.source, sizes[i % sizes.size()]));
  }
  EXPECT_OK(queue().wait_all(sends));
}

TEST_F(Probing, FindsNothingWhereThereIsNothing) {
  EXPECT_FALSE(queue().iprobe(any_source, any_tag()));
  EXPECT_FALSE(queue().improbe(any_source, any_tag()));
  EXPECT_EQ(queue().probe(previous(), any_tag(), 2ms).error, Errc::timed_out);
  const Message none = queue().mprobe(previous(), any_tag(), 2ms);
  EXPECT_FALSE(none);
  EXPECT_EQ(none.status().error, Errc::timed_out);
}

TEST_F(Probing, DescribesAMessageAndLeavesIt) {
  for (const std::size_t size : {0UL, 100UL, 30'000UL, large}) {
    Payload out{size, 1};
    Request send = queue().isend(next(), Tag{size}, out.data());
    std::optional<Status> polled;
    while (!polled) polled = queue().iprobe(any_source, any_tag());
    for (const Status& status : {*polled, queue().probe(previous(), any_tag())}) {
      EXPECT_OK(status);
      EXPECT_EQ(status.source, previous());
      EXPECT_EQ(status.tag, Tag{size});
      EXPECT_EQ(status.length, size);
    }
    Payload in{size};
    EXPECT_OK(queue().recv(previous(), Tag{size}, in.room()));
    EXPECT_TRUE(in.holds(1));
    EXPECT_OK(queue().wait(send));
  }
}

TEST_F(Probing, AMatchedProbeHidesItsMessageFromOtherReceives) {
  for (const std::size_t size : {2UL, 30'000UL, large}) {
    std::array<Payload, 3> outs{Payload{size, 0}, Payload{size, 1}, Payload{size, 2}};
    std::vector<Request> requests;
    requests.reserve(outs.size() + 1);
    for (Payload& out : outs) requests.push_back(queue().isend(next(), Tag{1}, out.data()));

    Message first = queue().mprobe(any_source, Tag{1});
    EXPECT_EQ(first.status().source, previous());
    EXPECT_EQ(first.status().length, size);
    std::optional<Message> second;
    while (!second) second = queue().improbe(previous(), any_tag());

    std::array<Payload, 3> ins{Payload{size - 1}, Payload{size}, Payload{size}};
    EXPECT_OK(queue().recv(previous(), Tag{1}, ins[2].room()));
    requests.push_back(queue().imrecv(std::move(*second), ins[1].room()));
    EXPECT_EQ(queue().mrecv(std::move(first), ins[0].room()).error, Errc::truncated);
    EXPECT_OK(queue().wait_all(requests));
    for (std::size_t i = 0; i < ins.size(); ++i) EXPECT_TRUE(ins[i].holds(i));
  }
}

TEST_F(Cancelling, AReceiveLeavesTheMessageToTheNextOne) {
  Payload in{8};
  Request receive = queue().irecv(any_source, Tag{1}, in.room());
  queue().cancel(receive);
  queue().cancel(receive);
  barrier();
  const Numbered message{{Tag{1}}};
  EXPECT_EQ(queue().wait(receive).error, Errc::cancelled);
  EXPECT_EQ(number_from(previous(), Tag{1}), 0);
  EXPECT_TRUE(in.untouched());
}

TEST_F(Cancelling, AnUnmatchedLargeSendWithdrawsItsMessage) {
  for (const Rank to : {next(), me()}) {
    for (const bool has_arrived : {false, true}) {
      Payload out{large, 1};
      Request send = queue().isend(to, Tag{1}, out.data());
      if (has_arrived) barrier();
      queue().cancel(send);
      EXPECT_EQ(queue().wait(send).error, Errc::cancelled);
      barrier();
      EXPECT_FALSE(queue().iprobe(any_source, any_tag()));
      barrier();
    }
  }
}

TEST_F(Cancelling, AfterTheMatchChangesNothing) {
  Payload out{large, 1};
  Payload in{large};
  std::array<Request, 2> requests{queue().isend(next(), Tag{1}, out.data())};
  EXPECT_OK(queue().probe(previous(), Tag{1}));
  requests[1] = queue().irecv(previous(), Tag{1}, in.room());
  queue().cancel(requests[1]);
  barrier();
  queue().cancel(requests[0]);
  EXPECT_OK(queue().wait_all(requests));
  EXPECT_TRUE(in.holds(1));
}

TEST_F(Cancelling, ASendThatAMatchedProbeHoldsIsTooLate) {
  Payload out{large, 1};
  Payload in{large};
  Request send = queue().isend(next(), Tag{1}, out.data());
  Message message = queue().mprobe(previous(), Tag{1});
  barrier();
  queue().cancel(send);
  barrier();
  EXPECT_OK(queue().mrecv(std::move(message), in.room()));
  EXPECT_OK(queue().wait(send));
  EXPECT_TRUE(in.holds(1));
}

TEST_F(Cancelling, InARaceBothSidesAgreeOnTheOutcome) {
  Payload out{large, 1};
  for (std::size_t round = 0; round < scaled(30); ++round) {
    Payload in{large};
    Request send = queue().isend(next(), Tag{round}, out.data());
    for (std::size_t i = 0; i < round % 5 * 20; ++i) queue().progress();
    queue().cancel(send);
    Request receive = queue().irecv(previous(), Tag{round}, in.room());
    Errc outcome = queue().wait(send).error;
    EXPECT_OK(queue().send(next(), {Tag{2}, control}, std::span{&outcome, 1}));
    EXPECT_OK(queue().recv(previous(), {Tag{2}, control}, std::span{&outcome, 1}));
    queue().cancel(receive);
    EXPECT_EQ(queue().wait(receive).error, outcome);
    EXPECT_TRUE(outcome == Errc::cancelled ? in.untouched() : in.holds(1));
  }
}

}  // namespace
}  // namespace tagwire::test
