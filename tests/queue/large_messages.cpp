// The methods by which two ranks on a node move large messages. Which is faster depends on the
// machine, so these cases only rely on the first guesses and on the trials.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>
#include <thread>

#include "harness.hpp"
#include "payload.hpp"
#include "tagwire/memory.hpp"

namespace tagwire::test {
namespace {

class JobOfLargeMessages : public JobTest {
 protected:
  static constexpr std::size_t size = 600'001;

  void SetUp() override {
    if (crowded()) GTEST_SKIP() << "ranks that share a core always read directly";
    if (!cross_memory_calls_work()) GTEST_SKIP() << "cross-memory calls are refused here";
    JobTest::SetUp();
  }
  void TearDown() override {
    if (!IsSkipped()) JobTest::TearDown();
  }

  static std::uint64_t staged() { return counter("shm_staged_reads") + counter("shm_takeovers"); }
};

TEST_F(JobOfLargeMessages, NewDataIsStagedAndUnchangedDataIsShared) {
  Payload payload{size, static_cast<std::uint64_t>(me())};
  for (int round = 0; round < 10; ++round) {
    EXPECT_OK(me() == 0 ? queue().send(1, Tag{1}, payload.data())
                        : queue().recv(0, Tag{1}, payload.room()));
  }
  EXPECT_TRUE(payload.holds(0));
  EXPECT_EQ(staged(), me());
  EXPECT_EQ(counter("shm_shared_reads"), 9 * me());
}

TEST_F(JobOfLargeMessages, AnExchangeDeliversThroughItsTrials) {
  constexpr int rounds = 60;
  std::vector<std::uint32_t> out(size / 4);
  std::vector<std::uint32_t> in(out.size());
  const auto word = [](std::size_t index, int round, Rank rank) {
    return static_cast<std::uint32_t>(index << 8 | round << 1 | rank);
  };
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = word(i, round, me());
    std::array requests{queue().isend(next(), Tag{1}, std::span{out}),
                        queue().irecv(next(), Tag{1}, std::span{in})};
    EXPECT_OK(queue().wait_all(requests));
    for (std::size_t i = 0; i < in.size(); ++i) {
      if (in[i] != word(i, round, next())) FAIL() << "word " << i << " of round " << round;
    }
  }
  EXPECT_EQ(counter("reads"), rounds);
  EXPECT_GT(staged(), 0);
}

// In later rounds the sender helps for a moment first.
TEST_F(JobOfLargeMessages, AStagedReceiveFinishesWhileItsSenderComputes) {
  sigset_t finished;
  sigemptyset(&finished);
  sigaddset(&finished, SIGUSR1);
  sigprocmask(SIG_BLOCK, &finished, nullptr);
  for (std::uint64_t round = 0; round < 40; ++round) {
    if (me() == 0) {
      Payload out{size, round};
      await(1);
      Request send = queue().isend(1, static_cast<Tag>(getpid()), out.data());
      for (std::uint64_t polls = 0; polls < round * round; ++polls) queue().progress();
      const timespec patience{20, 0};
      EXPECT_EQ(sigtimedwait(&finished, nullptr, &patience), SIGUSR1);
      EXPECT_OK(queue().wait(send));
    } else {
      Payload in{size};
      notify(0);
      const Status status = queue().recv(0, any_tag(), in.room());
      ASSERT_TRUE(status.ok() && in.holds(round));
      EXPECT_GT(counter("shm_takeovers"), 0);
      kill(static_cast<pid_t>(status.tag), SIGUSR1);
    }
  }
}

/// Words in the shared heap that start within a cache line, and differ from round to round.
class MappedWords {
 public:
  MappedWords(std::size_t bytes, std::size_t skipped)
      : block_(allocate(bytes + 4 * skipped), deallocate),
        words_(static_cast<std::uint32_t*>(block_.get()) + skipped, bytes / 4) {}

  [[nodiscard]] std::span<std::uint32_t> span() const { return words_; }
  void fill(std::uint32_t round) const {
    std::ranges::generate(words_, [word = round << 20]() mutable { return word++; });
  }
  [[nodiscard]] bool holds(std::uint32_t round) const {
    std::uint32_t next = round << 20;
    return std::ranges::all_of(words_, [&](std::uint32_t word) { return word == next++; });
  }

 private:
  std::unique_ptr<void, void (*)(void*)> block_;
  std::span<std::uint32_t> words_;
};

TEST_F(JobOfLargeMessages, AMappedExchangeDeliversThroughItsTrials) {
  constexpr int rounds = 60;
  const MappedWords out{size, 1};
  const MappedWords in{size, 6};
  for (int round = 0; round < rounds; ++round) {
    out.fill(2 * round + me());
    std::array requests{queue().isend(next(), Tag{1}, out.span()),
                        queue().irecv(next(), Tag{1}, in.span())};
    EXPECT_OK(queue().wait_all(requests));
    ASSERT_TRUE(in.holds(2 * round + next())) << "round " << round;
  }
  EXPECT_EQ(counter("reads"), rounds);
}

// Rank 1's own send stays open throughout, so it takes each message for half of an exchange.
TEST_F(JobOfLargeMessages, APushedReceiveFinishesWhileItsSenderComputes) {
  sigset_t finished;
  sigemptyset(&finished);
  sigaddset(&finished, SIGUSR1);
  sigprocmask(SIG_BLOCK, &finished, nullptr);
  const MappedWords words{size, 3};
  Payload crossing{size, 1};
  if (me() == 0) {
    for (int round = 0; round < 40; ++round) {
      words.fill(round);
      await(1);
      Request send = queue().isend(1, static_cast<Tag>(getpid()), words.span());
      for (int polls = 0; polls < round % 8 * 300; ++polls) queue().progress();
      const timespec patience{20, 0};
      EXPECT_EQ(sigtimedwait(&finished, nullptr, &patience), SIGUSR1);
      EXPECT_OK(queue().wait(send));
    }
    EXPECT_OK(queue().recv(1, Tag{1}, crossing.room()));
    return;
  }
  Request send = queue().isend(0, Tag{1}, crossing.data());
  for (int round = 0; round < 40; ++round) {
    notify(0);
    const Status status = queue().recv(0, any_tag(), words.span());
    ASSERT_TRUE(status.ok() && words.holds(round));
    kill(static_cast<pid_t>(status.tag), SIGUSR1);
  }
  EXPECT_GT(counter("shm_shared_reads"), 0);
  EXPECT_OK(queue().wait(send));
}

TEST_F(JobOfLargeMessages, AReceiverThatPollsSeldomNeedsFewPolls) {
  Payload payload{4 * mib, static_cast<std::uint64_t>(me())};
  if (me() == 0) {
    EXPECT_OK(queue().send(1, Tag{1}, payload.data()));
    return;
  }
  EXPECT_OK(queue().probe(0, Tag{1}));
  Request receive = queue().irecv(0, Tag{1}, payload.room());
  for (int polls = 0; polls < 2; ++polls) {
    queue().progress();
    std::this_thread::sleep_for(5ms);
  }
  // All but the part that the sender may be in the middle of.
  EXPECT_EQ(static_cast<const std::byte*>(payload.data().base)[4 * mib - 1],
            static_cast<const std::byte*>(Payload{4 * mib, 0}.data().base)[4 * mib - 1]);
  EXPECT_OK(queue().wait(receive));
  EXPECT_TRUE(payload.holds(0));
  EXPECT_EQ(counter("shm_takeovers"), 1);
}

}  // namespace
}  // namespace tagwire::test
