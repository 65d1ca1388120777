// What the kernel refuses, and ranks that die.
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "faults.hpp"
#include "fixture.hpp"

namespace {

constexpr std::pair<int, int> classes[] = {
    {ENOSPC, MPI_ERR_NO_SPACE}, {EDQUOT, MPI_ERR_QUOTA}, {EIO, MPI_ERR_IO}};

class Failures : public Files {
 protected:
  static constexpr int piece = 50;

  [[nodiscard]] bool on_any_rank(bool holds) const {
    MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_CXX_BOOL, MPI_LOR, comm);
    return holds;
  }

  /// The ranks' pieces interleave, unless the form needs the same view on all.
  void view_for(const Form& form) {
    if (form.position != Form::shared) return view_lane(piece, size);
    ok(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
  }

  /// How many of this rank's first bytes are in the file.
  int arrived(const Form& form, const Bytes& data) {
    const Bytes found = stored();
    int count = 0;
    for (; count < std::ssize(data); ++count) {
      const std::size_t at = form.position == Form::shared
                                 ? rank * data.size() + count
                                 : (count / piece * size + rank) * piece + count % piece;
      if (at >= found.size() || found[at] != data[count]) break;
    }
    return count;
  }

  int access_in_rank_order(Way way, const Form& form, Bytes& data) {
    int code = MPI_SUCCESS;
    for (int turn = 0; turn < size; ++turn) {
      if (turn == rank) code = access(way, form, data);
      if (form.position == Form::shared && !form.collective) MPI_Barrier(comm);
    }
    return code;
  }

  /// A rank must be told if its data is not in the file. Gives whether any rank's is not.
  bool write_despite(const Faults& trouble, const Form& form, int length, int error_class) {
    SCOPED_TRACE(form.name);
    store({});
    view_for(form);
    Bytes data = pattern(length, rank);
    faults = trouble;
    const int code = access_in_rank_order(Way::write, form, data);
    faults = {};
    const int count = arrived(form, data);
    if (count < length || code != MPI_SUCCESS) expect_class(code, error_class, name);
    EXPECT_LE(moved, count) << "the status counts bytes that were lost";
    return on_any_rank(count < length);
  }
};

TEST_F(Failures, OfWritesReachEveryRankThatLostData) {
  int turn = 0;
  for (const char* aggregators : {"1", "4"}) {
    open(create, {{"cb_buffer_size", "1024"}, {"cb_nodes", aggregators}});
    for (const Form& form : forms) {
      // From the start, from the middle on, a few bytes, and the very last byte.
      for (const auto& [from, length] :
           {std::pair{0, 1 << 20}, {1501 * size, 1 << 20}, {2020, 70}, {3000 * size - 1, 1}}) {
        const auto [error, error_class] = classes[++turn % 3];
        const Faults trouble{.write_error = error, .from = from, .to = from + length};
        EXPECT_TRUE(write_despite(trouble, form, 3000, error_class));
      }
      EXPECT_FALSE(write_despite({}, form, 3000, MPI_SUCCESS));
    }
  }
}

TEST_F(Failures, OfOneRankReachThoseThatItWritesFor) {
  open(create, {{"cb_buffer_size", "1024"}});
  for (const Form& form : forms) {
    bool lost = false;
    for (int faulty = 0; faulty < size; ++faulty)
      lost |=
          write_despite({.write_error = rank == faulty ? EDQUOT : 0}, form, 3000, MPI_ERR_QUOTA);
    EXPECT_TRUE(lost);
  }
}

TEST_F(Failures, OfReadsAreNotTakenForTheEndOfTheFile) {
  store(pattern(3000 * size, 0));
  open(MPI_MODE_RDONLY, {{"cb_buffer_size", "1024"}});
  for (const Form& form : forms) {
    SCOPED_TRACE(form.name);
    view_for(form);
    Bytes data(3000);
    faults = {.read_error = EIO, .from = 2000, .to = 2000 + piece * size};
    const int code = access_in_rank_order(Way::read, form, data);
    faults = {};
    if (arrived(form, data) < 3000 || code != MPI_SUCCESS) expect_class(code, MPI_ERR_IO, name);
    EXPECT_TRUE(on_any_rank(code != MPI_SUCCESS));
  }
}

// Any rank may have written for the others.
TEST_F(Failures, OfSyncAndCloseReachEveryRank) {
  for (int turn = 0; turn < 3 * size; ++turn) {
    const auto [error, error_class] = classes[turn % 3];
    const int own_error = rank == turn / 3 ? error : 0;
    Bytes data = pattern(3000, rank);
    open(create, {{"cb_nodes", "4"}, {"cb_buffer_size", "1024"}});
    view_lane(piece, size);
    ok(access(Way::write, together, data));
    faults = {.sync_error = own_error};
    expect_class(MPI_File_sync(file), error_class, name);
    ok(access(Way::write, together, data));
    faults = {.close_error = own_error};
    expect_class(MPI_File_close(&file), error_class, name);
    faults = {};
    EXPECT_EQ(file, MPI_FILE_NULL);
  }
}

TEST_F(Failures, OfResizingReachEveryRank) {
  open();
  faults = {.resize_error = EDQUOT};
  expect_class(MPI_File_set_size(file, 100), MPI_ERR_QUOTA, name);
  faults = {.stutter = true};
  for (int length = 1; length < 5; ++length) ok(MPI_File_set_size(file, length));
}

TEST_F(Failures, AtTheLimitOnAFilesSize) {
  open();
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{8 << 20, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  view_lane(piece, size, small.rlim_cur - 1000);
  Bytes data = pattern(3000, rank);
  for (const Form& form : {alone, together})
    expect_class(access(Way::write, form, data), MPI_ERR_IO, name);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
}

/// The working directory holds 64 KiB.
class FullDisk : public Failures {};

TEST_F(FullDisk, IsReportedToEveryRankThatLostData) {
  for (const Hints& hints : {Hints{}, Hints{{"cb_buffer_size", "8192"}, {"cb_nodes", "1"}}}) {
    open(create, hints);
    for (const Form& form : forms) {
      EXPECT_TRUE(write_despite({}, form, 70000, MPI_ERR_NO_SPACE));
      EXPECT_FALSE(write_despite({}, form, 3000, MPI_SUCCESS));
    }
    expect_class(MPI_File_preallocate(file, 1 << 20), MPI_ERR_NO_SPACE, name);
  }
}

/// One rank dies, under --keep-going. Each case needs a job of its own.
class Deaths : public Files {
 protected:
  void prepare(int its_victim) {
    victim = its_victim;
    MPI_Comm_split(comm, rank == victim ? 1 : 0, 0, &living);
    open(create, {{"cb_buffer_size", "1024"}, {"cb_nodes", "4"}});
    view_lane(50, size);
  }

  /// The victim lingers, so that the others are likely to be waiting when it goes.
  void lose_the_victim() const {
    MPI_Barrier(comm);
    if (rank != victim) return;
    usleep(30000);
    std::raise(SIGKILL);
  }

  // Nobody finalizes early, which would end a wait that would otherwise hang.
  void TearDown() override {
    expect_class(MPI_File_close(&file), MPI_ERR_PROC_ABORTED);
    file = MPI_FILE_NULL;
    comm = living;
    MPI_Comm_rank(comm, &rank);
    Files::TearDown();
  }

  int victim = 0;
  MPI_Comm living = MPI_COMM_NULL;
  Bytes data = pattern(30000, 1);
};

TEST_F(Deaths, BeforeCollectiveCalls) {
  prepare(1);
  lose_the_victim();
  for (const Form& form : forms) {
    SCOPED_TRACE(form.name);
    if (form.position == Form::shared) continue;
    const bool waits = form.collective && form.timing != Form::nonblocking;
    for (const Way way : {Way::write, Way::read})
      expect_class(access(way, form, data), waits ? MPI_ERR_PROC_ABORTED : MPI_SUCCESS);
  }
  expect_class(MPI_File_sync(file), MPI_ERR_PROC_ABORTED);
}

TEST_F(Deaths, OfAnAggregator) {
  prepare(1);
  faults.die_in_write = rank == victim;
  expect_class(access(Way::write, together, data), MPI_ERR_PROC_ABORTED);
}

TEST_F(Deaths, InAnAtomicWrite) {
  prepare(1);
  ok(MPI_File_set_atomicity(file, 1));
  faults.die_in_write = rank == victim;
  if (rank != victim) usleep(30000);
  const int code = access(Way::write, alone, data);
  if (code != MPI_SUCCESS) expect_class(code, MPI_ERR_PROC_ABORTED);
}

TEST_F(Deaths, OfTheFirstRank) {
  prepare(0);
  ok(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
  lose_the_victim();
  expect_class(MPI_File_write_ordered(file, "a", 1, MPI_BYTE, &status), MPI_ERR_PROC_ABORTED);
  const int code = MPI_File_write_shared(file, "a", 1, MPI_BYTE, &status);
  if (code != MPI_SUCCESS) expect_class(code, MPI_ERR_PROC_ABORTED);
}

}  // namespace
