// Collectives in a shared segment, through MPI's calls alone. test_shared.py looks at the counters.
#include <gtest/gtest.h>
#include <mpi.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <vector>

namespace {

enum class Form { blocking, nonblocking, persistent };

class Shared : public testing::Test {
 protected:
  Shared() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
  }
  ~Shared() override { MPI_Finalize(); }

  /// Enough for the communicator to ask for a segment.
  void use(MPI_Comm comm) const {
    if (comm != world) gather_to_all(comm, 2 << 20);
    for (int call = 0; call < 10; ++call) MPI_Barrier(comm);
  }

  void gather_to_all(MPI_Comm comm, int bytes) const {
    static std::vector<char> all(3 << 20);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, all.data(), bytes / size + 1, MPI_CHAR, comm);
  }

  static int segments_mapped() {
    std::ifstream maps{"/proc/self/maps"};
    std::set<std::string> names;
    for (std::string line; std::getline(maps, line);) {
      const std::size_t name = line.find("/memfd:tagwire");
      if (name != std::string::npos) names.insert(line.substr(name));
    }
    return static_cast<int>(names.size());
  }

  /// Runs each collective twice, the second time with `change` added to its data. It has `count`
  /// numbers in a part. `in` and `out` hold all parts.
  void check_all(Form form, int count, int* in, int* out) const {
    const int all = count * size;
    const int root = count % size;
    int run = 0;
    int calls = 0;
    const auto value = [&](int from, int at) {
      return from * 1000003 + at * 7 + run * change + 2 * calls;
    };
    const auto sum = [&](int at) { return value(0, at) * size + 1000003 * size * (size - 1) / 2; };
    const auto check = [&](const char* name, auto blocking, auto nonblocking, auto init,
                           int results, const auto& expected, auto... arguments) {
      MPI_Request request = MPI_REQUEST_NULL;
      if (form == Form::persistent) init(arguments..., world, MPI_INFO_NULL, &request);
      ++calls;
      for (run = 0; run < 2; ++run) {
        for (int at = 0; at < all; ++at) in[at] = out[at] = value(rank, at);
        int code = form == Form::blocking      ? blocking(arguments..., world)
                   : form == Form::nonblocking ? nonblocking(arguments..., world, &request)
                                               : MPI_Start(&request);
        code |= MPI_Wait(&request, MPI_STATUS_IGNORE);
        // A rank that has returned must have no more readers.
        std::fill_n(in, all, -1);
        int wrong = 0;
        for (int at = 0; at < results; ++at) wrong += out[at] != expected(at) ? 1 : 0;
        EXPECT_TRUE(code == MPI_SUCCESS && wrong == 0) << name << " of " << count;
      }
      if (form == Form::persistent) MPI_Request_free(&request);
    };
    const auto of_root = [&](int at) { return value(root, at); };
    const auto scattered = [&](int at) { return value(root, rank * count + at); };
    const auto gathered = [&](int at) { return value(at / count, at % count); };
    const auto swapped = [&](int at) { return value(at / count, rank * count + at % count); };
    const auto own_sum = [&](int at) { return sum(rank * count + at); };
    MPI_Datatype type = MPI_INT;
#define FORMS(Name, Iname) #Name, MPI_##Name, MPI_##Iname, MPI_##Name##_init
    check(FORMS(Barrier, Ibarrier), 0, sum);
    check(FORMS(Bcast, Ibcast), all, of_root, out, all, type, root);
    check(FORMS(Gather, Igather), rank == root ? all : 0, gathered, in, count, type, out, count,
          type, root);
    check(FORMS(Scatter, Iscatter), count, scattered, in, count, type, out, count, type, root);
    check(FORMS(Allgather, Iallgather), all, gathered, in, count, type, out, count, type);
    for (void* from : {static_cast<void*>(in), MPI_IN_PLACE}) {
      check(FORMS(Alltoall, Ialltoall), all, swapped, from, count, type, out, count, type);
      check(FORMS(Reduce, Ireduce), rank == root ? all : 0, sum, rank == root ? from : in, out, all,
            type, MPI_SUM, root);
      check(FORMS(Allreduce, Iallreduce), all, sum, from, out, all, type, MPI_SUM);
      check(FORMS(Reduce_scatter_block, Ireduce_scatter_block), count, own_sum, from, out, count,
            type, MPI_SUM);
    }
  }

  void check_every_length(Form form, bool mapped) const {
    use(world);
    for (const int count : {0, 1, 19, 700, 4097, 80001}) {
      const int all = count * size;
      std::vector<int> plain(2 * all + 1);
      int* memory = plain.data();
      if (mapped) MPI_Alloc_mem(plain.size() * 4, MPI_INFO_NULL, static_cast<void*>(&memory));
      check_all(form, count, memory, memory + all);
      if (mapped) MPI_Free_mem(memory);
    }
  }

  MPI_Comm world = MPI_COMM_WORLD;
  int rank = 0;
  int size = 0;
  int change = 1;
};

