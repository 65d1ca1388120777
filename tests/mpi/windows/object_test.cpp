// What a window knows of itself, what it costs, and how large it may be.
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

#include "fixture.hpp"

namespace {

template <class T>
T* attribute(MPI_Win win, int key) {
  T* value = nullptr;
  int found = 0;
  MPI_Win_get_attr(win, key, static_cast<void*>(&value), &found);
  return found != 0 ? value : nullptr;
}

std::string hint(MPI_Win win, const char* key) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Win_get_info(win, &info);
  std::array<char, 64> value{};
  int room = value.size();
  int found = 0;
  MPI_Info_get_string(info, key, &room, value.data(), &found);
  MPI_Info_free(&info);
  return value.data();
}

class Objects : public Flavors {};
FOR_EACH_FLAVOR(Objects);

TEST_P(Objects, PredefinedAttributesAndTheGroup) {
  const Window window(GetParam(), comm, 8 + 8 * rank, 4);
  const bool dynamic = GetParam() == Flavor::dynamic;
  const std::array<int, 4> names{MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                 MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC};
  EXPECT_EQ(attribute<char>(window, MPI_WIN_BASE), dynamic ? nullptr : window.as<char>());
  EXPECT_EQ(*attribute<MPI_Aint>(window, MPI_WIN_SIZE), dynamic ? 0 : 8 + 8 * rank);
  EXPECT_EQ(*attribute<int>(window, MPI_WIN_DISP_UNIT), dynamic ? 1 : 4);
  EXPECT_EQ(*attribute<int>(window, MPI_WIN_CREATE_FLAVOR), names[static_cast<int>(GetParam())]);
  EXPECT_EQ(*attribute<int>(window, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Win_get_group(window, &group);
  int place = -1;
  MPI_Group_rank(group, &place);
  EXPECT_EQ(place, rank);
  MPI_Group_free(&group);
}

TEST_P(Objects, AttributesAreDeletedWhenReplacedAndWithTheirWindow) {
  std::array<int, 3> deletions{};
  const auto count = [](MPI_Win, int, void* value, void*) -> int {
    ++*static_cast<int*>(value);
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count, &key, nullptr);
  {
    const Window window(GetParam(), comm, 8);
    MPI_Win_set_attr(window, key, deletions.data());
    MPI_Win_set_attr(window, key, &deletions[1]);
    EXPECT_EQ(attribute<int>(window, key), &deletions[1]);
    MPI_Win_delete_attr(window, key);
    EXPECT_EQ(attribute<int>(window, key), nullptr);
    MPI_Win_set_attr(window, key, &deletions[2]);
    MPI_Win_free_keyval(&key);
    EXPECT_EQ(deletions, (std::array{1, 1, 0}));
  }
  EXPECT_EQ(deletions, (std::array{1, 1, 1}));
}

TEST_P(Objects, ElementsBeyondTheOperandsAreOnlyFetched) {
  constexpr int count = 8;
  const Window window(GetParam(), comm, count * sizeof(int));
  MPI_Datatype spread = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spread);
  MPI_Type_commit(&spread);
  using Ints = std::array<int, count>;
  const Ints operands{1, 2, 3, 4, 5, 6, 7, 8};
  const auto replace = [&](int given, MPI_Datatype type) {
    Ints before{};
    MPI_Get_accumulate(operands.data(), given, type, before.data(), count, MPI_INT, next,
                       window.at(next), count, MPI_INT, MPI_REPLACE, window);
    MPI_Win_flush(next, window);
    return before;
  };
  MPI_Win_lock_all(0, window);
  replace(count, MPI_INT);
  EXPECT_EQ(replace(4, spread), operands);
  EXPECT_EQ(replace(2, MPI_INT), (Ints{1, 3, 5, 7, 5, 6, 7, 8}));
  EXPECT_EQ(replace(0, MPI_INT), (Ints{1, 2, 5, 7, 5, 6, 7, 8}));
  EXPECT_EQ(replace(0, MPI_INT), (Ints{1, 2, 5, 7, 5, 6, 7, 8}));
  MPI_Win_unlock_all(window);
  MPI_Type_free(&spread);
}

TEST_P(Objects, HintsAndNames) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "accumulate_ops", "same_op");
  MPI_Info_set(info, "pigeons", "7");
  const Window window(GetParam(), comm, 8, 1, info);
  EXPECT_EQ(hint(window, "no_locks"), "false");
  EXPECT_EQ(hint(window, "accumulate_ordering"), "rar,raw,war,waw");
  EXPECT_EQ(hint(window, "pigeons"), "");
  MPI_Info_delete(info, "accumulate_ops");
  MPI_Info_set(info, "no_locks", "true");
  MPI_Win_set_info(window, info);
  MPI_Info_free(&info);
  EXPECT_EQ(hint(window, "no_locks"), "true");
  EXPECT_EQ(hint(window, "accumulate_ops"), "same_op");

  std::array<char, MPI_MAX_OBJECT_NAME> name{'x'};
  int length = -1;
  MPI_Win_get_name(window, name.data(), &length);
  EXPECT_STREQ(name.data(), "");
  MPI_Win_set_name(window, "halo");
  MPI_Win_get_name(window, name.data(), &length);
  EXPECT_EQ(std::string(name.data(), length), "halo");
}

