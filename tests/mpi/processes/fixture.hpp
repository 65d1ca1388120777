// A case that spawns runs in its children too, which tell themselves apart by `parent`.
#pragma once

#include <gtest/gtest.h>
#include <mpi.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tests/mpi/fixture.hpp"
#include "tests/mpi/rank_and_size.hpp"

#define EXPECT_OK(call) EXPECT_EQ(call, MPI_SUCCESS) << latest_error()

class Processes : public Mpi {
 protected:
  explicit Processes(int thread_level = MPI_THREAD_SINGLE) : Mpi(thread_level) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  }
  ~Processes() override {
    for (MPI_Info& info : infos_) MPI_Info_free(&info);
  }

  static std::string latest_error() {
    std::string all;
    for (const int code : {MPI_ERR_SPAWN, MPI_ERR_PORT, MPI_ERR_OTHER, MPI_ERR_PROC_ABORTED})
      all += text_of(code) + "\n";
    return all;
  }
  static std::string text_of(int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(code, text, &length);
    return text;
  }

  static int sum_over(MPI_Comm comm, int value) {
    int sum = -1;
    EXPECT_OK(MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm));
    return sum;
  }

  MPI_Info hints(const std::map<std::string, std::string>& entries) {
    MPI_Info_create(&infos_.emplace_back());
    for (const auto& [key, value] : entries)
      MPI_Info_set(infos_.back(), key.c_str(), value.c_str());
    return infos_.back();
  }

  /// In a child it gives `parent` instead.
  MPI_Comm spawn(int count, MPI_Comm from = MPI_COMM_WORLD, MPI_Info info = MPI_INFO_NULL) {
    if (is_child) return parent;
    MPI_Comm children = MPI_COMM_NULL;
    char* argv[] = {this_case.data(), nullptr};
    EXPECT_OK(MPI_Comm_spawn(program.c_str(), argv, count, info, size_of(from) - 1, from, &children,
                             MPI_ERRCODES_IGNORE));
    return children;
  }

  /// With the parents first.
  MPI_Comm merged(MPI_Comm inter) const {
    MPI_Comm both = MPI_COMM_NULL;
    EXPECT_OK(MPI_Intercomm_merge(inter, is_child, &both));
    return both;
  }

  MPI_Comm parent = MPI_COMM_NULL;
  bool is_child = (MPI_Comm_get_parent(&parent), parent != MPI_COMM_NULL);
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string this_case = [] {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    return std::string{"--gtest_filter="} + test.test_suite_name() + "." + test.name();
  }();

 private:
  std::vector<MPI_Info> infos_;
};
