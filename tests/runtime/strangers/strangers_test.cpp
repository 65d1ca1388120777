// Jobs of one process that meet by their cards. Each case starts its guests as copies of this
// program, behind the words of TW_GUEST.
#include "lib/runtime/strangers.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>
#include <thread>

#include "holdings.hpp"
#include "tagwire/tagwire.hpp"

namespace {
std::atomic<int> yields = 0;
}

extern "C" int sched_yield() noexcept {
  ++yields;
  return static_cast<int>(syscall(SYS_sched_yield));
}

namespace tagwire {
namespace {

using namespace std::chrono_literals;
using Data = std::vector<std::byte>;

constexpr std::size_t large = (300 << 10) + 3;
constexpr Timeout patience = 60s;
constexpr Context among_guests{7};

void tell(int socket, Bytes bytes) {
  ASSERT_EQ(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

Data hear(int socket) {
  Data data(1 << 16);
  data.resize(std::max<ssize_t>(recv(socket, data.data(), data.size(), 0), 0));
  return data;
}

Data pattern(std::size_t size) {
  Data data(size);
  for (std::size_t i = 0; i < size; ++i) data[i] = static_cast<std::byte>(i * 7 + size);
  return data;
}

struct Process {
  explicit Process(int queues) : job(Job::join({.queues = queues})) {}
  explicit Process(Job joined) : job(std::move(joined)) {}

  /// Returns the other side's card.
  [[nodiscard]] Data swap_cards(int socket) const {
    const std::uint64_t own = strangers.neighbourhood();
    tell(socket, bytes_of(own));
    if (!std::ranges::equal(hear(socket), bytes_of(own))) strangers.open_network();
    tell(socket, strangers.card());
    return hear(socket);
  }

  void send_pattern(Rank to, std::size_t size, int queue = 0) {
    const Data data = pattern(size);
    const Status status = job.queue(queue).send(to, Tag{size}, {data.data(), size});
    EXPECT_TRUE(status.ok()) << job.queue(queue).explain(status);
  }

  void expect_pattern(Rank from, std::size_t size, int queue = 0) {
    Data data(size);
    const Status status = job.queue(queue).recv(any_source, Tag{size}, {data.data(), size});
    EXPECT_TRUE(status.ok()) << job.queue(queue).explain(status);
    EXPECT_EQ(status.source, from);
    EXPECT_TRUE(data == pattern(size));
  }

  /// Enough small ones to earn a ring, and a large one.
  void exchange(Rank peer, bool first, int queue = 0) {
    for (const bool sending : {first, !first}) {
      for (std::size_t i = 0; i <= 40; ++i) {
        const std::size_t size = i < 40 ? i : large;
        sending ? send_pattern(peer, size, queue) : expect_pattern(peer, size, queue);
      }
    }
  }

  void poll_for(Timeout time) {
    (void)job.queue().wait_until([] { return false; }, time);
  }

  Job job;
  detail::Strangers strangers{job};
};

void await_word(int socket) { (void)hear(socket); }
void give_word(int socket) { tell(socket, bytes_of('.')); }

/// What a guest does between meeting its host and leaving.
void play(const std::string& role, Process& self, Rank host) {
  Queue& queue = self.job.queue();
  if (role == "exchanges" || role == "exchanges-and-dies") {
    for (int index = 0; index < 2; ++index) self.exchange(host, false, index);
    if (role == "exchanges") return;
    await_word(0);
    std::raise(SIGKILL);
  } else if (role == "sends") {
    for (std::size_t size = 0; size < 40; ++size) self.send_pattern(host, size, 1);
  } else if (role == "returns") {
    self.exchange(host, false);
    self.strangers.release(host);
    self.poll_for(20ms);
    self.exchange(self.strangers.meet(self.swap_cards(0)), false);
  } else if (role == "meets-twice") {
    (void)self.strangers.meet(self.swap_cards(0));
    await_word(0);
  } else if (role == "offers-memory") {
    Data memory = pattern(large);
    const Region region{queue, memory.data(), memory.size()};
    tell(0, region.key());
    await_word(0);
    EXPECT_EQ(std::ranges::count(memory, std::byte{9}), large);
  } else if (role == "frees-receives") {
    Data room(large);
    (void)queue.irecv(any_source, Tag{large}, {room.data(), large});
    (void)queue.irecv(host, Tag{1}, {});
    give_word(0);
    self.job.leave();
    EXPECT_TRUE(room == pattern(large));
  } else {
    ASSERT_EQ(role, "idles");
    await_word(0);
  }
}

class Guest {
 public:
  explicit Guest(const char* role) {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), 0);
    socket = ends[0];
    const std::string self = std::filesystem::read_symlink("/proc/self/exe");
    const std::array<const char*, 7> words{
        "sh", "-c", "exec $TW_GUEST \"$@\"", "sh", self.c_str(), role, nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], 0);
    EXPECT_EQ(
        posix_spawnp(&pid, "sh", &actions, nullptr, const_cast<char**>(words.data()), environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
  }
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest() {
    kill();
    close(socket);
  }

  void kill() {
    if (pid == 0) return;
    ::kill(pid, SIGKILL);
    waitpid(std::exchange(pid, 0), nullptr, 0);
  }
  /// Its wait status. With a `host`, that makes progress meanwhile.
  int finish(Process* host = nullptr) {
    int status = -1;
    while (waitpid(pid, &status, host != nullptr ? WNOHANG : 0) == 0) host->poll_for(1ms);
    pid = 0;
    return status;
  }

  pid_t pid = 0;
  int socket;
};

class Strangers : public testing::Test, public Process {
 protected:
  Strangers() : Process(3) {}

  Rank meet(const Guest& guest) { return strangers.meet(swap_cards(guest.socket)); }
};

TEST_F(Strangers, HaveOneNumberInAllQueuesThatBothHave) {
  Guest one{"exchanges"};
  Guest other{"exchanges"};
  const Rank first = meet(one);
  const Rank second = meet(other);
  EXPECT_EQ(first, 1);
  EXPECT_EQ(second, 2);
  exchange(first, true, 0);
  exchange(first, true, 1);
  exchange(second, true, 0);
  exchange(second, true, 1);
  const Status status = job.queue(2).send(second, Tag{}, {});
  EXPECT_EQ(status.error, Errc::unreachable);
  EXPECT_TRUE(job.queue(2).explain(status).ends_with("it has no queue 2"));

  EXPECT_NE(strangers.identity_of(first), strangers.identity_of(second));
  EXPECT_EQ(strangers.node_key(first), strangers.node_key(second));
  EXPECT_EQ(strangers.node_key(first) != strangers.node_key(0), getenv("TW_ELSEWHERE") != nullptr);
  EXPECT_EQ(strangers.meet(strangers.card()), 0);
  EXPECT_EQ(one.finish(this), 0);
  EXPECT_EQ(other.finish(this), 0);
}

TEST_F(Strangers, ACardThatIsCutShortIsRefused) {
  const Data card = Process{1}.strangers.card();
  for (std::size_t size = 0; size < card.size(); ++size) {
    EXPECT_THROW((void)strangers.meet(Bytes{card}.first(size)), Error) << size;
  }
  EXPECT_THROW((void)strangers.identity_of(1), Error);
}

TEST_F(Strangers, MessagesOutlastASenderThatLeftBeforeWeMetIt) {
  Guest guest{"sends"};
  const Data card = swap_cards(guest.socket);
  EXPECT_EQ(guest.finish(this), 0);
  poll_for(300ms);
  const Rank sender = strangers.meet(card);
  for (std::size_t size = 0; size < 40; ++size) expect_pattern(sender, size, 1);
  EXPECT_EQ(job.queue(1).recv(sender, Tag{}, {}).error, Errc::peer_closed);
}

TEST_F(Strangers, MessagesOutlastASenderThatLeftWhileWeComputed) {
  Guest guest{"sends"};
  const Rank sender = meet(guest);
  EXPECT_EQ(guest.finish(), 0);
  for (std::size_t size = 0; size < 40; ++size) {
    Data data(size);
    const Status status = job.queue(1).recv(sender, Tag{size}, {data.data(), size});
    ASSERT_TRUE(status.ok()) << job.queue(1).explain(status);
    EXPECT_TRUE(data == pattern(size));
  }
}

TEST_F(Strangers, MeetAgainAfterBothHaveLetGo) {
  Guest guest{"returns"};
  const Rank number = meet(guest);
  exchange(number, true);
  strangers.release(number);
  poll_for(20ms);
  exchange(meet(guest), true);
  EXPECT_EQ(guest.finish(this), 0);
}

TEST_F(Strangers, ReachTheMemoryOfOneThatComputes) {
  Guest guest{"offers-memory"};
  (void)meet(guest);
  {
    RemoteRegion region{job.queue(), hear(guest.socket)};
    Data data(large);
    ASSERT_EQ(region.get(0, data.data(), large), Errc::ok);
    ASSERT_TRUE(region.flush().ok());
    EXPECT_TRUE(data == pattern(large));
    std::ranges::fill(data, std::byte{9});
    ASSERT_EQ(region.put(0, data.data(), large), Errc::ok);
    ASSERT_TRUE(region.flush().ok());
  }
  give_word(guest.socket);
  EXPECT_EQ(guest.finish(this), 0);
}

TEST_F(Strangers, FreedReceivesWaitForThemButNotForEachOther) {
  Guest guest{"frees-receives"};
  const Rank number = meet(guest);
  await_word(guest.socket);
  poll_for(100ms);
  send_pattern(number, large);
  (void)job.queue().irecv(number, Tag{2}, {});
  job.leave();
  EXPECT_EQ(guest.finish(), 0);
}

TEST_F(Strangers, ADeathIsNoticedAndNamed) {
  Guest guest{"exchanges-and-dies"};
  const Rank number = meet(guest);
  const std::string name = "rank 0 of another job (process " + std::to_string(guest.pid) + " on ";
  for (int queue = 0; queue < 2; ++queue) exchange(number, true, queue);
  Request receive = job.queue(1).irecv(number, Tag{}, {});
  guest.kill();
  const Status status = job.queue(1).wait(receive, patience);
  EXPECT_EQ(status.error, Errc::peer_failed);
  EXPECT_TRUE(job.queue(1).explain(status).starts_with(name)) << job.queue(1).explain(status);
}

TEST_F(Strangers, AReceiveFromAnySourceMissesTheDeadButNotThoseThatLeft) {
  Guest leaving{"idles"};
  Guest dying{"idles"};
  const Rank leaver = meet(leaving);
  const Rank victim = meet(dying);
  give_word(leaving.socket);
  EXPECT_EQ(leaving.finish(), 0);
  dying.kill();
  Queue& queue = job.queue(1);
  const std::array senders{leaver, victim};
  queue.set_senders(among_guests, senders);
  Request receive = queue.irecv(any_source, any_tag(among_guests), {});
  const Status status = queue.wait(receive, patience);
  EXPECT_EQ(status.error, Errc::peer_failed);
  EXPECT_EQ(status.source, victim);
  receive = queue.irecv(any_source, any_tag(among_guests), {});
  EXPECT_EQ(queue.wait(receive, 300ms).error, Errc::timed_out);
  queue.cancel(receive);
  queue.set_senders(among_guests, {});
}

TEST_F(Strangers, AreWatchedAnewByAJobThatIsRejoined) {
  Guest guest{"meets-twice"};
  strangers.release(meet(guest));
  job.leave();
  Process later{job.rejoin({.queues = 2})};
  const Rank number = later.strangers.meet(later.swap_cards(guest.socket));
  guest.kill();
  Request receive = later.job.queue(1).irecv(any_source, Tag{}, {});
  const Status status = later.job.queue(1).wait(receive, patience);
  EXPECT_EQ(status.error, Errc::peer_failed);
  EXPECT_EQ(status.source, number);
}

TEST_F(Strangers, TheNetworkOpensUnderBusyThreads) {
  Data memory(8);
  const Region region{job.queue(1), memory.data(), memory.size()};
  std::atomic<bool> over = false;
  std::thread sleeper{[&] { EXPECT_TRUE(job.queue(1).recv(0, {Tag{}, among_guests}, {}).ok()); }};
  std::thread talker{[&] {
    while (!over) {
      EXPECT_TRUE(job.queue().send(0, {Tag{}, among_guests}, {}).ok());
      EXPECT_TRUE(job.queue().recv(0, {Tag{}, among_guests}, {}).ok());
      std::this_thread::sleep_for(50us);
    }
  }};
  Guest guest{"exchanges"};
  const Rank number = meet(guest);
  for (int queue = 0; queue < 2; ++queue) exchange(number, true, queue);
  EXPECT_EQ(guest.finish(this), 0);
  over = true;
  EXPECT_TRUE(job.queue(1).send(0, {Tag{}, among_guests}, {}).ok());
  sleeper.join();
  talker.join();
}

TEST_F(Strangers, ThoseThatComeAndGoLeaveNothingBehind) {
  const auto come_and_go = [&](int guests) {
    for (int i = 0; i < guests && !HasFailure(); ++i) {
      const bool dies = i % 8 == 1;
      Guest guest{dies ? "exchanges-and-dies" : "exchanges"};
      const Rank number = meet(guest);
      for (int queue = 0; queue < 2; ++queue) exchange(number, true, queue);
      if (dies) {
        guest.kill();
      } else {
        EXPECT_EQ(guest.finish(this), 0);
      }
      strangers.release(number);
      // Until it is forgotten.
      const Instant end = precise_now() + patience;
      while (strangers.name_of(number) != "rank 1" && precise_now() < end) poll_for(1ms);
      ASSERT_EQ(strangers.name_of(number), "rank 1");
    }
  };
  test::expect_no_growth(come_and_go);
  EXPECT_EQ(job.queue().size(), 2);
}

using LateDescriptors = Strangers;

TEST_F(LateDescriptors, LeaveTheStandardNumbersAlone) {
  const auto leaves_them_alone = [](const auto& open) {
    close(STDIN_FILENO);
    open();
    const int flags = fcntl(STDIN_FILENO, F_GETFL);
    return flags < 0 || (flags & O_PATH) != 0;
  };
  Data memory(8);
  EXPECT_TRUE(leaves_them_alone([&] { const Region region{job.queue(), memory.data(), 8}; }));
  EXPECT_TRUE(leaves_them_alone([&] { strangers.open_network(); }));
  job.leave();
  EXPECT_TRUE(leaves_them_alone([&] { job = job.rejoin({.queues = 2}); }));
}

using Neighbours = Strangers;

TEST_F(Neighbours, PollingGivesWayWhileTheyOutnumberTheCores) {
  const long cores = sysconf(_SC_NPROCESSORS_ONLN);
  if (cores > 16) GTEST_SKIP() << "it would take a process for each of too many cores";
  const auto polling_yields = [&] {
    poll_for(60ms);
    const int before = yields;
    for (int i = 0; i < 100; ++i) job.queue().progress();
    return yields > before + 50;
  };
  EXPECT_FALSE(polling_yields());
  std::map<Rank, std::unique_ptr<Guest>> guests;
  while (std::ssize(guests) < cores) {
    auto guest = std::make_unique<Guest>("idles");
    const Rank number = meet(*guest);
    guests[number] = std::move(guest);
  }
  EXPECT_TRUE(polling_yields());
  for (const auto& [number, guest] : guests) strangers.release(number);
  EXPECT_FALSE(polling_yields());
}

}  // namespace
}  // namespace tagwire

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc == 1) return RUN_ALL_TESTS();
  tagwire::Process self{2};
  tagwire::play(argv[1], self, self.strangers.meet(self.swap_cards(0)));
  return testing::Test::HasFailure() ? 1 : 0;
}
