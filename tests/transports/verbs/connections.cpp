// Connections that are made at awkward moments.
#include <deque>
#include <thread>

#include "scenario.hpp"

namespace tagwire::test {
namespace {

// The timeouts are set to 3 s. More is sent than the sleeper has receives posted for.
TEST(Connections, AComputingPeerAcceptsAndIsNotTakenForDead) {
  constexpr std::size_t count = 1500;
  constexpr std::size_t size = 200;
  constexpr auto absence = 7s;
  if (me() == 1) {
    std::this_thread::sleep_for(absence);
    for (std::size_t i = 0; i < count; ++i) {
      Payload in{size};
      EXPECT_TRUE(succeeded(queue(), queue().recv(0, Tag{}, in.room())));
      EXPECT_TRUE(in.holds(i));
    }
    return;
  }
  std::deque<Payload> out;
  std::vector<Request> sends;
  sends.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    sends.push_back(queue().isend(1, Tag{}, out.emplace_back(size, i).data()));
  }
  EXPECT_TRUE(queue().await(sends.front(), absence - 2s));
  EXPECT_TRUE(succeeded(queue(), queue().wait_all(sends)));
}

TEST(Alone, ConnectsMayCross) {
  for (const std::size_t size : {8UL, 5000UL, large}) {
    const BothEnds ends;
    Payload out{size, 1};
    std::deque<Payload> ins;
    std::vector<Request> requests;
    for (Queue* end : {ends.near.get(), ends.far.get()}) {
      requests.push_back(end->isend(BothEnds::other, Tag{}, out.data()));
      requests.push_back(end->irecv(BothEnds::other, Tag{}, ins.emplace_back(size).room()));
    }
    for (const Request& request : requests) {
      ends.run_until([&] { return request.done(); });
      EXPECT_OK(request.status());
    }
    for (const Payload& in : ins) EXPECT_TRUE(in.holds(1));
    EXPECT_EQ(ends.near->size() + ends.far->size(), 4) << "a peer was counted twice";
  }
}

/// Messages with one tag, all started at once, so that any change of order shows.
struct Stream {
  void send(Queue& from, std::span<const std::size_t> sizes) {
    for (const std::size_t size : sizes) {
      requests.push_back(from.isend(1, Tag{}, out.emplace_back(size, out.size()).data()));
    }
  }
  void receive(Queue& at, std::span<const std::size_t> sizes) {
    for (const std::size_t size : sizes) {
      requests.push_back(at.irecv(any_source, Tag{}, in.emplace_back(size).room()));
    }
  }
  void expect_intact(const BothEnds& ends) {
    for (const Request& request : requests) {
      ends.run_until([&] { return request.done(); });
      EXPECT_OK(request.status());
    }
    for (std::size_t i = 0; i < in.size(); ++i) EXPECT_TRUE(in[i].holds(i)) << i;
  }

  std::deque<Payload> out;
  std::deque<Payload> in;
  std::vector<Request> requests;
};

TEST(Alone, MoreTransfersThanASendQueueHolds) {
  const std::vector<std::size_t> sizes(150, 17 * kib);
  const BothEnds ends;
  Stream stream;
  stream.send(*ends.far, sizes);
  stream.receive(*ends.near, sizes);
  stream.expect_intact(ends);
}

// The near end has no room, so it goes straight to ud while the far end still asks for rc.
TEST(Alone, ADeclinedPeerMovesOnInOrder) {
  const std::vector<std::size_t> sizes{8, 5000, 100 * kib, 8, 8};
  for (const bool crossing : {false, true}) {
    setenv("TAGWIRE_RC_PEERS", "0", 1);
    auto full = queue_on("rxe0");
    unsetenv("TAGWIRE_RC_PEERS");
    const BothEnds ends{std::move(full), queue_on("rxe1")};
    ends.far->connect(ends.near->address());
    Stream inward;
    Stream outward;
    inward.send(*ends.far, sizes);
    inward.receive(*ends.near, sizes);
    if (crossing) {
      ends.near->connect(ends.far->address());
      outward.send(*ends.near, sizes);
      outward.receive(*ends.far, sizes);
    }
    inward.expect_intact(ends);
    outward.expect_intact(ends);
    EXPECT_EQ(count_of(*ends.near, "tid_bytes_copied"), 100 * kib) << "it did not come by ud";
  }
}

TEST(Alone, ADeclinedPeerWithNoOtherTransportIsToldWhy) {
  setenv("TAGWIRE_RC_PEERS", "0", 1);
  const auto full = queue_on("rxe0");
  unsetenv("TAGWIRE_RC_PEERS");
  const auto asking = queue_on("rxe1");
  const Status status = asking->send(asking->connect(full->address()), Tag{}, {});
  EXPECT_EQ(status.error, Errc::unreachable);
  EXPECT_NE(asking->explain(status).find("TAGWIRE_RC_PEERS"), std::string::npos);
}

// Ranks 0 and 1 meet first. The counters then tell which transport carried the others' messages.
TEST(Connections, PeersPastTheLimitUseDatagrams) {
  constexpr std::size_t size = 200 * kib;
  if (me() == 0) notify(1);
  if (me() == 1) await(0);
  for (Rank other = 2; other < ranks(); ++other) {
    if (me() == 1) notify(other);
    if (me() == other) await(any_source);  // Naming rank 1 would connect to it too early.
  }
  Payload out{size, static_cast<std::uint64_t>(me())};
  std::deque<Payload> ins;
  std::vector<Request> requests;
  for (Rank peer = 0; peer < ranks(); ++peer) {
    ins.emplace_back(size);
    if (peer == me()) continue;
    requests.push_back(queue().isend(peer, Tag{}, out.data()));
    requests.push_back(queue().irecv(peer, Tag{}, ins.back().room()));
  }
  EXPECT_TRUE(succeeded(queue(), queue().wait_all(requests)));
  for (Rank peer = 0; peer < ranks(); ++peer) EXPECT_TRUE(peer == me() || ins[peer].holds(peer));
  EXPECT_LE(counter("reads"), 1);
  EXPECT_TRUE(me() > 1 || counter("reads") == 1);
  EXPECT_EQ(counter("reads") + counter("tid_sessions"), ranks() - 1);
}

}  // namespace
}  // namespace tagwire::test
