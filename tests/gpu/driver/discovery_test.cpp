// When the driver is loaded and started, and how a program learns of it. Each case runs as a job of
// two ranks. TW_EXPECT_CUDA says whether the library should have a driver.
#include <gtest/gtest.h>
#include <mpi-ext.h>
#include <mpi.h>

#include <array>
#include <string>

#include "tests/gpu/gpu_buffer.hpp"

namespace tagwire::test {
namespace {

constexpr const char* kinds_key = "mpi_memory_alloc_kinds";
constexpr const char* assert_key = "mpi_assert_memory_alloc_kinds";

bool expects_cuda() { return std::getenv("TW_EXPECT_CUDA") != nullptr; }

std::string usual_kinds() {
  return expects_cuda() ? "mpi,system,cuda,cuda:device,cuda:managed,cuda:host" : "mpi,system";
}

std::string value_in(MPI_Info info, const char* key) {
  std::array<char, MPI_MAX_INFO_VAL> value{"absent"};
  int room = value.size();
  int found = 0;
  MPI_Info_get_string(info, key, &room, value.data(), &found);
  return value.data();
}

template <class Handle>
std::string hint_of(int (*get_info)(Handle, MPI_Info*), Handle handle, const char* key) {
  MPI_Info info = MPI_INFO_NULL;
  get_info(handle, &info);
  std::string value = value_in(info, key);
  MPI_Info_free(&info);
  return value;
}

/// The values of `key` for a communicator, a window and a file, all made from `parent` with `info`.
std::array<std::string, 3> hints_of_children(MPI_Comm parent, MPI_Info info, const char* key) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Win win = MPI_WIN_NULL;
  MPI_File file = MPI_FILE_NULL;
  MPI_Comm_dup_with_info(parent, info, &comm);
  MPI_Win_create_dynamic(info, parent, &win);
  MPI_File_open(parent, "/proc/self/exe", MPI_MODE_RDONLY, info, &file);
  std::array values{hint_of(MPI_Comm_get_info, comm, key), hint_of(MPI_Win_get_info, win, key),
                    hint_of(MPI_File_get_info, file, key)};
  MPI_File_close(&file);
  MPI_Win_free(&win);
  MPI_Comm_free(&comm);
  return values;
}

std::array<std::string, 3> thrice(const std::string& value) { return {value, value, value}; }

TEST(Discovery, TheQueriesAndTheKinds) {
  EXPECT_EQ(MPIX_Query_cuda_support(), expects_cuda());
  MPI_Init(nullptr, nullptr);
  EXPECT_EQ(MPIX_CUDA_AWARE_SUPPORT * MPIX_Query_cuda_support(), expects_cuda());
  EXPECT_EQ(MPIX_Query_rocm_support() + MPIX_Query_hip_support(), 0);
  EXPECT_EQ(value_in(MPI_INFO_ENV, kinds_key), usual_kinds());
  EXPECT_EQ(hints_of_children(MPI_COMM_WORLD, MPI_INFO_NULL, kinds_key), thrice(usual_kinds()));

  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  for (const auto& [kinds, supported] : {std::pair{"system,mpi:alloc_mem", true},
                                         {"cuda:device", expects_cuda()},
                                         {"system,rocm:device", false}}) {
    MPI_Info_set(info, assert_key, kinds);
    EXPECT_EQ(hints_of_children(MPI_COMM_WORLD, info, assert_key),
              thrice(supported ? kinds : "absent"));
  }

  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Info_set(info, kinds_key, "system,level_zero,,mpi:win_allocate,cuda:nonsense");
  MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  const std::string granted = usual_kinds() + ",mpi:win_allocate";
  EXPECT_EQ(hint_of(MPI_Session_get_info, session, kinds_key), granted);
  EXPECT_EQ(hints_of_children(comm, MPI_INFO_NULL, kinds_key), thrice(granted));
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
  MPI_Info_free(&info);
  MPI_Finalize();
}

int start_mpi() {
  int rank = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

void swap_with_peer(int rank, const void* out, void* in, int count) {
  MPI_Sendrecv(out, count, MPI_INT, 1 - rank, 0, in, count, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

TEST(Discovery, AHostJobDoesNotStartCuda) {
  const int rank = start_mpi();
  std::vector<int> out(1 << 18, rank);
  std::vector<int> in(1 << 18);
  for (const int count : {1, 1 << 18}) swap_with_peer(rank, out.data(), in.data(), count);
  MPI_Allreduce(out.data(), in.data(), 100, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_EQ(MPIX_Query_cuda_support(), expects_cuda());
  MPI_Finalize();
  void* library = dlopen(cuda::library_name, RTLD_NOW | RTLD_NOLOAD);
  ASSERT_EQ(library != nullptr, expects_cuda());
  if (library == nullptr) return;
  cuda::Api api;
  int devices = 0;
  ASSERT_EQ(api.load(library), nullptr);
  EXPECT_EQ(api.cuDeviceGetCount(&devices), cuda::not_initialized);
}

TEST(Switch, NoPointerIsLookedUp) {
  if (model_record() == nullptr) GTEST_SKIP() << "only the model keeps records";
  const GpuBuffer started(4);
  const int rank = start_mpi();
  int sum = 0;
  swap_with_peer(rank, &rank, &sum, 1);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  ModelRecord record{};
  model_record()(&record);
  EXPECT_EQ(record.pointer_queries > 0, expects_cuda());
}

TEST(Lifetime, CudaStartsAfterMpiAndIsResetBeforeItEnds) {
  const int rank = start_mpi();
  int theirs = 0;
  swap_with_peer(rank, &rank, &theirs, 1);
  for (int round = 0; round < 3; ++round) {
    for (const int count : {1, 700'000}) {
      GpuBuffer out(count * sizeof(int));
      const GpuBuffer in(count * sizeof(int));
      out.upload(std::vector<int>(count, 2 * round + rank).data(), out.size());
      swap_with_peer(rank, out.data(), in.data(), count);
      EXPECT_TRUE(in.contents<int>() == std::vector<int>(count, 2 * round + theirs)) << count;
    }
    // The ranks take turns, so that a reset meets both the peer's mappings and its own.
    if (round != rank) must(cuda_api().cuDevicePrimaryCtxReset_v2(0), "cuDevicePrimaryCtxReset");
  }
  MPI_Finalize();
}

}  // namespace
}  // namespace tagwire::test
