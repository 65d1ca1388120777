// Ports, joining and names. Unless a suite says otherwise, its cases run in one job of two ranks.
#include <fmt/core.h>
#include <unistd.h>

#include <iostream>
#include <thread>

#include "lib/base/hash.hpp"
#include "lib/base/local_socket.hpp"
#include "tests/mpi/processes/fixture.hpp"

namespace {

using tagwire::Fd;

struct Ports : Processes {
  /// Rank 0 owns it.
  std::string open_port() const {
    char name[MPI_MAX_PORT_NAME]{};
    if (rank == 0) {
      EXPECT_OK(MPI_Open_port(MPI_INFO_NULL, name));
    }
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, world);
    return name;
  }

  int connect(const std::string& name, MPI_Info info = MPI_INFO_NULL) {
    return MPI_Comm_connect(name.c_str(), info, 0, MPI_COMM_SELF, &inter);
  }

  void expect_meeting(const std::string& name) {
    EXPECT_OK(rank == 0 ? MPI_Comm_accept(name.c_str(), MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter)
                        : connect(name));
    EXPECT_EQ(sum_over(inter, rank), peer);
    EXPECT_OK(MPI_Comm_disconnect(&inter));
  }

  /// As anyone on the node could, who has seen the socket's name.
  static Fd call_without_secret(const std::string& name) {
    Fd fd{socket(AF_UNIX, SOCK_STREAM, 0)};
    EXPECT_TRUE(tagwire::AbstractName{"tagwire-port-" + name.substr(24, 16)}.connect(fd.get()));
    return fd;
  }

  MPI_Comm inter = MPI_COMM_NULL;
};

TEST_F(Ports, ServeOneCallerAfterAnother) {
  const std::string name = open_port();
  EXPECT_LT(name.size(), 256U);
  for (int i = 0; i < 3; ++i) expect_meeting(name);
}

// The owner is in no accept, and the time limit is far beyond the test's.
TEST_F(Ports, AGarbledNameIsRefusedAtOnce) {
  const std::string name = open_port();
  for (std::size_t i = 0; i < name.size(); ++i) {
    std::string garbled = name;
    garbled[i] = name[i] == '1' ? '2' : '1';
    expect_error(connect(garbled), MPI_ERR_PORT, "is not a name that MPI_Open_port has given");
    EXPECT_EQ(connect(name.substr(0, i)), MPI_ERR_PORT);
  }
  EXPECT_EQ(inter, MPI_COMM_NULL);
  std::string guess = name.substr(0, name.rfind(','));
  guess[50] = guess[50] == '1' ? '2' : '1';
  guess += fmt::format(",{:08x}", tagwire::stable_hash<std::uint32_t>(guess));
  expect_error(connect(guess), MPI_ERR_PORT, "wrong secret");
  MPI_Barrier(world);
}

TEST_F(Ports, TheRootsErrorReachesItsWholeGroup) {
  const std::string name = open_port();
  expect_error(MPI_Comm_connect(rank == 1 ? "host:1" : nullptr, MPI_INFO_NULL, 1, world, &inter),
               MPI_ERR_PORT, "'host:1'");
  expect_error(MPI_Comm_accept(name.c_str(), MPI_INFO_NULL, 1, world, &inter), MPI_ERR_PORT,
               "no open port of this process");
  expect_error(MPI_Comm_accept(nullptr, MPI_INFO_NULL, 0, world, &inter), MPI_ERR_ARG, "port_name");
  expect_error(MPI_Comm_accept(name.c_str(), hints({{"timeout", "soon"}}), 0, world, &inter),
               MPI_ERR_INFO_VALUE, "timeout=soon");
  expect_error(MPI_Comm_accept(name.c_str(), hints({{"timeout", "0.05"}}), 0, world, &inter),
               MPI_ERR_PORT, "nobody has connected in 0.05 s");
  expect_error(MPI_Comm_accept(name.c_str(), MPI_INFO_NULL, 2, world, &inter), MPI_ERR_ROOT, "2");
}

