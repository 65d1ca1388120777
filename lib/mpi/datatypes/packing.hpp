// The buffer of the pack and unpack calls.
#pragma once

#include "lib/base/bytes.hpp"
#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

/// Gives the `bytes` at `position`, and moves that past them. False as for Call's checks.
template <class Count>
bool take_packed(Call& call, const void* buffer, Count size, Count* position, std::size_t bytes,
                 MutableBytes& packed) {
  if (!call.check_pointer(position, "position") ||
      (bytes > 0 && !call.check_pointer(buffer, "the packed buffer")))
    return false;
  if (*position < 0 || *position > size) {
    return call.reject(MPI_ERR_ARG, "position {} is outside the packed buffer of {} bytes",
                       *position, size);
  }
  if (bytes > static_cast<std::size_t>(size - *position)) {
    return call.reject(MPI_ERR_TRUNCATE,
                       "{} bytes from position {} pass the end of the packed buffer of {}", bytes,
                       *position, size);
  }
  packed = {handle_from<std::byte*>(bits_of(buffer) + *position), bytes};
  *position += static_cast<Count>(bytes);
  return true;
}

/// Ends a call that has taken `packed`, which it gives back if the copy has failed.
template <class Count>
int end_packing(Call& call, const Status& copied, Count* position, Bytes packed) {
  if (!copied.ok()) *position -= static_cast<Count>(packed.size());
  return call.check(copied) ? MPI_SUCCESS : call.error();
}

}  // namespace tagwire::mpi
