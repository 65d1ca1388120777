// Queues that meet by address, with no launcher, and what happens when one of them goes away.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <thread>

#include "child.hpp"
#include "harness.hpp"
#include "payload.hpp"

namespace tagwire::test {
namespace {

constexpr std::array<std::size_t, 4> sizes{0, 100, 20'000, 3 * mib + 1};

/// Carries addresses and cues between two processes, outside the library.
class SideChannel {
 public:
  SideChannel() { EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends_.data()), 0); }
  SideChannel(const SideChannel&) = delete;
  SideChannel& operator=(const SideChannel&) = delete;
  ~SideChannel() {
    for (const int end : ends_) close(end);
  }

  void put(const Address& bytes = Address(1)) const {
    EXPECT_GT(write(ends_[0], bytes.data(), bytes.size()), 0);
  }

  Address get() const {  // NOLINT(modernize-use-nodiscard): a cue has no contents.
    Address bytes(4096);
    bytes.resize(std::max<ssize_t>(read(ends_[1], bytes.data(), bytes.size()), 0));
    return bytes;
  }

 private:
  std::array<int, 2> ends_{};
};

/// The server publishes its address, and learns the client's rank from a greeting.
class ByAddress : public testing::Test {
 protected:
  Rank accept(Queue& server) const {
    addresses_.put(server.address());
    const Status greeting = server.recv(any_source, {Tag{}, control}, {});
    EXPECT_OK(greeting);
    EXPECT_EQ(greeting.source, server.size() - 1);
    return greeting.source;
  }

  Rank greet(Queue& client) const {
    const Rank server = client.connect(addresses_.get());
    EXPECT_EQ(server, 1);
    EXPECT_OK(client.ssend(server, {Tag{}, control}, {}));
    return server;
  }

  void serve_echoes() const {
    Queue server;
    const Rank client = accept(server);
    for (const std::size_t size : sizes) {
      Payload echo{size};
      EXPECT_OK(server.recv(client, Tag{1}, echo.room()));
      EXPECT_OK(server.send(client, Tag{2}, echo.data()));
    }
  }

  void ask_for_echoes() const {
    Queue client;
    const Rank server = greet(client);
    for (const std::size_t size : sizes) {
      Payload out{size, size};
      Payload in{size};
      EXPECT_OK(client.send(server, Tag{1}, out.data()));
      EXPECT_OK(client.recv(server, Tag{2}, in.room()));
      EXPECT_TRUE(in.holds(size));
    }
  }

  static void send_last_words(Queue& queue, Rank to) {
    for (const std::size_t size : {8, 2000}) {
      EXPECT_OK(queue.send(to, Tag{1}, Payload{size, size}.data()));
    }
  }

  static void expect_last_words_and_then(Errc end, Queue& queue, Rank from) {
    for (const std::size_t size : {8, 2000}) {
      Payload in{size};
      EXPECT_OK(queue.recv(from, Tag{1}, in.room()));
      EXPECT_TRUE(in.holds(size));
    }
    for (const Status& status :
         {queue.recv(from, Tag{1}, {}), queue.probe(from, Tag{1}), queue.ssend(from, Tag{1}, {})}) {
      EXPECT_EQ(status.error, end);
      EXPECT_EQ(status.source, from);
    }
  }

  SideChannel cues;

 private:
  SideChannel addresses_;
};

TEST_F(ByAddress, AForkedChildDoesNotKeepAClosedQueueAlive) {
  Queue server;
  const Address address = server.address();
  const Child bystander{[&] {
    cues.put();
    pause();
  }};
  cues.get();
  EXPECT_OK(server.close());
  Queue client;
  try {
    Request request = client.issend(client.connect(address), Tag{1}, {});
    EXPECT_EQ(client.wait(request, 40s).error, Errc::peer_failed);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Errc::unreachable);
  }
}

TEST_F(ByAddress, OneSidesConnectIsEnough) {
  Child client{[&] { ask_for_echoes(); }};
  serve_echoes();
  client.expect_success();
}

TEST_F(ByAddress, BothSidesMayConnectAtOnceAndAgain) {
  std::array<Queue, 2> queues;
  std::vector<Request> requests;
  for (std::size_t i = 0; i < 2; ++i) {
    EXPECT_EQ(queues[i].connect(queues[i].address()), 0);
    EXPECT_EQ(queues[i].connect(queues[1 - i].address()), 1);
    requests.push_back(queues[i].issend(1, Tag{i}, {}));
    requests.push_back(queues[i].irecv(any_source, Tag{1 - i}, {}));
  }
  for (const Request& request : requests) {
    while (!request.done()) {
      for (Queue& each : queues) each.progress();
    }
    EXPECT_OK(request.status());
  }
  EXPECT_EQ(queues[0].connect(queues[1].address()), 1);
  for (const Queue& each : queues) EXPECT_EQ(each.size(), 2);
}