TEST_F(Ports, ClosingSendsCallersAway) {
  const std::string name = open_port();
  if (rank == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
    EXPECT_OK(MPI_Close_port(name.c_str()));
  }
  for (int i = 0; i < 2; ++i) expect_error(connect(name), MPI_ERR_PORT, "has been closed");
  expect_error(MPI_Close_port(name.c_str()), MPI_ERR_PORT, "no open port");
}

TEST_F(Ports, ACallerThatHasTimedOutIsPassedOver) {
  const std::string name = open_port();
  if (rank == 1)
    expect_error(connect(name, hints({{"timeout", "0.3"}})), MPI_ERR_PORT, "nobody has accepted");
  MPI_Barrier(world);
  expect_meeting(name);
}

TEST_F(Ports, StrayCallersHoldNobodyUp) {
  const std::string name = open_port();
  std::vector<Fd> strays;
  for (int i = 0; i < 100; ++i) {
    const std::string noise(i % 4 == 0 ? 0 : i, 'x');
    strays.push_back(call_without_secret(name));
    send(strays.back().get(), noise.data(), noise.size(), MSG_NOSIGNAL);
    if (i % 3 == 0) strays.pop_back();
  }
  MPI_Barrier(world);
  expect_meeting(name);
}

TEST_F(Ports, MessagesGoOnDuringAnAccept) {
  const std::string name = open_port();
  std::vector<char> data(large);
  if (rank == 0) MPI_Irecv(data.data(), large, MPI_CHAR, 1, 0, world, &request);
  if (rank == 1) MPI_Ssend(data.data(), large, MPI_CHAR, 0, 0, world);
  expect_meeting(name);
  EXPECT_OK(MPI_Wait(&request, &status));
}

TEST_F(Ports, JoinLeavesTheSocketAsItWas) {
  const std::string name = open_port();
  const tagwire::AbstractName place{"tagwire-test-" + name.substr(24, 16)};
  Fd fd{socket(AF_UNIX, SOCK_STREAM, 0)};
  ASSERT_TRUE(rank == 1 || (place.bind(fd.get()) && listen(fd.get(), 1) == 0));
  MPI_Barrier(world);
  ASSERT_TRUE(rank == 0 ? (fd = Fd{accept(fd.get(), nullptr, nullptr)}).get() >= 0
                        : place.connect(fd.get()));
  EXPECT_OK(MPI_Comm_join(fd.get(), &inter));
  EXPECT_EQ(write(fd.get(), &rank, sizeof rank), 4);
  EXPECT_EQ(read(fd.get(), &number, sizeof number), 4);
  EXPECT_EQ(number, peer);
  EXPECT_EQ(sum_over(inter, rank), peer);
}

TEST_F(Ports, JoinRefusesWhatIsNoPeer) {
  auto [ours, theirs] = tagwire::stream_pair();
  const std::string noise(100, 'x');
  EXPECT_EQ(write(theirs.get(), noise.data(), 24), 24);
  expect_error(MPI_Comm_join(ours.get(), &inter), MPI_ERR_OTHER, "is not tagwire");
  theirs.reset();
  expect_error(MPI_Comm_join(ours.get(), &inter), MPI_ERR_OTHER, "has closed");
  expect_error(MPI_Comm_join(-1, &inter), MPI_ERR_OTHER, "Bad file descriptor");
}

struct Names : Processes {
  static std::string look_up(const std::string& service) {
    char port[MPI_MAX_PORT_NAME] = "nothing";
    const int code = MPI_Lookup_name(service.c_str(), MPI_INFO_NULL, port);
    EXPECT_TRUE(code == MPI_SUCCESS || code == MPI_ERR_NAME);
    return port;
  }
};

