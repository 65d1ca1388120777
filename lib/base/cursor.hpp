// Reads and writes any part of a payload, whatever its layout.
#pragma once

#include <cstddef>

#include "lib/base/bytes.hpp"
#include "tagwire/buffer.hpp"

namespace tagwire {

/// Callers keep within size(), and write only through a cursor made from a RecvBuffer.
class Cursor {
 public:
  Cursor() = default;
  template <class Void>
  explicit Cursor(const BasicBuffer<Void>& buffer)
      : base_(const_cast<void*>(buffer.base)), size_(buffer.size), layout_(buffer.layout) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] Layout layout() const { return layout_; }
  [[nodiscard]] bool contiguous() const { return layout_ == Layout::contiguous; }
  /// Only if contiguous().
  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(base_); }
  /// Null unless the payload has this layout, which is one with a Packer.
  [[nodiscard]] const Packer* packer_of(Layout layout) const {
    return layout_ == layout ? static_cast<const Packer*>(base_) : nullptr;
  }

  void read(std::size_t offset, MutableBytes out) {
    if (contiguous()) return copy_bytes(out.data(), data() + offset, out.size());
    read_scattered(offset, out);
  }

  void write(std::size_t offset, Bytes in) {
    if (contiguous()) return copy_bytes(data() + offset, in.data(), in.size());
    write_scattered(offset, in);
  }

 private:
  void read_scattered(std::size_t offset, MutableBytes out);
  void write_scattered(std::size_t offset, Bytes in);
  /// The rest of the piece that holds `offset`, up to `most` bytes.
  MutableBytes seek(std::size_t offset, std::size_t most);

  void* base_ = nullptr;
  std::size_t size_ = 0;
  Layout layout_ = Layout::contiguous;
  // Where the last seek ended, so that a pass over all pieces takes linear time.
  std::size_t piece_ = 0;
  std::size_t piece_start_ = 0;
};

}  // namespace tagwire
