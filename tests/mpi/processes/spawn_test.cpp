// Spawning, and communicators that span jobs. The first job has two ranks.
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <fstream>
#include <thread>

#include "tests/mpi/processes/fixture.hpp"

namespace {

namespace fs = std::filesystem;

struct Spawn : Processes {
  int try_spawn(const char* command, int count, MPI_Info info = MPI_INFO_NULL) {
    MPI_Comm children = world;
    codes.assign(4, -1);
    const int code =
        MPI_Comm_spawn(command, MPI_ARGV_NULL, count, info, 0, world, &children, codes.data());
    EXPECT_EQ(children, MPI_COMM_NULL);
    return code;
  }

  int attribute(int key) const {
    int* value = nullptr;
    int found = 0;
    MPI_Comm_get_attr(world, key, &value, &found);
    return found != 0 ? *value : -1;
  }

  std::vector<int> codes;
};

TEST_F(Spawn, EachProgramGetsItsArgumentsAndHints) {
  std::string odd = "a b; $(c) '*'";
  std::string empty;
  MPI_Comm others = parent;
  if (!is_child) {
    std::string name = fs::path{program}.filename();
    char* commands[] = {program.data(), name.data()};
    char* first[] = {this_case.data(), odd.data(), empty.data(), nullptr};
    char* second[] = {this_case.data(), nullptr};
    char** argvs[] = {first, second};
    const int maxprocs[] = {1, 4};
    const MPI_Info infos[] = {
        hints({{"env", "TW_ONE=1=2\nTW_TWO= "}, {"unknown", "ignored"}}),
        hints({{"path", "/nowhere:" + fs::path{program}.parent_path().string()},
               {"wdir", "/usr"},
               {"soft", "1,8:2:-3"},
               {"mpi_initial_errhandler", "MPI_ERRORS_RETURN"}})};
    codes.assign(6, -1);
    EXPECT_OK(rank == 1 ? MPI_Comm_spawn_multiple(2, commands, argvs, maxprocs, infos, 1, world,
                                                  &others, codes.data())
                        : MPI_Comm_spawn_multiple(-1, nullptr, nullptr, nullptr, nullptr, 1, world,
                                                  &others, codes.data()));
    EXPECT_EQ(codes, (std::vector<int>{0, 0, 0, MPI_ERR_SPAWN, MPI_ERR_SPAWN, -1}));
  }
  MPI_Comm_remote_size(others, &number);
  EXPECT_EQ(number, is_child ? 2 : 3);
  char directory[PATH_MAX]{};
  if (!is_child) fs::current_path().string().copy(directory, sizeof directory - 1);
  MPI_Bcast(directory, sizeof directory, MPI_CHAR,
            is_child    ? 0
            : rank == 0 ? MPI_ROOT
                        : MPI_PROC_NULL,
            others);
  EXPECT_GE(attribute(MPI_UNIVERSE_SIZE), is_child ? 3 : 2);
  if (is_child) {
    const std::vector<std::string> argv = testing::internal::GetArgvs();
    EXPECT_EQ(std::vector(argv.begin() + 2, argv.end()),
              (rank == 0 ? std::vector{odd, empty} : std::vector<std::string>{}));
    EXPECT_EQ(attribute(MPI_APPNUM), std::min(rank, 1));
    EXPECT_EQ(fs::current_path(), rank == 0 ? directory : "/usr");
    EXPECT_STREQ(std::getenv("TW_ONE"), rank == 0 ? "1=2" : nullptr);
    EXPECT_STREQ(std::getenv("TW_TWO"), rank == 0 ? " " : nullptr);
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_get_errhandler(parent, &handler);
    EXPECT_EQ(handler, rank == 0 ? MPI_ERRORS_ARE_FATAL : MPI_ERRORS_RETURN);
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_get_name(parent, name, &number);
    EXPECT_STREQ(name, "MPI_COMM_PARENT");
  }
  EXPECT_OK(MPI_Comm_disconnect(&others));
  MPI_Comm_dup(world, &others);  // It may take the parent's slot.
  MPI_Comm_get_parent(&parent);
  EXPECT_EQ(parent, MPI_COMM_NULL);
}

TEST_F(Spawn, AFailureIsAnErrorOnAllParentsWhoCanTryAgain) {
  if (!is_child) {
    expect_error(try_spawn("./no such program", 2), MPI_ERR_SPAWN, "./no such program");
    EXPECT_EQ(codes, (std::vector<int>{MPI_ERR_SPAWN, MPI_ERR_SPAWN, -1, -1}));
    expect_error(try_spawn("true", 1), MPI_ERR_SPAWN, "true");
    expect_error(try_spawn("true", 1, hints({{"wdir", "/no/where"}})), MPI_ERR_SPAWN, "/no/where");
    expect_error(try_spawn("true", 0), MPI_ERR_SPAWN, "no processes");
    expect_error(try_spawn("true", 2, hints({{"soft", "3:9"}})), MPI_ERR_SPAWN, "soft");
    expect_error(try_spawn("true", 2, hints({{"soft", "1:x"}})), MPI_ERR_INFO_VALUE, "soft=1:x");
    expect_error(try_spawn("true", 2, hints({{"env", "A"}})), MPI_ERR_INFO_VALUE, "NAME=value");
    expect_error(try_spawn("true", -1), MPI_ERR_ARG, "maxprocs -1");
    expect_error(try_spawn(nullptr, 1), MPI_ERR_ARG, "command");
  }
  EXPECT_EQ(sum_over(spawn(1), 1), is_child ? 2 : 1);
}

TEST_F(Spawn, TheLastMessageOfAChildThatHasEndedArrives) {
  MPI_Comm others = spawn(1);
  if (is_child) {
    const int pid = getpid();
    for (int to : {0, 1}) EXPECT_OK(MPI_Send(&pid, 1, MPI_INT, to, 0, others));
    return;
  }
  std::this_thread::sleep_for(std::chrono::milliseconds{200});
  EXPECT_OK(MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 0, others, &status));
  EXPECT_GT(number, 0);
}

