// Tells whether a buffer of any layout is in a GPU's memory, and copies parts of one that is.
#pragma once

#include "lib/base/cursor.hpp"
#include "lib/transport/gpu/driver.hpp"
#include "tagwire/types.hpp"

namespace tagwire::gpu {

/// A posted receive has this bit in its layout, which keeps it off the paths that copy by
/// processor.
inline constexpr std::uint8_t mark = 0x80;
constexpr bool is_marked(Layout layout) { return (static_cast<std::uint8_t>(layout) & mark) != 0; }
constexpr Layout marked(Layout layout) {
  return static_cast<Layout>(static_cast<std::uint8_t>(layout) | mark);
}

/// Stands for data that could not be fetched. Its send and its receive both fail.
inline constexpr Layout spoiled_layout{0x7e};
inline SendBuffer spoiled(Fault fault, std::size_t size) {
  SendBuffer buffer{reinterpret_cast<const void*>(std::uintptr_t{fault}), size};
  buffer.layout = spoiled_layout;
  return buffer;
}

class Payload {
 public:
  /// Needs a driver. A mark makes no difference.
  explicit Payload(const Cursor& buffer);
  Payload(const void* start, std::size_t size) : Payload(Cursor{SendBuffer{start, size}}) {}

  [[nodiscard]] bool on_gpu() const { return allocation_.device >= 0; }
  [[nodiscard]] const Allocation& allocation() const { return allocation_; }
  /// Null unless it is contiguous.
  [[nodiscard]] std::byte* data() const { return layout_ == Layout::contiguous ? base_ : nullptr; }

  /// Whether the list of all its rows is short, or no longer than one that the program has made.
  [[nodiscard]] bool is_regular() const {
    return layout_ != StridedPacker::layout || reinterpret_cast<StridedPacker*>(base_)->strided();
  }

  [[nodiscard]] std::unique_ptr<Copy> start(Direction direction, std::size_t offset,
                                            MutableBytes packed) const;
  /// These two wait.
  [[nodiscard]] Fault read(std::size_t offset, MutableBytes out) const;
  [[nodiscard]] Fault write(std::size_t offset, Bytes in) const;

 private:
  [[nodiscard]] std::vector<Rows> list(std::size_t offset, std::size_t bytes) const;

  std::byte* base_;
  Layout layout_;
  Allocation allocation_;
};

inline bool holds(const void* address) { return driver != nullptr && driver->locate(address); }

/// Of this thread's last read() or write(), for the calls that return only an Errc.
inline thread_local Fault last_fault = 0;

inline Status status_of(Fault fault, Rank peer = any_source) {
  return fault == 0 ? Status{} : Status{Errc::gpu, peer, Tag{}, 0, fault};
}
std::string explain(const Status& status);

}  // namespace tagwire::gpu
