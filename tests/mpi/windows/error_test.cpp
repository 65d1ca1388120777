// Calls that are refused, and leave every window as it was.
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <new>
#include <numeric>
#include <optional>
#include <sstream>

#include "fixture.hpp"

namespace {

/// Makes one of this thread's allocations fail: the `nth` that has `bytes`, or any size if none.
struct Shortage {
  int nth = 0;
  std::size_t bytes = 0;
};
thread_local Shortage shortage;

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  const bool counts = shortage.nth > 0 && (shortage.bytes == 0 || shortage.bytes == bytes);
  void* memory = counts && --shortage.nth == 0 ? nullptr : std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc{};
  return memory;
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace {

class Errors : public Flavors {
 protected:
  static constexpr int bytes = 1000;
  static constexpr int accesses = 10;

  void SetUp() override {
    Flavors::SetUp();
    win = window.emplace(GetParam(), comm, bytes);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    data.fill(7);
  }

  void TearDown() override {
    MPI_Barrier(comm);
    EXPECT_EQ(std::count(window->as<char>(), window->as<char>() + bytes, 0), bytes);
    EXPECT_EQ(std::ranges::count(data, 7), std::ssize(data));
    window.reset();
    Flavors::TearDown();
  }

  /// Each call that reaches a target: on 24 bytes, or on 8 for the last two.
  int access(int which, MPI_Aint at) {
    MPI_Datatype type = MPI_INT64_T;
    std::int64_t* in = data.data();
    std::int64_t* out = &data[3];
    switch (which) {
      case 0: return MPI_Put(in, 3, type, next, at, 3, type, win);
      case 1: return MPI_Get(out, 3, type, next, at, 3, type, win);
      case 2: return MPI_Accumulate(in, 3, type, next, at, 3, type, MPI_SUM, win);
      case 3: return MPI_Get_accumulate(in, 3, type, out, 3, type, next, at, 3, type, MPI_SUM, win);
      case 4: return MPI_Rput(in, 3, type, next, at, 3, type, win, &request);
      case 5: return MPI_Rget(out, 3, type, next, at, 3, type, win, &request);
      case 6: return MPI_Raccumulate(in, 3, type, next, at, 3, type, MPI_SUM, win, &request);
      case 7:
        return MPI_Rget_accumulate(in, 3, type, out, 3, type, next, at, 3, type, MPI_SUM, win,
                                   &request);
      case 8: return MPI_Fetch_and_op(in, out, type, next, at, MPI_SUM, win);
      default: return MPI_Compare_and_swap(in, &zero, out, type, next, at, win);
    }
  }
  static int size_of(int which) { return which < 8 ? 24 : 8; }

  /// Only its owner knows the bounds of a dynamic window, so the error may come later.
  int outcome(int code) {
    if (GetParam() != Flavor::dynamic) return code;
    if (code == MPI_SUCCESS) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    return code == MPI_SUCCESS ? MPI_Win_flush(next, win) : code;
  }

  static void expect_named(int code, int error_class, MPI_Aint offset, int length) {
    const std::string text = error_text(code);
    EXPECT_EQ(code, error_class) << text;
    const auto has = [&](const std::string& words) { return text.find(words) != text.npos; };
    const std::string address = (std::ostringstream{} << std::hex << offset).str();
    EXPECT_TRUE(has(std::to_string(offset)) || has("0x" + address)) << text;
    EXPECT_TRUE(has(std::to_string(length) + " bytes")) << text;
  }

  void expect_no_epoch() {
    for (int which = 0; which < accesses; ++which) {
      const MPI_Aint at = window->at(next, 136);
      expect_named(access(which, at), MPI_ERR_RMA_SYNC, at, size_of(which));
    }
  }

  static void expect_unsynchronized(std::initializer_list<int> codes) {
    EXPECT_EQ(std::vector(codes), std::vector<int>(codes.size(), MPI_ERR_RMA_SYNC));
  }

  std::optional<Window> window;
  MPI_Win win = MPI_WIN_NULL;
  std::array<std::int64_t, 6> data{};
  std::int64_t zero = 0;
  MPI_Request request = MPI_REQUEST_NULL;
};
FOR_EACH_FLAVOR(Errors);

TEST_P(Errors, AnAccessOutsideTheWindow) {
  MPI_Win_lock_all(0, win);
  for (int which = 0; which < accesses; ++which) {
    SCOPED_TRACE(which);
    for (const int offset : {bytes - size_of(which) + 1, bytes, 1 << 20}) {
      const MPI_Aint at = window->at(next, offset);
      expect_named(outcome(access(which, at)), MPI_ERR_RMA_RANGE, at, size_of(which));
    }
    const int before = outcome(access(which, window->at(next, -8)));
    EXPECT_TRUE(before == MPI_ERR_DISP || before == MPI_ERR_RMA_RANGE) << error_text(before);
    EXPECT_EQ(outcome(access(which, std::numeric_limits<MPI_Aint>::max() - 3)), MPI_ERR_RMA_RANGE);
  }
  EXPECT_EQ(fetch(*window, next, bytes - 8), 0);
  EXPECT_EQ(MPI_Win_unlock_all(win), MPI_SUCCESS);
}

TEST_P(Errors, ADatatypeThatEndsOutsideTheWindow) {
  MPI_Win_lock_all(0, win);
  for (const int stride : {bytes / 16 + 1, -1}) {
    MPI_Datatype spread = MPI_DATATYPE_NULL;
    MPI_Type_vector(3, 1, stride, MPI_INT64_T, &spread);
    MPI_Type_commit(&spread);
    const MPI_Aint at = window->at(next, 8);
    EXPECT_EQ(outcome(MPI_Put(data.data(), 3, MPI_INT64_T, next, at, 1, spread, win)),
              MPI_ERR_RMA_RANGE);
    EXPECT_EQ(
        outcome(MPI_Accumulate(data.data(), 3, MPI_INT64_T, next, at, 1, spread, MPI_SUM, win)),
        MPI_ERR_RMA_RANGE);
    MPI_Type_free(&spread);
  }
  EXPECT_EQ(MPI_Win_unlock_all(win), MPI_SUCCESS);
}

TEST_P(Errors, ADisplacementWhoseOffsetWraps) {
  const Window wide(GetParam(), comm, bytes, 8);
  MPI_Win_set_errhandler(wide, MPI_ERRORS_RETURN);
  MPI_Win_lock_all(0, wide);
  const int code = MPI_Put(data.data(), 1, MPI_INT, next, MPI_Aint{1} << 61, 1, MPI_INT, wide);
  const int later = MPI_Win_unlock_all(wide);
  EXPECT_EQ(code == MPI_SUCCESS ? later : code, MPI_ERR_RMA_RANGE);
  MPI_Barrier(comm);
  EXPECT_EQ(*wide.as<int>(), 0);
}

TEST_P(Errors, AnAccessOutsideAnEpoch) {
  expect_no_epoch();
  MPI_Win_fence(0, win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  expect_no_epoch();
  MPI_Win_lock_all(0, win);
  MPI_Win_unlock_all(win);
  expect_no_epoch();
  MPI_Barrier(comm);

  // These epochs are for another target.
  MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
  if (size > 1) expect_no_epoch();
  MPI_Win_unlock(rank, win);
  MPI_Group self = group_of(comm, {rank});
  MPI_Win_post(self, 0, win);
  MPI_Win_start(self, 0, win);
  if (size > 1) expect_no_epoch();
  MPI_Win_complete(win);
  MPI_Win_wait(win);
  MPI_Group_free(&self);
  expect_no_epoch();
}

TEST_P(Errors, SynchronizationOutOfTurn) {
  int flag = 0;
  expect_unsynchronized({MPI_Win_unlock(next, win), MPI_Win_unlock_all(win), MPI_Win_complete(win),
                         MPI_Win_wait(win), MPI_Win_test(win, &flag), MPI_Win_flush(next, win),
                         MPI_Win_flush_all(win), MPI_Win_flush_local(next, win),
                         MPI_Win_flush_local_all(win)});
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
  expect_unsynchronized({MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_Win_lock_all(0, win),
                         MPI_Win_unlock_all(win), MPI_Win_start(MPI_GROUP_EMPTY, 0, win),
                         MPI_Win_fence(0, win), MPI_Win_free(&win)});
  EXPECT_EQ(MPI_Win_unlock(next, win), MPI_SUCCESS);
  MPI_Barrier(comm);
  MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
  MPI_Win_start(MPI_GROUP_EMPTY, 0, win);
  expect_unsynchronized({MPI_Win_post(MPI_GROUP_EMPTY, 0, win),
                         MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_Win_lock_all(0, win),
                         MPI_Win_free(&win)});
  EXPECT_EQ(MPI_Win_complete(win), MPI_SUCCESS);
  EXPECT_EQ(MPI_Win_wait(win), MPI_SUCCESS);
}

TEST_P(Errors, BadArguments) {
  const MPI_Aint at = window->at(next);
  void* in = data.data();
  void* out = &data[3];
  MPI_Op own = MPI_OP_NULL;
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) {}, 1, &own);
  EXPECT_EQ(MPI_Win_lock(-5, next, 0, win), MPI_ERR_LOCKTYPE);
  EXPECT_EQ(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK);
  EXPECT_EQ(MPI_Win_fence(-1, win), MPI_ERR_ASSERT);
  EXPECT_EQ(MPI_Win_post(MPI_GROUP_NULL, 0, win), MPI_ERR_GROUP);
  MPI_Win_lock_all(0, win);
  EXPECT_EQ(MPI_Put(in, 1, MPI_INT, size, at, 1, MPI_INT, win), MPI_ERR_RANK);
  EXPECT_EQ(MPI_Put(in, -1, MPI_INT, next, at, -1, MPI_INT, win), MPI_ERR_COUNT);
  EXPECT_EQ(MPI_Put(in, 1, MPI_INT, next, at, 1, MPI_DATATYPE_NULL, win), MPI_ERR_TYPE);
  EXPECT_NE(MPI_Put(in, 2, MPI_INT, next, at, 1, MPI_INT, win), MPI_SUCCESS);
  EXPECT_NE(MPI_Get(out, 1, MPI_INT, next, at, 2, MPI_INT, win), MPI_SUCCESS);
  EXPECT_EQ(MPI_Accumulate(in, 1, MPI_INT, next, at, 1, MPI_INT, own, win), MPI_ERR_OP);
  EXPECT_EQ(MPI_Accumulate(in, 1, MPI_FLOAT, next, at, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
  EXPECT_EQ(MPI_Accumulate(in, 1, MPI_INT, next, at, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE);
  EXPECT_EQ(MPI_Compare_and_swap(in, &zero, out, MPI_DOUBLE, next, at, win), MPI_ERR_TYPE);
  EXPECT_EQ(MPI_Accumulate(in, 0, MPI_BYTE, next, at, 0, MPI_BYTE, MPI_SUM, win), MPI_SUCCESS);
  EXPECT_EQ(MPI_Put(in, 1, MPI_INT, MPI_PROC_NULL, at, 1, MPI_INT, win), MPI_SUCCESS);
  EXPECT_EQ(MPI_Win_unlock_all(win), MPI_SUCCESS);
  MPI_Op_free(&own);

  const bool dynamic = GetParam() == Flavor::dynamic;
  EXPECT_EQ(MPI_Win_attach(win, window->as<char>() + 8, 8),
            dynamic ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR);
  EXPECT_NE(MPI_Win_detach(win, in), MPI_SUCCESS);
}

TEST_P(Errors, AWindowThatCannotBeMade) {
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const auto make = [&](MPI_Aint length, int unit) {
    void* base = nullptr;
    MPI_Win made = MPI_WIN_NULL;
    const auto allocate = GetParam() == Flavor::shared ? MPI_Win_allocate_shared : MPI_Win_allocate;
    return GetParam() == Flavor::create && length < bytes
               ? MPI_Win_create(data.data(), length, unit, MPI_INFO_NULL, comm, &made)
               : allocate(length, unit, MPI_INFO_NULL, comm, static_cast<void*>(&base), &made);
  };
  EXPECT_EQ(make(-1, 1), MPI_ERR_SIZE);
  EXPECT_EQ(make(8, 0), MPI_ERR_DISP);
  // One rank's lack of memory must not leave the others waiting.
  EXPECT_EQ(make(rank == 0 ? MPI_Aint{1} << 60 : bytes, 1), MPI_ERR_NO_MEM);
}

// The copies of a long hint are told from other allocations by their size.
TEST_P(Errors, OneRanksLackOfMemoryForItsHintsFailsAll) {
  const std::string value(777, 'x');
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "accumulate_ordering", value.c_str());
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Win made = MPI_WIN_NULL;
  int nth = 0;
  while (made == MPI_WIN_NULL) {
    ++nth;
    shortage = {rank == 0 ? nth : 0, value.size() + 1};
    const int code = MPI_Win_create_dynamic(info, comm, &made);
    shortage = {};
    EXPECT_EQ(code, made == MPI_WIN_NULL ? MPI_ERR_NO_MEM : MPI_SUCCESS);
  }
  EXPECT_GT(nth, 2);
  MPI_Win_free(&made);
  MPI_Info_free(&info);
}

TEST_P(Errors, AStartThatLacksMemoryLeavesNoTargetBehind) {
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  MPI_Group all = group_of(comm, ranks);
  int nth = 1;
  for (;; ++nth) {
    shortage = {nth};
    const int code = MPI_Win_start(all, 0, win);
    shortage = {};
    if (code == MPI_SUCCESS) break;
    EXPECT_EQ(code, MPI_ERR_NO_MEM);
    MPI_Win_start(MPI_GROUP_EMPTY, 0, win);
    EXPECT_EQ(MPI_Win_complete(win), MPI_SUCCESS);
  }
  EXPECT_GT(nth, 1);
  MPI_Win_post(all, 0, win);
  EXPECT_EQ(MPI_Win_complete(win), MPI_SUCCESS);
  EXPECT_EQ(MPI_Win_wait(win), MPI_SUCCESS);
  MPI_Group_free(&all);
}

// In a job of its own, whose heap has no room to spare for packing the origin.
TEST(NoMemory, GoesToTheWindowsHandler) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer ends a program whose allocation fails";
#endif
  constexpr int count = 1 << 20;
  const Window window(Flavor::dynamic, MPI_COMM_SELF, count);
  const std::vector<char> data(std::size_t{2} * count);
  MPI_Datatype spread = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, 2, MPI_BYTE, &spread);
  MPI_Type_commit(&spread);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  MPI_Win_lock_all(0, window);
  rlimit usual{};
  getrlimit(RLIMIT_AS, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_AS, &none);
  const int code = MPI_Put(data.data(), 1, spread, 0, window.at(0), count, MPI_BYTE, window);
  setrlimit(RLIMIT_AS, &usual);
  EXPECT_EQ(code, MPI_ERR_NO_MEM);
  EXPECT_EQ(MPI_Win_unlock_all(window), MPI_SUCCESS);
  MPI_Type_free(&spread);
}

}  // namespace
