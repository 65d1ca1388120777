// The arrays of counts and displacements, which are narrow in the usual calls and wide in the _c
// ones.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <limits>

namespace tagwire::mpi {

class Numbers {
 public:
  Numbers() = default;
  Numbers(const int* narrow) : array_(narrow) {}
  Numbers(const MPI_Count* wide) : array_(wide), wide_(true) {}

  [[nodiscard]] const void* pointer() const { return array_; }
  [[nodiscard]] bool wide() const { return wide_; }
  MPI_Count operator[](std::size_t i) const {
    return wide_ ? static_cast<const MPI_Count*>(array_)[i] : static_cast<const int*>(array_)[i];
  }

 private:
  const void* array_ = nullptr;
  bool wide_ = false;
};

/// MPI_UNDEFINED if it does not fit.
template <class Count>
Count narrowed(std::size_t number) {
  return number <= std::numeric_limits<Count>::max() ? static_cast<Count>(number) : MPI_UNDEFINED;
}

}  // namespace tagwire::mpi