struct AcrossJobs : Processes {
  MPI_Comm inter = spawn(3);
  MPI_Comm all = merged(inter);
  int own = rank_in(all);
};

TEST_F(AcrossJobs, CollectivesGoOnInASharedSegment) {
  EXPECT_EQ(own, is_child ? 2 + rank : rank);
  EXPECT_EQ(sum_over(inter, own), is_child ? 1 : 9);
  for (int round = 0; round < 300; ++round) ASSERT_EQ(sum_over(all, own + round), 10 + 5 * round);
  constexpr int part = 50'000;
  const std::vector<int> out(5 * part, own);
  std::vector<int> in(out.size());
  EXPECT_OK(MPI_Alltoall(out.data(), part, MPI_INT, in.data(), part, MPI_INT, all));
  for (int from = 0; from < 5; ++from) EXPECT_EQ(std::ranges::count(in, from), part);
}

// Each job counts its communicators from the same number, and the children have made more.
TEST_F(Spawn, NoTwoCommunicatorsShareMessages) {
  std::vector<MPI_Comm> comms{spawn(2)};
  for (int i = 0; i < (is_child ? 20 : 2); ++i) MPI_Comm_dup(world, &comms.emplace_back());
  comms[0] = merged(comms[0]);
  for (int i = 0; i < 4; ++i) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(comms[0], &copy);
    comms.push_back(copy);
  }
  for (int i = 0; i < std::ssize(comms); ++i)
    MPI_Send(&i, 1, MPI_INT, rank_in(comms[i]), 0, comms[i]);
  for (auto i = std::ssize(comms); i-- > 0;) {
    MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], &status);
    EXPECT_EQ(number, i);
  }
}

