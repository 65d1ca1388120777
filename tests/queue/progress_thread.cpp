// The progress thread, on a network: when there is one, and what it leaves to the program. Each
// case needs a fresh job of two ranks.
#include <filesystem>
#include <fstream>
#include <thread>

#include "child.hpp"
#include "harness.hpp"
#include "payload.hpp"

namespace tagwire::test {
namespace {

bool has_progress_thread() {
  std::string name;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    if (std::ifstream{task.path() / "comm"} >> name && name == "tagwire-async") return true;
  }
  return false;
}

TEST(ProgressThread, IsNotStartedForSmallMessagesOrRegionsThatDoWithout) {
  std::uint64_t word = 0;
  Region region{queue(), &word, sizeof word, Region::Progress::in_calls};
  for (int round = 0; round < 100; ++round) pass_around_ring(100);
  EXPECT_FALSE(has_progress_thread());
  region.set_progress(Region::Progress::asynchronous);
  EXPECT_TRUE(has_progress_thread());
  region = {};
  leave_job();
  EXPECT_FALSE(has_progress_thread());
}

TEST(ProgressThread, CostsAComputingProgramNextToNothing) {
  std::uint64_t word = 0;
  const Region region{queue(), &word, sizeof word};
  barrier();
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(1s);
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 10);
}

TEST(ProgressThread, RunsNoCallbackAndNoPacker) {
  struct OwnThreadOnly final : Packer {
    void pack(std::size_t /*offset*/, std::span<std::byte> /*out*/) override {}
    void unpack(std::size_t /*offset*/, std::span<const std::byte> /*in*/) override {
      EXPECT_EQ(std::this_thread::get_id(), thread);
    }
    std::thread::id thread = std::this_thread::get_id();
  } packer;
  Payload out{large, 1};
  Payload in{large, 2};
  for (const bool packs : {false, true}) {
    bool called = false;
    barrier();
    queue().on_completion(
        queue().irecv(previous(), Tag{1}, packs ? RecvBuffer::of_packer(packer, large) : in.room()),
        [&](const Status& status) { called = status.ok(); });
    const std::uint64_t takeovers = counter("async_takeovers");
    const Request send = queue().isend(next(), Tag{1}, out.data());
    std::this_thread::sleep_for(100ms);
    for (int naps = 0; !packs && !send.done() && naps < 20'000; ++naps)
      std::this_thread::sleep_for(1ms);
    EXPECT_EQ(counter("async_takeovers") > takeovers, !packs);
    EXPECT_FALSE(called);
    EXPECT_TRUE(queue().wait_until([&] { return called && send.done(); }));
  }
}

TEST(ProgressThread, DoesNotHoldUpAForkedChild) {
  Payload payload{64 * mib, 1};
  if (me() == 1) {
    EXPECT_OK(queue().recv(0, Tag{1}, payload.room()));
    return;
  }
  Request send = queue().isend(1, Tag{1}, payload.data());
  for (int forks = 0; forks < 100 && !send.done(); ++forks) {
    std::this_thread::sleep_for(1ms);
    Child{[&] { send = {}; }}.expect_success();
  }
  EXPECT_OK(queue().wait(send));
}

// The queue locks only while the thread is wanted, and that ends after about a tenth of a second.
TEST(ProgressThread, ComesBackAfterItHasStoodDown) {
  Payload out{large, 1};
  Payload in{large, 2};
  for (int round = 0; round < 2; ++round) {
    for (const auto end = std::chrono::steady_clock::now() + 400ms;
         std::chrono::steady_clock::now() < end;) {
      queue().progress();
    }
    if (me() == 1) {
      EXPECT_TRUE(queue().recv(0, Tag{1}, in.room()).ok() && in.holds(1));
      continue;
    }
    const Request send = queue().isend(1, Tag{1}, out.data());
    for (int naps = 0; !send.done() && naps < 20'000; ++naps) std::this_thread::sleep_for(1ms);
    EXPECT_TRUE(send.done());
  }
}

}  // namespace
}  // namespace tagwire::test
