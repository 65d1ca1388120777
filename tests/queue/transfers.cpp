// Conformance: every way of sending and receiving delivers the right bytes at every size.
#include <array>
#include <deque>
#include <tuple>

#include "harness.hpp"
#include "payload.hpp"

namespace tagwire::test {
namespace {

using Transfer = JobTest;

constexpr std::array layouts{Layout::contiguous, Layout::pieces, Layout::packed};
constexpr std::array<std::size_t, 6> one_size_per_protocol{0, 9, 700, 5001, 70'001, large};

void expect_received(const Status& status, Rank source, Tag tag, std::size_t length) {
  EXPECT_OK(status);
  EXPECT_EQ(status.source, source);
  EXPECT_EQ(status.tag, tag);
  EXPECT_EQ(status.length, length);
  EXPECT_EQ(status.sent_length, length);
}

enum class First { receive, message };

/// One message from each rank to the one `distance` further round the ring.
struct Shift {
  Rank distance = 1;
  First first = First::receive;
  Layout send_layout = Layout::contiguous;
  Layout recv_layout = Layout::contiguous;
  bool synchronous = false;

  void check(std::size_t size, std::size_t capacity) const {
    SCOPED_TRACE(testing::Message()
                 << size << " bytes into " << capacity << ", layouts " << int(send_layout) << " to "
                 << int(recv_layout) << (first == First::receive ? ", posted" : ", unexpected"));
    const Rank to = (me() + distance) % ranks();
    const Rank from = (me() + ranks() - distance) % ranks();
    const Tag tag{size};
    Payload out{size, size + me(), send_layout};
    Payload in{capacity, recv_layout};
    Request receive;
    if (first == First::receive) {
      receive = queue().irecv(from, tag, in.room());
      notify(from);
      await(to);
    }
    Request send =
        synchronous ? queue().issend(to, tag, out.data()) : queue().isend(to, tag, out.data());
    if (first == First::message) {
      EXPECT_EQ(queue().probe(from, tag).length, size);
      receive = queue().irecv(from, tag, in.room());
    }
    EXPECT_OK(queue().wait(send));
    out.wipe();
    const Status status = queue().wait(receive);
    EXPECT_EQ(status.error, size > capacity ? Errc::truncated : Errc::ok);
    EXPECT_EQ(std::tuple(status.source, status.tag, status.length, status.sent_length),
              std::tuple(from, tag, std::min(size, capacity), size));
    EXPECT_TRUE(in.holds(size + from, status.length));
  }

  void check_sizes_up_to(std::size_t limit) const {
    for (const std::size_t size : sizes_up_to(limit)) check(size, size);
  }
};

template <class Check>
void for_each_shift(const Check& check) {
  for (const Rank distance : {1, 0}) {
    for (const First first : {First::receive, First::message}) {
      for (const Layout send_layout : layouts) {
        for (const Layout recv_layout : layouts) {
          check(Shift{distance, first, send_layout, recv_layout});
        }
      }
    }
  }
}

TEST_F(Transfer, PostedReceivesOfEverySize) { Shift{}.check_sizes_up_to(scaled(4 * mib)); }

TEST_F(Transfer, UnexpectedMessagesOfEverySize) {
  Shift{.first = First::message}.check_sizes_up_to(scaled(4 * mib));
}

TEST_F(Transfer, SynchronousSendsOfEverySize) {
  for (const First first : {First::receive, First::message}) {
    Shift{.first = first, .synchronous = true}.check_sizes_up_to(scaled(mib));
  }
}

TEST_F(Transfer, ToOneself) {
  for (const First first : {First::receive, First::message}) {
    for (const bool synchronous : {false, true}) {
      Shift{.distance = 0, .first = first, .synchronous = synchronous}.check_sizes_up_to(mib);
    }
  }
}

TEST_F(Transfer, EverySmallSize) {
  for (std::size_t size = 0; size < scaled(1200); ++size) pass_around_ring(size);
}

TEST_F(Transfer, BetweenAllLayouts) {
  for_each_shift([](const Shift& shift) {
    for (const std::size_t size : one_size_per_protocol) {
      shift.check(size == large ? scaled(size) : size, size + 100);
    }
  });
}

TEST_F(Transfer, SeveralWindowsInEachLayout) {
  const std::size_t size = scaled(5 * mib) + 1;
  for (const Layout layout : layouts) {
    Shift{.send_layout = layout}.check(size, size);
    Shift{.recv_layout = layout}.check(size, size);
  }
}

TEST_F(Transfer, TruncationWritesNothingPastTheBufferAndSparesTheNextMessage) {
  for_each_shift([](const Shift& shift) {
    for (const std::size_t size : {9UL, 5001UL, 40'001UL, scaled(large)}) {
      for (const std::size_t capacity : {0UL, size / 3, size - 1}) shift.check(size, capacity);
      shift.check(33, 33);
    }
  });
}

TEST_F(Transfer, BlockingCalls) {
  for (const auto send : {&Queue::send, &Queue::ssend}) {
    for (const std::size_t size : one_size_per_protocol) {
      Payload out{size, size + me()};
      Payload in{size};
      const auto pass_on = [&] {
        EXPECT_OK((queue().*send)(next(), Tag{3}, out.data()));
        out.wipe();
      };
      if (me() == 0) pass_on();
      expect_received(queue().recv(previous(), Tag{3}, in.room()), previous(), Tag{3}, size);
      if (me() != 0) pass_on();
      EXPECT_TRUE(in.holds(size + previous()));
    }
  }
}

TEST_F(Transfer, SmallBlockingSendsNeedNoReceive) {
  std::array<double, 3> samples{1.5, 2.5, static_cast<double>(me())};
  for (Rank to = 0; to < ranks(); ++to) EXPECT_OK(queue().send(to, Tag{1}, std::span{samples}));
  for (Rank from = 0; from < ranks(); ++from) {
    expect_received(queue().recv(from, Tag{1}, std::span{samples}), from, Tag{1}, sizeof samples);
    EXPECT_EQ(samples[2], from);
  }
}

TEST_F(Transfer, SynchronousSendWaitsForAMatchNotForAProbe) {
  for (const std::size_t size : {0UL, 8UL, large}) {
    Payload out{size, 1};
    Payload in{size};
    Request send = queue().issend(next(), Tag{1}, out.data());
    EXPECT_OK(queue().probe(previous(), Tag{1}));
    barrier();
    EXPECT_EQ(queue().wait(send, 5ms).error, Errc::timed_out);
    barrier();
    EXPECT_OK(queue().recv(previous(), Tag{1}, in.room()));
    EXPECT_OK(queue().wait(send));
  }
}

TEST_F(Transfer, TrySendEitherSendsOrChangesNothing) {
  std::vector<std::uint64_t> accepted;
  for (std::uint64_t i = 0; i < scaled(20'000); ++i) {
    if (queue().try_send(next(), Tag{1}, std::as_bytes(std::span{&i, 1}))) accepted.push_back(i);
  }
  EXPECT_FALSE(accepted.empty());
  const std::vector<std::byte> too_big(large);
  EXPECT_FALSE(queue().try_send(next(), Tag{1}, std::span{too_big}));

  Request list = queue().isend(next(), Tag{2}, std::span{accepted});
  std::vector<std::uint64_t> expected(queue().probe(previous(), Tag{2}).length / 8);
  EXPECT_OK(queue().recv(previous(), Tag{2}, std::span{expected}));
  for (const std::uint64_t value : expected) {
    std::uint64_t got = 0;
    EXPECT_OK(queue().recv(previous(), Tag{1}, {&got, sizeof got}));
    EXPECT_EQ(got, value);
  }
  EXPECT_OK(queue().wait(list));
}

TEST_F(Transfer, ManyLargeMessagesAtOnceBetweenAllRanks) {
  const std::size_t each = scaled(12);
  std::deque<Payload> outs;
  std::deque<Payload> ins;
  std::vector<Request> requests;
  for (std::size_t i = 0; i < each * ranks(); ++i) {
    const Rank peer = i / each;
    outs.emplace_back(large, me() * each + i % each, layouts[i % 3]);
    requests.push_back(queue().isend(peer, Tag{1}, outs.back().data()));
    requests.push_back(queue().irecv(peer, Tag{1}, ins.emplace_back(large).room()));
  }
  EXPECT_OK(queue().wait_all(requests));
  for (std::size_t i = 0; i < ins.size(); ++i) EXPECT_TRUE(ins[i].holds(i));
}

}  // namespace
}  // namespace tagwire::test
