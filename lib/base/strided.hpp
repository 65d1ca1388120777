// Rows of bytes at even distances in up to three dimensions, and copies of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "lib/base/bytes.hpp"
#include "tagwire/buffer.hpp"

namespace tagwire {

/// `planes` planes of `rows` rows of `length` bytes. Strides are in bytes, and mean nothing where
/// there is only one row or plane.
struct Strides {
  [[nodiscard]] std::size_t bytes() const { return length * rows * planes; }

  /// `count` of these, `stride` apart. Nothing if that takes a fourth dimension.
  [[nodiscard]] std::optional<Strides> repeated(std::uint64_t count, std::int64_t stride) const;

  /// From the first byte to past the last. Nothing if there are no bytes, a stride is negative, or
  /// this or bytes() would overflow; so it checks what a peer has sent.
  [[nodiscard]] std::optional<std::size_t> span() const;

  std::uint64_t length;
  std::uint64_t rows = 1;
  std::int64_t row_stride = 0;
  std::uint64_t planes = 1;
  std::int64_t plane_stride = 0;
};

/// `count` rows of `length` bytes: what one 2-D copy moves.
struct Rows {
  std::uintptr_t start;
  std::size_t length;
  std::size_t count = 1;
  std::int64_t stride = 0;
};

/// Offsets count the bytes of rows only, and callers keep within them. No gap is read or written.
struct Strided {
  void pack(std::size_t offset, MutableBytes out) const;
  void unpack(std::size_t offset, Bytes in) const;
  /// Appends where `bytes` bytes from `offset` on lie.
  void list(std::size_t offset, std::size_t bytes, std::vector<Rows>& out) const;

  std::uintptr_t start;  ///< Of the first row.
  Strides strides;
};

/// A Packer that may be able to say where its bytes are.
class StridedPacker : public Packer {
 public:
  /// Marks a buffer whose Packer is one of these. Only the library makes such buffers.
  static constexpr Layout layout{0x7f};

  [[nodiscard]] virtual std::optional<Strided> strided() const = 0;
  /// As Strided::list(). One that appends nothing is in the host's memory.
  virtual void list(std::size_t /*offset*/, std::size_t /*bytes*/,
                    std::vector<Rows>& /*out*/) const {}
};

class Cursor;

/// Nothing if the payload has no such form, or does not tell.
[[nodiscard]] std::optional<Strided> strided_of(const Cursor& payload);

/// Copies the first `bytes` of `from` to the start of `to`.
void copy_strided(const Strided& from, Cursor& to, std::size_t bytes);

}  // namespace tagwire