TEST_F(Shared, Blocking) { check_every_length(Form::blocking, false); }
TEST_F(Shared, Nonblocking) { check_every_length(Form::nonblocking, false); }
TEST_F(Shared, Persistent) { check_every_length(Form::persistent, false); }

// Whether fresh data is lent depends on where the ranks run, but unchanged data always is.
TEST_F(Shared, Mapped) {
  change = 0;
  check_every_length(Form::blocking, true);
}

TEST_F(Shared, MappedOnSomeRanks) { check_every_length(Form::nonblocking, rank % 2 == 1); }

TEST_F(Shared, Unchanged) {
  change = 0;
  check_every_length(Form::nonblocking, false);
  check_every_length(Form::blocking, rank == 1);
}

TEST_F(Shared, PartsOfDifferentLengths) {
  use(world);
  std::vector<int> counts(size);
  std::vector<int> places(size + 1);
  for (int each = 0; each < size; ++each) {
    counts[each] = std::array{70001, 0, 3, 9000}.at(each % 4);
    places[each + 1] = places[each] + counts[each];
  }
  std::vector<int> all(places[size]);
  std::vector<int> mine(counts[rank] + 1);
  for (int at = 0; at < places[size]; ++at) all[at] = at;
  MPI_Reduce_scatter(all.data(), mine.data(), counts.data(), MPI_INT, MPI_SUM, world);
  MPI_Allgatherv(mine.data(), counts[rank], MPI_INT, all.data(), counts.data(), places.data(),
                 MPI_INT, world);
  for (int at = 0; at < places[size]; ++at) ASSERT_EQ(all[at], at * size);
}

// Some of them set the segment up, and the communicator is gone before any has finished.
TEST_F(Shared, ManyAtOnce) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world, &comm);
  std::vector<int> numbers(1000);
  std::vector<MPI_Request> requests(numbers.size());
  for (int i = 0; i < std::ssize(numbers); ++i) {
    numbers[i] = i + rank;
    i % 2 == 0 ? MPI_Iallreduce(MPI_IN_PLACE, &numbers[i], 1, MPI_INT, MPI_MAX, comm, &requests[i])
               : MPI_Ibcast(&numbers[i], 1, MPI_INT, size - 1, comm, &requests[i]);
    if (i == 350) MPI_Barrier(comm);
  }
  MPI_Comm_free(&comm);
  MPI_Waitall(std::ssize(requests), requests.data(), MPI_STATUSES_IGNORE);
  for (int i = 0; i < std::ssize(numbers); ++i) ASSERT_EQ(numbers[i], i + size - 1);
}