TEST_P(Objects, HandlersBelongToTheWindow) {
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const Window window(GetParam(), comm, 8);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Win_get_errhandler(window, &handler);
  EXPECT_EQ(handler, MPI_ERRORS_ARE_FATAL);
  static std::vector<std::pair<MPI_Win, int>> calls;
  calls.clear();
  struct Handler {
    static void note(MPI_Win* win, int* code, ...) { calls.emplace_back(*win, *code); }
  };
  MPI_Win_create_errhandler(Handler::note, &handler);
  MPI_Win_set_errhandler(window, handler);
  EXPECT_EQ(MPI_Comm_set_errhandler(comm, handler), MPI_ERR_ERRHANDLER);
  MPI_Errhandler_free(&handler);
  EXPECT_EQ(MPI_Win_complete(window), MPI_ERR_RMA_SYNC);
  EXPECT_EQ(MPI_Win_call_errhandler(window, MPI_ERR_OTHER), MPI_SUCCESS);
  EXPECT_EQ(calls, (decltype(calls){{window, MPI_ERR_RMA_SYNC}, {window, MPI_ERR_OTHER}}));
}

TEST_P(Objects, AWindowOutlivesItsCommunicatorAndKeepsItsOrder) {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(comm, 0, -rank, &reversed);
  const Window window(GetParam(), reversed, rank == 0 ? 8 : 0);
  MPI_Comm_free(&reversed);
  MPI_Win_lock_all(0, window);
  fetch(window, size - 1, 0, MPI_SUM, 1);
  MPI_Win_unlock_all(window);
  MPI_Barrier(comm);
  EXPECT_TRUE(rank != 0 || *window.as<std::int64_t>() == size);
}

class SharedMemory : public Flavors {};
INSTANTIATE_TEST_SUITE_P(, SharedMemory, testing::Values(Flavor::shared));

TEST_P(SharedMemory, PartsAreAdjacentAndTakeLoadsAndStores) {
  const Window window(Flavor::shared, comm, MPI_Aint{3} * rank);
  MPI_Win_fence(0, window);
  char* end = nullptr;
  for (int owner = 1; owner < size; ++owner) {
    MPI_Aint length = 0;
    int unit = 0;
    char* part = nullptr;
    MPI_Win_shared_query(window, owner == 1 ? MPI_PROC_NULL : owner, &length, &unit,
                         static_cast<void*>(&part));
    EXPECT_EQ(length, 3 * owner);
    EXPECT_TRUE(owner == 1 || part == end);
    end = part + length;
    if (owner == next) std::fill(part, end, owner);
  }
  MPI_Win_fence(0, window);
  EXPECT_EQ(std::string(window.as<char>(), std::size_t{3} * rank),
            std::string(std::size_t{3} * rank, rank));
}

TEST_P(SharedMemory, PartsThatMayBeApartHaveNoAddressIfEmpty) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "alloc_shared_noncontig", "true");
  const Window window(Flavor::shared, comm, rank % 2, 1, info);
  MPI_Info_free(&info);
  if (rank % 2 == 1) *window.as<char>() = 'x';
  MPI_Win_fence(0, window);
  MPI_Aint length = 0;
  int unit = 0;
  char* part = nullptr;
  MPI_Win_shared_query(window, next, &length, &unit, static_cast<void*>(&part));
  EXPECT_EQ(length, next % 2);
  EXPECT_TRUE(length == 0 ? part == nullptr : *part == 'x');
}

TEST_P(SharedMemory, NoRankStandsForTheFirstEvenIfItIsNotMapped) {
  const Window window(Flavor::create, comm, 10 + rank);
  MPI_Aint length = -1;
  int unit = 0;
  char* part = nullptr;
  MPI_Win_shared_query(window, MPI_PROC_NULL, &length, &unit, static_cast<void*>(&part));
  EXPECT_EQ(length, rank == 0 ? 10 : 0);
}

long entries_of(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

struct Holdings {
  long descriptors = entries_of("/proc/self/fd");
  long threads = entries_of("/proc/self/task");
  long mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  }();
  /// Zero under AddressSanitizer, which has a heap of its own and looks for leaks itself.
  std::size_t heap = mallinfo2().uordblks + mallinfo2().hblkhd;
  long shared_kib = [] {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "RssShmem:") continue;
    long kib = 0;
    status >> kib;
    return kib;
  }();
};