TEST_F(ByAddress, AMalformedAddressIsRefused) {
  Queue queue;
  const Address whole = Queue{}.address();
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THROW(queue.connect(std::span{whole}.first(length)), Error) << length << " bytes";
  }
  EXPECT_THROW(queue.connect(Address(whole.size(), std::byte{0xff})), Error);
  EXPECT_EQ(queue.size(), 1);
}

TEST_F(ByAddress, AQueueThatIsGoneIsAnErrorNotAHang) {
  Queue queue;
  const Address stale = Queue{}.address();
  try {
    EXPECT_FALSE(queue.ssend(queue.connect(stale), Tag{}, {}).ok());
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Errc::unreachable);
  }
}

TEST_F(ByAddress, AClosedPeerIsReportedAfterItsMessages) {
  Child client{[&] {
    Queue queue;
    send_last_words(queue, greet(queue));
    EXPECT_OK(queue.close());
    EXPECT_EQ(queue.send(1, Tag{}, {}).error, Errc::closed);
    EXPECT_EQ(queue.recv(any_source, Tag{}, {}).error, Errc::closed);
  }};
  Queue queue;
  const Rank peer = accept(queue);
  EXPECT_EQ(queue.recv(peer, Tag{99}, {}).error, Errc::peer_closed);
  expect_last_words_and_then(Errc::peer_closed, queue, peer);
  client.expect_success();
}

TEST_F(ByAddress, AKilledPeerFailsWhatCouldWaitForItAndNothingElse) {
  Child victim{[&] {
    Queue queue;
    send_last_words(queue, greet(queue));
    cues.put();
    pause();
  }};
  Queue queue;
  const Rank peer = accept(queue);
  cues.get();
  Payload out{large, 1};
  std::array doomed{queue.isend(peer, Tag{1}, out.data()), queue.irecv(peer, Tag{99}, {}),
                    queue.irecv(any_source, Tag{99}, {})};
  Request spared = queue.irecv(queue.rank(), Tag{99}, {});
  victim.kill();
  for (Request& request : doomed) EXPECT_EQ(queue.wait(request).error, Errc::peer_failed);
  expect_last_words_and_then(Errc::peer_failed, queue, peer);

  Child successor{[&] {
    Queue other;
    EXPECT_OK(other.ssend(greet(other), Tag{99}, {}));
  }};
  const Rank second = accept(queue);
  EXPECT_EQ(queue.recv(any_source, Tag{99}, {}).source, second);
  EXPECT_OK(queue.ssend(queue.rank(), Tag{99}, {}));
  EXPECT_OK(queue.wait(spared));
  successor.expect_success();
}

// Only the first few have a pidfd, and no launcher tells of the others.
TEST_F(ByAddress, EachOfManyKilledPeersEndsASleepingWait) {
  std::deque<Child> victims;
  for (int count = 0; count < 20; ++count) {
    victims.emplace_back([&] {
      Queue queue;
      const Rank server = greet(queue);
      EXPECT_OK(queue.recv(server, Tag{1}, {}));
      std::this_thread::sleep_for(20ms);
      std::raise(SIGKILL);
    });
  }
  Queue queue;
  for (std::size_t count = 0; count < victims.size(); ++count) accept(queue);
  for (const Rank peer : {20, 1, 12}) {
    EXPECT_OK(queue.send(peer, Tag{1}, {}));
    const Status status = queue.recv(any_source, Tag{2}, {});
    EXPECT_EQ(status.error, Errc::peer_failed);
    EXPECT_EQ(status.source, peer);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "has ended", queue.explain(status));
  }
}

TEST_F(ByAddress, ALargeMessageOfAKilledSenderIsAFailure) {
  Child victim{[&] {
    Queue queue;
    (void)queue.send(greet(queue), Tag{1}, Payload{large, 1}.data());
  }};
  Queue queue;
  const Rank peer = accept(queue);
  Message message = queue.mprobe(peer, Tag{1});
  victim.kill();
  EXPECT_EQ(queue.mrecv(std::move(message), Payload{large}.room()).error, Errc::peer_failed);
}

