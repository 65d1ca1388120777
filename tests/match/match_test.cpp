// The match queues beside two plain lists.
#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>

#include "lib/match/queues.hpp"

namespace tagwire::match {
namespace {

/// Both queues and their twins, fed the same random operations.
class Twins {
 public:
  Twins(std::uint64_t seed, std::uint64_t tags, std::uint64_t masks)
      : random_(seed), tags_(tags), masks_(masks) {}

  void post() {
    const Selector selector = some_selector();
    const auto expected = std::find_if(messages_.begin(), messages_.end(),
                                       [&](auto& it) { return selector.accepts(it.envelope); });
    ASSERT_EQ(unexpected_.find(selector), expected == messages_.end() ? nullptr : &*expected);
    if (expected == messages_.end()) return posted_.push(receives_.emplace_back(selector));
    if (below(4) == 0) return;  // Only a probe.
    unexpected_.remove(*expected);
    messages_.erase(expected);
  }

  void arrive() {
    const Envelope envelope{Context{below(2)}, below(tags_), static_cast<Rank>(below(3))};
    const auto expected = std::find_if(receives_.begin(), receives_.end(),
                                       [&](auto& it) { return it.selector.accepts(envelope); });
    ASSERT_EQ(posted_.take(envelope), expected == receives_.end() ? nullptr : &*expected);
    if (expected == receives_.end()) return unexpected_.push(messages_.emplace_back(envelope));
    receives_.erase(expected);
  }

  void cancel() {
    if (receives_.empty()) return;
    const auto victim = std::next(receives_.begin(), static_cast<long>(below(receives_.size())));
    posted_.remove(*victim);
    receives_.erase(victim);
  }

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }

 private:
  Selector some_selector() {
    const std::uint64_t ignore = below(40) == 0 ? ~std::uint64_t{0} : below(masks_);
    return {static_cast<Rank>(below(4)) - 1, {Tag{below(tags_)}, Context{below(2)}, ignore}};
  }

  std::mt19937_64 random_;
  std::uint64_t tags_;
  std::uint64_t masks_;
  std::list<Posted> receives_;
  std::list<Unexpected> messages_;
  PostedQueue posted_;
  UnexpectedQueue unexpected_;
};

TEST(Match, AgreesWithTwoLists) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Twins twins{seed, 1U << (seed % 12), 1U << (seed % 5)};
    for (int phase = 0; phase < 20; ++phase) {
      const std::uint64_t posting_share = twins.below(11);
      for (std::uint64_t step = twins.below(400); step > 0; --step) {
        if (twins.below(20) == 0) twins.cancel();
        twins.below(10) < posting_share ? twins.post() : twins.arrive();
        if (HasFatalFailure()) return;
      }
    }
  }
}

// A quadratic search would need hours.
TEST(Match, AMillionEntriesMatchInReverse) {
  constexpr std::uint64_t count = 1'000'000;
  std::list<Posted> receives;
  std::list<Unexpected> messages;
  PostedQueue posted;
  UnexpectedQueue unexpected;
  for (std::uint64_t tag = 0; tag < count; ++tag) {
    posted.push(receives.emplace_back(Selector{any_source, Tag{tag << 20}}));
    unexpected.push(messages.emplace_back(Envelope{{}, tag << 20, 1}));
  }
  for (; !receives.empty(); receives.pop_back(), messages.pop_back()) {
    ASSERT_EQ(posted.take(messages.back().envelope), &receives.back());
    ASSERT_EQ(unexpected.find(receives.back().selector), &messages.back());
    unexpected.remove(messages.back());
  }
}

}  // namespace
}  // namespace tagwire::match
