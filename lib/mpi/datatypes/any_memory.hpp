// Packing and copying a program's buffer, which may be in a GPU's memory.
#pragma once

#include "lib/mpi/datatypes/datatype.hpp"
#include "lib/transport/gpu/payload.hpp"

namespace tagwire::mpi {

inline bool on_gpu(Elements data) {
  return gpu::driver != nullptr && data.count() > 0 &&
         gpu::Payload{Cursor{data.send_buffer()}}.on_gpu();
}

/// `out` and `in` are the host's.
[[nodiscard]] Status pack_any(Elements data, std::size_t offset, MutableBytes out);
[[nodiscard]] Status unpack_any(Elements room, std::size_t offset, Bytes in);
/// As copy(), for at most `most` bytes. Either side may be anywhere.
[[nodiscard]] Status copy_any(Elements from, Elements to, std::size_t most = SIZE_MAX);

}  // namespace tagwire::mpi