TEST_F(AcrossJobs, GroupsMakeCommunicators) {
  MPI_Group everyone = MPI_GROUP_NULL;
  MPI_Group near = MPI_GROUP_NULL;
  MPI_Group far = MPI_GROUP_NULL;
  MPI_Comm_group(all, &everyone);
  MPI_Comm_group(world, &near);
  MPI_Comm_remote_group(inter, &far);
  MPI_Group rest = MPI_GROUP_NULL;
  MPI_Group_difference(everyone, near, &rest);
  MPI_Group_compare(rest, far, &number);
  EXPECT_EQ(number, MPI_IDENT);

  const int ranks[] = {4, 1, 2};
  MPI_Group some = MPI_GROUP_NULL;
  MPI_Group_incl(everyone, 3, ranks, &some);
  MPI_Comm made = MPI_COMM_NULL;
  EXPECT_OK(MPI_Comm_create(all, some, &made));
  EXPECT_EQ(made != MPI_COMM_NULL ? sum_over(made, own) : 0, own == 0 || own == 3 ? 0 : 7);
  if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
  EXPECT_OK(MPI_Comm_split(all, own % 2, -own, &made));
  EXPECT_EQ(rank_in(made), (4 - own) / 2);
  EXPECT_EQ(sum_over(made, own), own % 2 == 0 ? 6 : 4);
  MPI_Comm_free(&made);
  MPI_Comm_split_type(all, MPI_COMM_TYPE_RESOURCE_GUIDED, 0,
                      hints({{"mpi_pset_name", "mpi://WORLD"}}), &made);
  MPI_Comm_compare(made, world, &number);
  EXPECT_EQ(number, MPI_CONGRUENT);
  MPI_Comm_split_type(all, MPI_COMM_TYPE_RESOURCE_GUIDED, 0,
                      hints({{"mpi_pset_name", "mpi://SELF"}}), &made);
  EXPECT_EQ(size_of(made), 1);

  // The groups alone now keep the other job's processes known.
  MPI_Comm_free(&all);
  EXPECT_OK(MPI_Comm_disconnect(&inter));
  EXPECT_OK(MPI_Comm_create_from_group(everyone, "a", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made));
  EXPECT_EQ(sum_over(made, own), 10);
  EXPECT_OK(MPI_Intercomm_create_from_groups(near, 0, far, 0, "b", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                             &inter));
  EXPECT_OK(MPI_Intercomm_merge(inter, 0, &made));
  EXPECT_EQ(sum_over(made, 1 << rank_in(made)), 31);
}

TEST_F(AcrossJobs, WindowsReachEveryone) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  EXPECT_EQ(size_of(node), 5);
  for (const bool shared : {false, true}) {
    int* base = nullptr;
    MPI_Win win = MPI_WIN_NULL;
    EXPECT_OK((shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(
        sizeof(int), sizeof(int), MPI_INFO_NULL, all, &base, &win));
    *base = 0;
    MPI_Barrier(all);
    for (int target = 0; target < 5; ++target) {
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
      MPI_Accumulate(&own, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, win);
      MPI_Win_unlock(target, win);
    }
    MPI_Win_fence(0, win);
    EXPECT_EQ(*base, 10);
    EXPECT_OK(MPI_Win_free(&win));
  }
}

