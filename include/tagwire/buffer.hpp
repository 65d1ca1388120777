// Views of a message's payload. They own nothing: the memory, and any iovec array or Packer, must
// stay valid until the request completes.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace tagwire {

/// Produces or consumes a payload piece by piece, so that it is never packed whole. Pieces may
/// start at any byte and come in any order. The methods must not throw or call the queue.
class Packer {
 public:
  virtual ~Packer() = default;
  virtual void pack(std::size_t offset, std::span<std::byte> out) = 0;
  virtual void unpack(std::size_t offset, std::span<const std::byte> in) = 0;
};

enum class Layout : std::uint8_t { contiguous, pieces, packed };

/// `Void` is `const void` for data to send and `void` for room to receive in.
template <class Void>
struct BasicBuffer {
  constexpr BasicBuffer() = default;
  constexpr BasicBuffer(Void* data, std::size_t bytes) : base(data), size(bytes) {}

  template <class T, std::size_t extent>
  requires std::is_trivially_copyable_v<T> && std::is_convertible_v<T*, Void*>
  constexpr BasicBuffer(std::span<T, extent> items)
      : BasicBuffer(items.data(), items.size_bytes()) {}

  /// The concatenation of `pieces`.
  static BasicBuffer of_pieces(std::span<const iovec> pieces) {
    BasicBuffer buffer{const_cast<iovec*>(pieces.data()), 0};
    for (const iovec& piece : pieces) buffer.size += piece.iov_len;
    buffer.layout = Layout::pieces;
    return buffer;
  }

  /// `bytes` bytes that pass through `packer`.
  static BasicBuffer of_packer(Packer& packer, std::size_t bytes) {
    BasicBuffer buffer{&packer, bytes};
    buffer.layout = Layout::packed;
    return buffer;
  }

  Void* base = nullptr;  ///< The bytes, the first iovec or the Packer, according to `layout`.
  std::size_t size = 0;  ///< Payload bytes.
  Layout layout = Layout::contiguous;
};

using SendBuffer = BasicBuffer<const void>;
using RecvBuffer = BasicBuffer<void>;

}  // namespace tagwire
