// MPI_Status::MPI_internal holds the length in bytes, then whether the request was cancelled.
#pragma once

#include <mpi.h>

#include <cstring>

namespace tagwire::mpi {

inline constexpr int cancelled_word = 2;

inline std::size_t length_in(const MPI_Status& status) {
  std::size_t length = 0;
  std::memcpy(&length, status.MPI_internal, sizeof length);
  return length;
}

inline void set_length_in(MPI_Status& status, std::size_t length) {
  std::memcpy(status.MPI_internal, &length, sizeof length);
}

}  // namespace tagwire::mpi