// There are more of them than may have a segment.
TEST_F(Shared, PersistentRequestsStartInAnyOrder) {
  std::array<int, 40> numbers{};
  std::array<MPI_Request, 40> requests{};
  for (int i = 0; i < 40; ++i) {
    MPI_Allreduce_init(MPI_IN_PLACE, &numbers[i], 1, MPI_INT, MPI_MAX, world, MPI_INFO_NULL,
                       &requests[i]);
  }
  if (rank % 2 == 1) std::ranges::reverse(requests);
  for (int run = 0; run < 3; ++run) {
    for (int i = 0; i < 40; ++i) numbers[i] = run + i + rank;
    MPI_Startall(40, requests.data());
    MPI_Barrier(world);
    MPI_Waitall(40, requests.data(), MPI_STATUSES_IGNORE);
    for (int i = 0; i < 40; ++i) EXPECT_EQ(numbers[i], run + i + size - 1);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST_F(Shared, LengthsThatDifferAreAnErrorAndSpoilNothingLater) {
  use(world);
  std::vector<int> data(50000, rank);
  EXPECT_EQ(MPI_Bcast(data.data(), rank == 1 ? 2 : 50000, MPI_INT, 0, world),
            rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
  EXPECT_EQ(data[1], 0);
  EXPECT_EQ(data[2], rank == 1 ? 1 : 0);
  EXPECT_EQ(
      MPI_Allreduce(MPI_IN_PLACE, data.data(), rank == 1 ? 2 : 50000, MPI_INT, MPI_MAX, world),
      MPI_ERR_TRUNCATE);
  std::vector<int> memory(2 * 9000 * size);
  check_all(Form::blocking, 9000, memory.data(), memory.data() + 9000 * size);
}

TEST_F(Shared, SegmentsAreBoundedAndGivenBack) {
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, nullptr, 0, MPI_INT, world);
  use(world);
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  };
  const int mapped_before = segments_mapped();
  const auto descriptors_before = descriptors();
  for (int pass = 0; pass < 2; ++pass) {
    std::vector<MPI_Comm> comms(100);
    for (MPI_Comm& comm : comms) {
      MPI_Comm_dup(world, &comm);
      use(comm);
      int highest = rank;
      MPI_Allreduce(MPI_IN_PLACE, &highest, 1, MPI_INT, MPI_MAX, comm);
      EXPECT_EQ(highest, size - 1);
    }
    EXPECT_EQ(segments_mapped(), mapped_before + 31);
    EXPECT_EQ(descriptors(), descriptors_before);
    for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
    EXPECT_EQ(segments_mapped(), mapped_before);
  }
}

TEST_F(Shared, OnlyMuchUseEarnsASegment) {
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, nullptr, 0, MPI_INT, world);
  use(world);
  const int before = segments_mapped();
  const auto segments_after = [&](int bytes, int barriers) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(world, &comm);
    gather_to_all(comm, bytes);
    // Programs get away with receivers that have more room than the root fills.
    std::vector<char> data(1 << 20);
    MPI_Bcast(data.data(), rank == 0 ? 1 : std::ssize(data), MPI_CHAR, 0, comm);
    for (int call = 0; call < barriers; ++call) MPI_Barrier(comm);
    const int made = segments_mapped() - before;
    MPI_Comm_free(&comm);
    return made;
  };
  EXPECT_EQ(segments_after(0, 200), 0);
  EXPECT_EQ(segments_after(0, 300), 1);
  EXPECT_EQ(segments_after(1 << 20, 11), 0);
  EXPECT_EQ(segments_after(2 << 20, 1), 1);
}

// From before the segment is set up. The type of a request is freed while that runs.
TEST_F(Shared, EquivalentTypes) {
  MPI_Op add = MPI_OP_NULL;
  MPI_Op_create(
      [](void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
        for (int i = 0; i < *count; ++i) static_cast<int*>(inout)[i] += static_cast<int*>(in)[i];
      },
      1, &add);
  for (int call = 0; call < 24; ++call) {
    MPI_Op op = call % 2 == 0 ? add : MPI_SUM;
    const int count = call % 3 == 0 ? 20000 : 1;
    const bool duplicates = rank == call % size;
    MPI_Datatype type = MPI_INT;
    if (duplicates) MPI_Type_dup(MPI_INT, &type);
    const std::vector<int> ones(static_cast<std::size_t>(count) * size, 1);
    std::vector<int> sums(3 * ones.size());
    int* const sum = sums.data();
    MPI_Reduce(ones.data(), sum, count, type, op, 0, world);
    std::array<MPI_Request, 2> requests{};
    MPI_Iallreduce(ones.data(), sum + count, count, type, op, world, requests.data());
    MPI_Ireduce_scatter_block(ones.data(), &sums[2 * ones.size()], count, type, op, world,
                              &requests[1]);
    if (duplicates) MPI_Type_free(&type);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(std::ranges::count(sums, size), (rank == 0 ? 3 : 2) * count);
  }
  MPI_Op_free(&add);
}