// The sender ends at an unreadable page, in a part of the message that it has claimed.
TEST_F(ByAddress, ASenderThatDiesWhileStagingIsAFailure) {
  const Child victim{[&] {
    Queue queue;
    const Rank peer = greet(queue);
    void* data = mmap(nullptr, 4 * mib, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_EQ(mprotect(static_cast<char*>(data) + 64 * kib, 64 * kib, PROT_NONE), 0);
    std::signal(SIGSEGV, [](int) { std::_Exit(0); });
    (void)queue.send(peer, Tag{1}, {data, 4 * mib});
  }};
  Queue queue;
  EXPECT_EQ(queue.recv(accept(queue), Tag{1}, Payload{4 * mib}.room()).error, Errc::peer_failed);
}

TEST_F(ByAddress, AReceiverThatDiesWhileStagingIsAFailure) {
  const Child victim{[&] {
    Queue queue;
    const Rank peer = greet(queue);
    EXPECT_OK(queue.probe(peer, Tag{1}));
    Payload in{large};
    const Request receive = queue.irecv(peer, Tag{1}, in.room());
    queue.progress();
    std::_Exit(0);
  }};
  Queue queue;
  EXPECT_EQ(queue.send(accept(queue), Tag{1}, Payload{large, 1}.data()).error, Errc::peer_failed);
}

TEST_F(ByAddress, ClosingCancelsReceivesAndGivesUpOnUnmatchedSends) {
  const Child deaf{[&] {
    Queue queue;
    greet(queue);
    cues.put();
    pause();
  }};
  Queue queue;
  const Rank peer = accept(queue);
  cues.get();
  Request receive = queue.irecv(peer, Tag{1}, {});
  Request send = queue.issend(peer, Tag{1}, {});
  EXPECT_EQ(queue.close(20ms).error, Errc::timed_out);
  EXPECT_EQ(queue.wait(receive).error, Errc::cancelled);
  EXPECT_FALSE(queue.wait(send).ok());
}

TEST_F(ByAddress, TooManyUnexpectedMessagesAreAnErrorThatNamesTheSetting) {
  setenv("TAGWIRE_MAX_UNEXPECTED", "1000", 1);
  const Child flooder{[&] {
    Queue queue;
    const Rank server = greet(queue);
    while (queue.send(server, Tag{1}, {}).ok()) {
    }
  }};
  Queue queue;
  unsetenv("TAGWIRE_MAX_UNEXPECTED");
  const Status status = queue.recv(accept(queue), Tag{2}, {});
  EXPECT_EQ(status.error, Errc::overflow);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "TAGWIRE_MAX_UNEXPECTED", queue.explain(status));
}

using PidNamespaces = ByAddress;

void as_process_one(const std::function<void()>& body) {
  ASSERT_EQ(unshare(CLONE_NEWPID), 0);
  Child{body}.expect_success();
}

TEST_F(PidNamespaces, AllocatedMemoryIsStillMapped) {
  const auto receive = [&] {
    Queue server;
    Payload in{large};
    EXPECT_OK(server.recv(accept(server), Tag{1}, in.room()));
    EXPECT_TRUE(in.holds(5));
    EXPECT_EQ(counter("reads", server), 1);
  };
  const auto send = [&] {
    Queue client;
    Payload content{large, 5};
    void* block = std::memcpy(allocate(large), content.data().base, large);
    EXPECT_OK(client.send(greet(client), Tag{1}, {block, large}));
  };
  Child server{[&] { as_process_one(receive); }};
  Child client{[&] { as_process_one(send); }};
  client.expect_success();
  server.expect_success();
}

TEST_F(PidNamespaces, AFileThatTakesTheHeapsDescriptorIsNotPassedOn) {
  const auto receive = [&] {
    Queue server;
    Payload in{large};
    EXPECT_OK(server.recv(accept(server), Tag{1}, in.room()));
    EXPECT_TRUE(in.holds(5));
  };
  const auto send = [&] {
    const int other = memfd_create("the program's", 0);
    ASSERT_EQ(ftruncate(other, 64 * mib), 0);
    const int number = dup(other);  // The heap takes the lowest free number.
    close(number);
    Payload content{large, 5};
    void* block = std::memcpy(allocate(large), content.data().base, large);
    ASSERT_NE(fcntl(number, F_GETFD), -1);
    Queue client;
    ASSERT_EQ(dup2(other, number), number);
    EXPECT_OK(client.send(greet(client), Tag{1}, {block, large}));
  };
  Child server{[&] { as_process_one(receive); }};
  Child client{[&] { as_process_one(send); }};
  client.expect_success();
  server.expect_success();
}

// Both peers are process 1 and have the same memory map, so one that trusted the other's pid would
// read its own buffers without any error.
TEST_F(PidNamespaces, PeersWithTheSamePidAreNotConfused) {
  Child server{[&] { as_process_one([&] { serve_echoes(); }); }};
  Child client{[&] { as_process_one([&] { ask_for_echoes(); }); }};
  client.expect_success();
  server.expect_success();
}

}  // namespace
}  // namespace tagwire::test