TEST_F(AcrossJobs, AFileIsWrittenTogether) {
  MPI_File file = MPI_FILE_NULL;
  EXPECT_OK(MPI_File_open(all, "together", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
  EXPECT_OK(MPI_File_write_ordered(file, &own, 1, MPI_INT, &status));
  MPI_Datatype spread = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, 5 * sizeof(int), &spread);
  MPI_Type_commit(&spread);
  MPI_File_set_view(file, (5 + own) * sizeof(int), MPI_INT, spread, "native", MPI_INFO_NULL);
  const int later[] = {5 + own, 10 + own};
  EXPECT_OK(MPI_File_write_all(file, later, 2, MPI_INT, &status));
  EXPECT_OK(MPI_File_close(&file));
  MPI_Barrier(all);
  std::vector<int> found(15);
  std::ifstream{"together"}.read(reinterpret_cast<char*>(found.data()), 15 * sizeof(int));
  for (int i = 0; i < 15; ++i) EXPECT_EQ(found[i], i);
}

// Rank 0 spawns one job and rank 1 another. No child has heard of the other parent or its children.
TEST_F(Spawn, LeadersIntroduceProcessesThatHaveNeverMet) {
  MPI_Comm family = merged(spawn(1 + rank, MPI_COMM_SELF));
  MPI_Comm inter = MPI_COMM_NULL;
  EXPECT_OK(MPI_Intercomm_create(family, 0, is_child ? MPI_COMM_NULL : world, peer, 7, &inter));
  const int others = 5 - size_of(family);
  std::vector<int> heard(others);
  const int own = rank_in(family);
  EXPECT_OK(MPI_Allgather(&own, 1, MPI_INT, heard.data(), 1, MPI_INT, inter));
  for (int from = 0; from < others; ++from) {
    EXPECT_EQ(heard[from], from);
    EXPECT_OK(
        MPI_Sendrecv(&own, 1, MPI_INT, from, 0, &number, 1, MPI_INT, from, 0, inter, &status));
    EXPECT_EQ(number, from);
  }
  MPI_Comm all = MPI_COMM_NULL;
  EXPECT_OK(MPI_Intercomm_merge(inter, 0, &all));
  EXPECT_EQ(sum_over(all, 1 << rank_in(all)), 31);
}

struct SpawnThreads : Processes {
  SpawnThreads() : Processes(MPI_THREAD_MULTIPLE) {}
};

TEST_F(SpawnThreads, EachThreadGetsItsOwnChild) {
  const auto talk = [&](int value) {
    MPI_Comm others = spawn(1, MPI_COMM_SELF);
    if (is_child) value = sum_over(others, 0);
    if (!is_child) sum_over(others, value);
    EXPECT_EQ(sum_over(others, value), value);
    EXPECT_OK(MPI_Comm_disconnect(&others));
  };
  std::thread second = is_child ? std::thread{[] {}} : std::thread{talk, 10 + rank};
  talk(20 + rank);
  second.join();
}

struct Survival : AcrossJobs {};

// Under --keep-going. Some ranks hear of the death from another, who has its own number for the
// dead.
TEST_F(Survival, AllNameTheSameDeadProcess) {
  MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
  MPI_Barrier(all);
  if (own == 0) raise(SIGKILL);
  const int code = MPI_Scan(&own, &number, 1, MPI_INT, MPI_SUM, all);
  expect_error(code, MPI_ERR_PROC_ABORTED, "rank 0");
  EXPECT_EQ(text_of(code).find("rank 0 of job") != std::string::npos, is_child) << text_of(code);
  MPI_Comm_disconnect(&inter);
  EXPECT_EQ(inter, MPI_COMM_NULL);
}

struct Endurance : Processes {
  static std::map<std::string, long> holdings() {
    const auto entries = [](const char* path) {
      return std::distance(fs::directory_iterator{path}, fs::directory_iterator{});
    };
    std::ifstream maps{"/proc/self/maps"};
    long shared_mappings = 0;
    for (std::string line; std::getline(maps, line);)
      shared_mappings += line.find("memfd:") != std::string::npos ? 1 : 0;
    return {{"descriptors", entries("/proc/self/fd")},
            {"threads", entries("/proc/self/task")},
            {"shared mappings", shared_mappings},
            {"heap", mallinfo2().uordblks}};
  }

  void round() {
    MPI_Comm others = spawn(1);
    MPI_Comm all = merged(others);
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm_group(all, &group);
    EXPECT_EQ(sum_over(all, 1), 3);
    MPI_Group_free(&group);
    MPI_Comm_free(&all);
    EXPECT_OK(MPI_Comm_disconnect(&others));
  }
};

TEST_F(Endurance, SpawnsLeakNothing) {
  round();
  if (is_child) return;
  const int rounds = std::stoi(std::getenv("TW_SPAWNS"));
  for (int i = 0; i < 5; ++i) round();
  std::map<std::string, long> limits = holdings();
  limits["heap"] += 16 << 10;
  limits["descriptors"] += 2;  // Some are opened once, on first use.
  for (int i = 0; i < rounds; ++i) round();
  // The last children take a moment to end.
  const auto within_limits = [&] {
    return std::ranges::all_of(holdings(), [&](auto& it) { return it.second <= limits[it.first]; });
  };
  for (const double end = MPI_Wtime() + 10; !within_limits() && MPI_Wtime() < end;)
    MPI_Iprobe(MPI_ANY_SOURCE, 0, world, &number, &status);
  EXPECT_TRUE(within_limits()) << testing::PrintToString(holdings()) << " against "
                               << testing::PrintToString(limits);
}

}  // namespace