// The first rank is late for each collective, so never waits in one. Yet it has to pack a message
// for the last rank. That says through a file when it has all, since a broadcast cannot tell.
TEST_F(Shared, ARankThatNeverWaitsMakesProgress) {
  use(world);
  constexpr int rows = 1 << 18;
  MPI_Datatype gaps = MPI_DATATYPE_NULL;
  MPI_Type_vector(rows, 1, 2, MPI_INT, &gaps);
  MPI_Type_commit(&gaps);
  std::vector<int> data(std::size_t{2} * rows);
  const std::filesystem::path folder = std::getenv("TW_FOLDER");
  for (int variant = 0; variant < 6; ++variant) {
    const auto form = static_cast<Form>(variant / 2);
    const bool bcast = variant % 2 == 1;
    const std::filesystem::path arrived = folder / std::to_string(variant);
    int done = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == Form::persistent) {
      bcast ? MPI_Bcast_init(&done, 1, MPI_INT, 0, world, MPI_INFO_NULL, &request)
            : MPI_Allreduce_init(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, world, MPI_INFO_NULL,
                                 &request);
    }
    const auto run = [&] {
      if (form == Form::persistent) {
        MPI_Start(&request);
      } else if (form == Form::nonblocking) {
        bcast ? MPI_Ibcast(&done, 1, MPI_INT, 0, world, &request)
              : MPI_Iallreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, world, &request);
      } else {
        bcast ? MPI_Bcast(&done, 1, MPI_INT, 0, world)
              : MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, world);
      }
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    };
    run();
    MPI_Request message = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Isend(data.data(), 1, gaps, size - 1, 0, world, &message);
    if (rank == size - 1) MPI_Irecv(data.data(), rows, MPI_INT, 0, 0, world, &message);
    for (int calls = 1; done == 0; ++calls) {
      int received = 0;
      if (rank == size - 1) MPI_Test(&message, &received, MPI_STATUS_IGNORE);
      if (received != 0) std::ofstream{arrived}.put('1');
      if (rank == 0) usleep(2000);
      done = rank == 0 && (std::filesystem::exists(arrived) || calls == 2000) ? 1 : 0;
      run();
    }
    EXPECT_TRUE(std::filesystem::exists(arrived)) << "variant " << variant;
    MPI_Wait(&message, MPI_STATUS_IGNORE);
    if (form == Form::persistent) MPI_Request_free(&request);
  }
  MPI_Type_free(&gaps);
}

TEST_F(Shared, OneRankThatCanHaveNoSegmentMakesAllUseMessages) {
  for (int call = 0; call < 3; ++call) MPI_Barrier(world);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{0, limit.rlim_max};
  if (rank == size - 1) setrlimit(RLIMIT_NOFILE, &none);
  // With no descriptor allowed, a rank cannot sleep either.
  for (int call = 0; call < 10; ++call) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(world, &request);
    for (int done = 0; done == 0;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
  setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<int> memory(2 * 700 * size);
  check_all(Form::blocking, 700, memory.data(), memory.data() + 700 * size);
}

// A sleeper that nobody woke would take a quarter of a second for each of these 60 waits.
TEST_F(Shared, WaitersSleepAndAreWoken) {
  use(world);
  std::vector<int> data(100000);
  const double start = MPI_Wtime();
  for (int call = 0; call < 60; ++call) {
    if (rank == call % size) usleep(10000);
    call % 3 == 0 ? MPI_Bcast(data.data(), 100000, MPI_INT, 0, world) : MPI_Barrier(world);
  }
  EXPECT_LT(MPI_Wtime() - start, 8);
  const std::clock_t before = std::clock();
  if (rank == 0) usleep(400000);
  MPI_Barrier(world);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 5);
}

}  // namespace
