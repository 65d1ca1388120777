// Strangers through MPI: the argument names what the parents and their children do. Children have
// two queues at most, and with TW_REFUSE_COPIES nobody may make cross-memory calls.
#include <gtest/gtest.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "holdings.hpp"
#include "tests/mpi/rank_and_size.hpp"
#include "tests/mpi/windows/refused_copies.hpp"

namespace {

constexpr int large = 100'000;

std::string scenario;
MPI_Comm parent = MPI_COMM_NULL;

/// The other side: the parents, or so many new children.
MPI_Comm meet(int children, MPI_Comm parents = MPI_COMM_WORLD) {
  if (parent != MPI_COMM_NULL) return parent;
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  std::string role = "child";
  std::array<char*, 3> arguments{scenario.data(), role.data(), nullptr};
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_spawn(self.c_str(), arguments.data(), children, MPI_INFO_NULL, 0, parents, &other,
                 MPI_ERRCODES_IGNORE);
  return other;
}

MPI_Comm merged(MPI_Comm other) {
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Intercomm_merge(other, parent != MPI_COMM_NULL ? 1 : 0, &all);
  return all;
}

void pass_round_and_sum(MPI_Comm comm) {
  const int rank = rank_in(comm);
  const int size = size_of(comm);
  const int before = (rank + size - 1) % size;
  for (const int count : {1, large}) {
    std::vector<int> data(count, rank);
    MPI_Sendrecv_replace(data.data(), count, MPI_INT, (rank + 1) % size, 1, MPI_ANY_SOURCE, 1, comm,
                         MPI_STATUS_IGNORE);
    EXPECT_EQ(std::ranges::count(data, before), count);
    MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(std::ranges::count(data, size * (size - 1) / 2), count);
  }
}

void use_window(MPI_Comm comm, bool allocated) {
  const int rank = rank_in(comm);
  const int size = size_of(comm);
  std::vector<int> own(large + 1);
  int* memory = own.data();
  const auto bytes = static_cast<MPI_Aint>(own.size() * sizeof(int));
  MPI_Win window = MPI_WIN_NULL;
  if (allocated) {
    MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, comm, static_cast<void*>(&memory), &window);
  } else {
    MPI_Win_create(memory, bytes, sizeof(int), MPI_INFO_NULL, comm, &window);
  }
  memory[large] = 0;
  const std::vector<int> data(large, rank);
  const int one = 1;
  MPI_Win_fence(0, window);
  MPI_Put(data.data(), large, MPI_INT, (rank + 1) % size, 0, large, MPI_INT, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  EXPECT_EQ(std::count(memory, memory + large, (rank + size - 1) % size), large);
  for (int target = 0; target < size; ++target) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Accumulate(&one, 1, MPI_INT, target, large, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock(target, window);
  }
  MPI_Barrier(comm);
  MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
  EXPECT_EQ(memory[large], size);
  MPI_Win_unlock(rank, window);
  MPI_Win_free(&window);
}

void one_visit(int turn) {
  MPI_Comm other = meet(2);
  MPI_Bcast(&turn, 1, MPI_INT,
            parent != MPI_COMM_NULL        ? 0
            : rank_in(MPI_COMM_WORLD) == 0 ? MPI_ROOT
                                           : MPI_PROC_NULL,
            other);
  MPI_Comm all = merged(other);
  pass_round_and_sum(all);
  if (turn % 4 < 2) use_window(all, turn % 4 == 0);
  MPI_Comm_free(&all);
  turn % 3 == 0 ? MPI_Comm_free(&other) : MPI_Comm_disconnect(&other);
}

/// Until what it holds has not changed for longer than it takes to notice an exit.
void settle() {
  using Clock = std::chrono::steady_clock;
  long held = -1;
  for (auto end = Clock::now(); held < 0 || Clock::now() < end; usleep(2000)) {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    const auto now = tagwire::test::Holdings::now();
    if (std::exchange(held, now.descriptors + now.mappings) != now.descriptors + now.mappings) {
      end = Clock::now() + std::chrono::milliseconds{600};
    }
  }
}

void come_and_go() {
  if (parent != MPI_COMM_NULL) return one_visit(0);
  const auto visit = [](int visits) {
    for (int turn = 0; turn < visits; ++turn) one_visit(turn);
    settle();
  };
  tagwire::test::expect_no_growth(visit, [](bool content) {
    MPI_Allreduce(MPI_IN_PLACE, &content, 1, MPI_CXX_BOOL, MPI_LAND, MPI_COMM_WORLD);
    return content;
  });
}

/// Each thread of one process spawns and talks to children of its own, while the others do.
void threads() {
  const auto visit = [](MPI_Comm parents) {
    MPI_Comm other = meet(1, parents);
    MPI_Comm all = merged(other);
    std::array<MPI_Comm, 3> copies{};
    for (MPI_Comm& copy : copies) MPI_Comm_dup(all, &copy);
    std::vector<std::thread> talkers;
    talkers.reserve(copies.size());
    for (MPI_Comm& copy : copies) {
      talkers.emplace_back([&copy] {
        pass_round_and_sum(copy);
        for (const bool allocated : {false, true}) use_window(copy, allocated);
        MPI_Comm_free(&copy);
      });
    }
    for (std::thread& talker : talkers) talker.join();
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
  };
  if (parent != MPI_COMM_NULL) return visit(MPI_COMM_NULL);
  std::array<MPI_Comm, 2> copies{};
  for (MPI_Comm& copy : copies) MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  std::thread second{visit, copies[1]};
  visit(copies[0]);
  second.join();
  for (MPI_Comm& copy : copies) MPI_Comm_free(&copy);
}

void last_words() {
  MPI_Comm other = meet(2);
  std::array<int, 2> words{rank_in(other), getpid()};
  if (parent != MPI_COMM_NULL) {
    for (int to = 0; to < 2; ++to) MPI_Send(words.data(), 2, MPI_INT, to, 1, other);
    return;
  }
  usleep(200'000);
  for (int from = 0; from < 2; ++from) {
    MPI_Recv(words.data(), 2, MPI_INT, from, 1, other, MPI_STATUS_IGNORE);
    EXPECT_EQ(words[0], from);
  }
}

void death() {
  MPI_Comm other = meet(2);
  if (parent != MPI_COMM_NULL) {
    if (rank_in(other) == 1) std::raise(SIGKILL);
    return;
  }
  MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
  const int code = MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 1, other, MPI_STATUS_IGNORE);
  int kind = 0;
  MPI_Error_class(code, &kind);
  EXPECT_EQ(kind, MPI_ERR_PROC_ABORTED);
  std::printf("noticed\n");
  MPI_Comm_set_errhandler(other, MPI_ERRORS_ARE_FATAL);
  MPI_Recv(nullptr, 0, MPI_INT, 1, 1, other, MPI_STATUS_IGNORE);
}

void deadlock() { MPI_Recv(nullptr, 0, MPI_INT, 0, 7, meet(1), MPI_STATUS_IGNORE); }

/// The one without TW_PORT prints its port. Each then waits for the other for ever.
void separate_jobs() {
  MPI_Comm other = MPI_COMM_NULL;
  std::array<char, MPI_MAX_PORT_NAME> port{};
  const bool first = rank_in(MPI_COMM_WORLD) == 0;
  if (const char* given = getenv("TW_PORT")) {
    MPI_Comm_connect(given, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
  } else {
    if (first) MPI_Open_port(MPI_INFO_NULL, port.data());
    if (first) std::puts(port.data());
    MPI_Comm_accept(port.data(), MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
  }
  if (first) std::puts("met");
  MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 7, other, MPI_STATUS_IGNORE);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{
      {"come-and-go", come_and_go}, {"threads", threads},
      {"last-words", last_words},   {"death", death},
      {"deadlock", deadlock},       {"separate", separate_jobs}};
  scenario = argc > 1 ? argv[1] : "";
  if (argc > 2) setenv("TAGWIRE_QUEUES", "2", 1);
  if (getenv("TW_REFUSE_COPIES") != nullptr) refuse_cross_memory_calls();
  int provided = 0;
  const int level = scenario == "threads" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  MPI_Init_thread(nullptr, nullptr, level, &provided);
  MPI_Comm_get_parent(&parent);
  scenarios.at(scenario)();
  MPI_Finalize();
  return testing::Test::HasFailure() ? 1 : 0;
}
