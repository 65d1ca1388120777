#include "fixture.hpp"

#include <unistd.h>

#include <array>
#include <cstring>
#include <set>

namespace {

std::set<std::string> flags;

class EndAtFailure : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed()) std::_Exit(1);
  }
};

}  // namespace

void PrintTo(Flavor flavor, std::ostream* out) {
  *out << std::array{"create", "allocate", "shared", "dynamic"}[static_cast<int>(flavor)];
}

Window::Window(Flavor flavor, MPI_Comm comm, MPI_Aint bytes, int unit, MPI_Info info) {
  Place place{0, unit};
  if (flavor == Flavor::create || flavor == Flavor::dynamic) {
    own_.resize(margin + bytes + margin);
    base_ = &own_[margin];
  }
  switch (flavor) {
    case Flavor::create: MPI_Win_create(base_, bytes, unit, info, comm, &win); break;
    case Flavor::allocate:
      MPI_Win_allocate(bytes, unit, info, comm, static_cast<void*>(&base_), &win);
      break;
    case Flavor::shared:
      MPI_Win_allocate_shared(bytes, unit, info, comm, static_cast<void*>(&base_), &win);
      break;
    case Flavor::dynamic:
      MPI_Win_create_dynamic(info, comm, &win);
      MPI_Win_attach(win, base_, bytes);
      MPI_Get_address(base_, &place.start);
      place.unit = 1;
  }
  if (bytes > 0) std::memset(base_, 0, bytes);
  int size = 0;
  MPI_Comm_size(comm, &size);
  places_.resize(size);
  MPI_Allgather(&place, 2, MPI_AINT, places_.data(), 2, MPI_AINT, comm);
}

Window::~Window() {
  if (win != MPI_WIN_NULL) {
    EXPECT_EQ(MPI_Win_free(&win), MPI_SUCCESS);
  }
  if (own_.empty()) return;
  own_.erase(own_.begin() + margin, own_.end() - margin);
  EXPECT_EQ(own_, std::vector<char>(2 * margin)) << "a byte beside the window was written";
}

void Flavors::SetUp() {
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  if (GetParam() == Flavor::shared) {
    MPI_Comm_free(&comm);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  }
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  next = (rank + 1) % size;
}

void Flavors::TearDown() { MPI_Comm_free(&comm); }

bool is_small() { return flags.contains("--small"); }

MPI_Group group_of(MPI_Comm comm, const std::vector<int>& ranks) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group some = MPI_GROUP_NULL;
  MPI_Comm_group(comm, &all);
  MPI_Group_incl(all, static_cast<int>(ranks.size()), ranks.data(), &some);
  MPI_Group_free(&all);
  return some;
}

std::string error_text(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.data();
}

std::int64_t fetch(const Window& window, int target, MPI_Aint offset, MPI_Op op,
                   std::int64_t operand) {
  std::int64_t found = -1;
  MPI_Fetch_and_op(&operand, &found, MPI_INT64_T, target, window.at(target, offset), op, window);
  MPI_Win_flush(target, window);
  return found;
}

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new EndAtFailure);
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  flags.insert(argv + 1, argv + argc);
  if (flags.contains("--refuse-copies")) refuse_cross_memory_calls();
  const int level = flags.contains("--thread-multiple") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, level, &provided);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