TEST(Costs, AJobWithNoWindowStartsNoThread) {
  std::vector<int> ones(1 << 20, 1);
  MPI_Allreduce(MPI_IN_PLACE, ones.data(), 1 << 20, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_EQ(Holdings{}.threads, 1);
}

TEST(Costs, TenThousandWindowsLeakNothing) {
  const auto make_and_free = [](int count) {
    for (int i = 0; i < count; ++i) {
      const Window window(flavors[i % 4], MPI_COMM_WORLD, 8 + i % 5 * 4000);
      MPI_Win_lock_all(0, window);
      fetch(window, i / 4 % 2, 0, MPI_SUM, 1);
      MPI_Win_unlock_all(window);
    }
  };
  make_and_free(400);
  const Holdings before;
  make_and_free(10000);
  const Holdings after;
  EXPECT_LE(after.descriptors, before.descriptors);
  EXPECT_LE(after.threads, before.threads + 1);  // One may be on its way out.
  EXPECT_LE(after.heap, before.heap + 10000 * std::size_t{16});
  EXPECT_LE(after.shared_kib, before.shared_kib + 4096);
#ifndef __SANITIZE_ADDRESS__
  EXPECT_LE(after.mappings, before.mappings + 8);
#endif
}

class Attachments : public Flavors {};
INSTANTIATE_TEST_SUITE_P(, Attachments, testing::Values(Flavor::dynamic));

/// In quadratic time this takes minutes.
TEST_P(Attachments, AHundredThousand) {
  constexpr int count = 100000;
  const std::clock_t began = std::clock();
  const Window window(Flavor::dynamic, comm, 8);
  std::vector<std::array<int, 2>> cells(count);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::minstd_rand{1});
  for (const int i : order) MPI_Win_attach(window, cells[i].data(), sizeof(int));
  std::vector<MPI_Aint> starts(size);
  MPI_Get_address(cells.data(), &starts[rank]);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, starts.data(), 1, MPI_AINT, comm);
  const auto put = [&](const int& value, MPI_Aint offset) {
    MPI_Put(&value, 1, MPI_INT, next, starts[next] + offset, 1, MPI_INT, window);
  };
  MPI_Win_lock_all(0, window);
  for (const int& i : order) put(i, MPI_Aint{8} * i);
  MPI_Win_flush_all(window);
  MPI_Barrier(comm);
  for (const int i : order) MPI_Win_detach(window, cells[i].data());
  MPI_Barrier(comm);

  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  put(size, 0);
  EXPECT_EQ(MPI_Win_flush(next, window), MPI_ERR_RMA_RANGE);
  MPI_Win_unlock_all(window);
  MPI_Barrier(comm);
  EXPECT_TRUE(std::ranges::all_of(order, [&](int i) { return cells[i] == std::array{i, 0}; }));
  EXPECT_LT(std::clock() - began, 30 * CLOCKS_PER_SEC);
}

/// Rank 1's window has 5 GiB, which take memory only where they are written.
class Sparse : public testing::Test {
 protected:
  static constexpr MPI_Aint bytes = MPI_Aint{5} << 30;
  static constexpr MPI_Aint unit = (MPI_Aint{1} << 31) + 8;

  Sparse() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create_c(memory, rank == 1 ? bytes : 0, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
  }
  ~Sparse() override {
    MPI_Win_free(&win);
    munmap(memory, bytes);
  }

  char* memory = static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  int rank = 0;
  MPI_Win win = MPI_WIN_NULL;
};

TEST_F(Sparse, OffsetsAndUnitsBeyondThirtyTwoBits) {
  const int five = 5;
  std::array<int, 3> seen{};
  if (rank == 0) MPI_Put_c(&five, 1, MPI_INT, 1, 2, 1, MPI_INT, win);
  MPI_Win_fence(0, win);
  if (rank == 0) {
    MPI_Accumulate_c(&five, 1, MPI_INT, 1, 2, 1, MPI_INT, MPI_SUM, win);
    MPI_Get_accumulate_c(&five, 1, MPI_INT, seen.data(), 1, MPI_INT, 1, 2, 1, MPI_INT, MPI_SUM,
                         win);
  }
  MPI_Win_fence(0, win);
  MPI_Get_c(&seen[1], 1, MPI_INT, 1, 2, 1, MPI_INT, win);
  MPI_Win_fence(0, win);
  std::memcpy(&seen[2], memory + 2 * unit, sizeof(int));
  EXPECT_EQ(seen, (std::array{rank == 0 ? 10 : 0, 15, rank == 1 ? 15 : 0}));
}

class Large : public Sparse {};

TEST_F(Large, CountsBeyondAnInt) {
  constexpr MPI_Count count = (MPI_Count{1} << 31) + 5;
  const auto holds = [&](char value) {
    return memory[0] == value && std::memcmp(memory, memory + 1, count - 1) == 0 &&
           memory[count] == 0;
  };
  if (rank == 0) std::memset(memory, 3, count);
  if (rank == 0) MPI_Put_c(memory, count, MPI_INT8_T, 1, 0, count, MPI_INT8_T, win);
  MPI_Win_fence(0, win);
  if (rank == 0) MPI_Accumulate_c(memory, count, MPI_INT8_T, 1, 0, count, MPI_INT8_T, MPI_SUM, win);
  MPI_Win_fence(0, win);
  if (rank == 0) MPI_Get_c(memory, count, MPI_INT8_T, 1, 0, count, MPI_INT8_T, win);
  MPI_Win_fence(0, win);
  EXPECT_TRUE(holds(6));
}

}  // namespace
