// An rc queue pair that is cut off, with no connection manager to decide when. Needs the guest.
#include <gtest/gtest.h>

#include <algorithm>

#include "transports/verbs/rc_queue_pair.hpp"

namespace tagwire::verbs::rc {
namespace {

class PairEnd final : public Sink {
 public:
  struct Pair final : QueuePair {
    using QueuePair::QueuePair;
    void disconnect() override {}
    void fail(std::string_view reason) override { ADD_FAILURE() << reason; }
  };

  explicit PairEnd(std::string_view devices) : settings(Settings::from({&devices, 1})) {}

  /// Every fifth is too long to go inline.
  static std::vector<std::byte> payload_of(std::uint64_t number) {
    return {number % 5 == 4 ? std::size_t{3000} : 8, static_cast<std::byte>(number)};
  }
  void send_up_to(std::uint64_t count) {
    while (sent < count && pair.inject({0, sent, 0}, payload_of(sent))) ++sent;
  }

  void poll() {
    for (ibv_wc done{}; ibv_poll_cq(resources.cq.get(), 1, &done) == 1;) {
      const bool good = done.status == IBV_WC_SUCCESS && done.qp_num == pair.terms().number;
      if ((done.wr_id & Receive::mark) == 0) {
        if (good && hears_of_sends) pair.on_completion(done.wr_id);
      } else if (good) {
        pair.on_receive(done);
      } else {
        resources.receives.recycle(done);
      }
    }
    pair.resume_copies();
  }

  void accept(const Identity& /*peer*/, Link& /*link*/) override {}
  bool deliver(Link& /*link*/, const Header& header, Bytes payload) override {
    EXPECT_EQ(header.first, delivered);
    EXPECT_TRUE(std::ranges::equal(payload, payload_of(delivered++)));
    return true;
  }
  void transferred(Transfer& /*transfer*/, bool copied) override { transfers += copied ? 1 : 0; }
  void landed(Link& /*link*/, std::uint32_t notice) override { notices.push_back(notice); }
  void declined(Link& /*link*/, std::string_view /*reason*/) override {}
  void lost(Link& /*link*/, std::string_view /*reason*/) override {}

  Settings settings;
  Counters counters;
  Resources resources{{{1, 0}, settings, counters, *this}};
  Pair pair{resources};
  bool hears_of_sends = true;  ///< Otherwise it is as if the acknowledgements were lost.
  std::uint64_t sent = 0;
  std::uint64_t delivered = 0;
  int transfers = 0;
  std::vector<std::uint32_t> notices;
};

/// The far end has had 13 messages and a put, and then missed 7 messages, a put, a read and a
/// write.
class RcCut : public testing::Test {
 protected:
  void SetUp() override {
    join();
    near.pair.start();
    far.pair.start();
    const auto opened = far.pair.register_memory(theirs, RegisteredBuffer::To::access);
    ASSERT_TRUE(opened);
    const auto at = [&](std::size_t part) {
      return RemoteBuffer{opened->remote.address + part * part_size, opened->remote.key};
    };
    near.send_up_to(5);
    run_until([&] { return near.pair.acknowledged(); });
    near.hears_of_sends = false;
    ASSERT_EQ(near.pair.put(own(0), at(0), 70), Link::Put::posted);
    near.send_up_to(13);
    run_until([&] { return far.delivered == 13; });
    std::fill_n(theirs.begin(), part_size, std::byte{3});  // A repeated put would undo this.

    far.pair.suspend();
    near.send_up_to(20);
    ASSERT_EQ(near.pair.put(own(1), at(1), 71), Link::Put::posted);
    read.local = own(2);
    read.remote = at(2);
    write.local = own(3);
    write.remote = at(3);
    ASSERT_TRUE(near.pair.get(read) && near.pair.write(write));
    ASSERT_EQ(near.sent, 20U);
  }

  MutableBytes own(std::size_t part) {
    return std::span{ours}.subspan(part * part_size, part_size);
  }

  void join() {
    near.pair.join(far.resources.device.address(), far.pair.terms());
    far.pair.join(near.resources.device.address(), near.pair.terms());
  }
  void renew(std::uint32_t generation) {
    for (PairEnd* end : {&near, &far}) {
      end->pair.suspend();
      end->poll();
      end->pair.renew(generation);
    }
    join();
  }
  template <class Ready>
  void run_until(const Ready& ready) {
    for (const Instant deadline = precise_now() + std::chrono::seconds{10}; !ready();) {
      ASSERT_LT(precise_now(), deadline);
      near.poll();
      far.poll();
    }
  }

  static constexpr std::size_t part_size = 1000;
  std::vector<std::byte> ours{4 * part_size, std::byte{1}};
  std::vector<std::byte> theirs{4 * part_size, std::byte{2}};
  Transfer read;
  Transfer write;
  PairEnd near{"TAGWIRE_DEVICES=rxe0"};
  PairEnd far{"TAGWIRE_DEVICES=rxe1"};
};

TEST_F(RcCut, ReplayLosesAndRepeatsNothingEvenIfItIsCutToo) {
  for (const std::uint32_t generation : {1U, 2U}) {
    renew(generation);
    near.hears_of_sends = generation == 2;
    near.pair.replay(far.pair.terms());
    far.pair.replay(near.pair.terms());
    run_until([&] { return far.notices.size() == 2; });
  }
  run_until([&] {
    near.send_up_to(200);
    far.send_up_to(100);
    return far.delivered == 200 && near.delivered == 100 && near.transfers == 2;
  });
  EXPECT_EQ(far.notices, (std::vector<std::uint32_t>{70, 71}));
  for (std::size_t part = 0; const int expected : {3, 1, 2, 1}) {
    EXPECT_EQ(theirs[part++ * part_size], static_cast<std::byte>(expected));
  }
  EXPECT_EQ(own(2).back(), std::byte{2});
}

TEST_F(RcCut, APeerThatLacksWhatWasAcknowledgedIsAnError) {
  renew(1);
  Terms forgetful = far.pair.terms();
  forgetful.received = 4;
  EXPECT_THROW(near.pair.replay(forgetful), Error);
}

// It may be freed without discard(), if its device has gone.
TEST_F(RcCut, NobodyFlushesAHaltedPair) {
  ASSERT_EQ(near.resources.unflushed, &near.pair);
  near.pair.halt();
  EXPECT_EQ(near.resources.unflushed, nullptr);
}

TEST_F(RcCut, RemainsHoldAllThatMayNotHaveArrived) {
  near.pair.halt(true);
  far.pair.halt(true);
  const Remains left = near.pair.take_remains().value_or(Remains{});
  EXPECT_EQ(far.pair.take_remains().value_or(Remains{}).received, 13U);
  EXPECT_EQ(left.transfers, (std::vector{&read, &write}));
  ASSERT_EQ(left.first_kept, 5U);
  far.delivered = left.first_kept;
  for (Bytes message : left.messages) {
    const Header header = take<Header>(message).value_or(Header{});
    far.deliver(far.pair, header, message);
  }
  EXPECT_EQ(far.delivered, 20U);
}

}  // namespace
}  // namespace tagwire::verbs::rc
