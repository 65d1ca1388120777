// Shared by the cases of mpi-tests, each of which runs as a job of two ranks.
#pragma once

#include <gtest/gtest.h>
#include <mpi.h>

#include <string>

class Mpi : public testing::Test {
 protected:
  /// Longer than any eager limit, so that a send stays pending until it is received.
  static constexpr int large = 4 << 20;

  explicit Mpi(int thread_level = MPI_THREAD_SINGLE) {
    int provided = -1;
    MPI_Init_thread(nullptr, nullptr, thread_level, &provided);
    EXPECT_EQ(provided, thread_level);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_rank(world, &rank);
    peer = 1 - rank;
  }

  ~Mpi() override { EXPECT_EQ(MPI_Finalize(), MPI_SUCCESS); }

  static void expect_error(int code, int error_class, const std::string& words) {
    EXPECT_EQ(code, error_class) << words;
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(code, text, &length);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, std::string(text, length));
  }

  MPI_Comm world = MPI_COMM_WORLD;
  int rank = -1;
  int peer = -1;
  int number = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status{};
};
