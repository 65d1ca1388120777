// Packing and copying a program's buffer, which may be in a GPU's memory.
#pragma once

#include <memory>

#include "lib/mpi/datatypes/datatype.hpp"
#include "lib/transport/gpu/payload.hpp"

namespace tagwire::mpi {

inline bool on_gpu(Elements data) {
  return gpu::driver != nullptr && data.count() > 0 &&
         gpu::Payload{Cursor{data.send_buffer()}}.on_gpu();
}

/// `out` and `in` are the host's, unless the elements are a GPU's too.
[[nodiscard]] Status pack_any(Elements data, std::size_t offset, MutableBytes out);
[[nodiscard]] Status unpack_any(Elements room, std::size_t offset, Bytes in);
/// As copy(), for at most `most` bytes. Either side may be anywhere.
[[nodiscard]] Status copy_any(const Elements& from, const Elements& to,
                              std::size_t most = SIZE_MAX);

/// What `count` elements take in memory, with their gaps.
struct BlockLayout {
  BlockLayout(std::size_t count, const Datatype& type);

  /// Their base, which may lie outside the block.
  [[nodiscard]] std::byte* base_in(std::byte* block) const {
    return Elements::of_bytes(block, 0).at(base);
  }

  std::size_t bytes;
  std::ptrdiff_t base;
};

/// Uninitialised elements on the host, with the count and type of `model`.
struct HostMirror {
  explicit HostMirror(const Elements& model);

  std::unique_ptr<std::byte[]> memory;
  Elements data;
};

}  // namespace tagwire::mpi
