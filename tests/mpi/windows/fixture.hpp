// Every case runs on every rank, and the first failure ends the job. The program's flags:
//   --thread-multiple   ask for MPI_THREAD_MULTIPLE
//   --refuse-copies     let the kernel refuse process_vm_readv and process_vm_writev
//   --small             use small sizes and few rounds, for slow transports
#pragma once

#include <gtest/gtest.h>
#include <mpi.h>

#include <cstdint>
#include <string>
#include <vector>

#include "refused_copies.hpp"

enum class Flavor : std::uint8_t { create, allocate, shared, dynamic };

inline constexpr Flavor flavors[] = {Flavor::create, Flavor::allocate, Flavor::shared,
                                     Flavor::dynamic};

void PrintTo(Flavor flavor, std::ostream* out);

/// A window of zeroes whose errors are fatal.
class Window {
 public:
  Window(Flavor flavor, MPI_Comm comm, MPI_Aint bytes, int unit = 1, MPI_Info info = MPI_INFO_NULL);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  operator MPI_Win() const { return win; }  // NOLINT(google-explicit-constructor)
  /// The displacement of a byte in a target's window.
  [[nodiscard]] MPI_Aint at(int target, MPI_Aint offset = 0) const {
    return places_[target].start + offset / places_[target].unit;
  }
  template <class T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(base_);
  }

  MPI_Win win = MPI_WIN_NULL;

 private:
  struct Place {
    MPI_Aint start;
    MPI_Aint unit;
  };
  static constexpr int margin = 64;

  /// The program's own memory, between two margins that nobody may write.
  std::vector<char> own_;
  void* base_ = nullptr;
  std::vector<Place> places_;
};

/// A case for each flavour. A shared window spans a node, and any other the job.
class Flavors : public testing::TestWithParam<Flavor> {
 protected:
  void SetUp() override;
  void TearDown() override;

  MPI_Comm comm = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  int next = 0;
};

#define FOR_EACH_FLAVOR(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(flavors), testing::PrintToStringParamName())

bool is_small();
/// The caller frees it.
MPI_Group group_of(MPI_Comm comm, const std::vector<int>& ranks);
std::string error_text(int code);
/// An atomic operation and its flush, in a passive epoch.
std::int64_t fetch(const Window& window, int target, MPI_Aint offset, MPI_Op op = MPI_NO_OP,
                   std::int64_t operand = 0);

/// Lets a loop that waits for other ranks fail instead of hang.
class Patience {
 public:
  explicit Patience(double seconds = 30) : end_(MPI_Wtime() + seconds) {}
  [[nodiscard]] bool lasts() const { return MPI_Wtime() < end_; }

 private:
  double end_;
};