TEST_F(Names, AreAnyText) {
  const std::vector<std::string> services{"", "../../a", "a/b", "$(x) *\n", std::string(5000, 'n')};
  for (int i = rank; i < 5; i += 2)
    EXPECT_OK(MPI_Publish_name(services[i].c_str(), MPI_INFO_NULL, fmt::format("{}\n", i).c_str()));
  MPI_Barrier(world);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(look_up(services[i]), fmt::format("{}\n", i));
  EXPECT_EQ(look_up("a"), "nothing");
  MPI_Barrier(world);
}

TEST_F(Names, HaveOnePublisherAtATime) {
  for (int round = 0; round < 20; ++round) {
    const std::string own = std::to_string(rank);
    const bool won = MPI_Publish_name("prize", MPI_INFO_NULL, own.c_str()) == MPI_SUCCESS;
    ASSERT_EQ(sum_over(world, won), 1);
    const std::string winner = std::to_string(won ? rank : peer);
    EXPECT_EQ(look_up("prize"), winner);
    expect_error(MPI_Unpublish_name("prize", MPI_INFO_NULL, "x"), MPI_ERR_SERVICE, "another port");
    MPI_Barrier(world);
    if (rank == round % 2) {
      EXPECT_OK(MPI_Unpublish_name("prize", MPI_INFO_NULL, winner.c_str()));
    }
    MPI_Barrier(world);
  }
  expect_error(MPI_Unpublish_name("prize", MPI_INFO_NULL, "0"), MPI_ERR_SERVICE, "not published");
  expect_error(MPI_Publish_name("prize", MPI_INFO_NULL, std::string(256, 'p').c_str()),
               MPI_ERR_PORT, "255");
}

/// Each case is a job of any size, which meets others through the name "service".
struct Separate : Processes {
  void talk() {
    MPI_Comm all = MPI_COMM_NULL;
    EXPECT_OK(MPI_Intercomm_merge(inter, 0, &all));
    EXPECT_EQ(sum_over(all, 1 << rank_in(all)), (1 << size_of(all)) - 1);
    const int size = size_of(all);
    std::vector<int> ring(large / 4, rank_in(all));
    EXPECT_OK(MPI_Sendrecv_replace(ring.data(), large / 4, MPI_INT, (rank_in(all) + 1) % size, 0,
                                   MPI_ANY_SOURCE, 0, all, MPI_STATUS_IGNORE));
    EXPECT_EQ(ring.back(), (rank_in(all) + size - 1) % size);
    int* base = nullptr;
    MPI_Win win = MPI_WIN_NULL;
    EXPECT_OK(MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, all, &base, &win));
    MPI_Win_fence(0, win);
    MPI_Put(&size, 1, MPI_INT, (rank_in(all) + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT_EQ(*base, size);
    MPI_Win_free(&win);
    MPI_Comm_free(&all);
    EXPECT_OK(MPI_Comm_disconnect(&inter));
  }

  char port[MPI_MAX_PORT_NAME]{};
  MPI_Comm inter = MPI_COMM_NULL;
};

TEST_F(Separate, Server) {
  if (rank == 0) {
    EXPECT_OK(MPI_Open_port(MPI_INFO_NULL, port));
    ASSERT_EQ(MPI_Publish_name("service", MPI_INFO_NULL, port), 0) << text_of(MPI_ERR_SERVICE);
    std::cout << "serving " << port << '\n' << std::flush;
  }
  for (int client = 0; client < 2; ++client) {
    EXPECT_OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, world, &inter));
    talk();
  }
}

/// TW_PORT stands in for the name.
TEST_F(Separate, Client) {
  const char* given = std::getenv("TW_PORT");
  if (given == nullptr) {
    ASSERT_EQ(MPI_Lookup_name("service", MPI_INFO_NULL, port), 0) << text_of(MPI_ERR_NAME);
  }
  ASSERT_EQ(MPI_Comm_connect(given != nullptr ? given : port, MPI_INFO_NULL, 0, world, &inter), 0)
      << latest_error();
  talk();
}

}  // namespace
