// Our view of a peer's heap; see heap.hpp.
#pragma once

#include <cstdint>
#include <memory>

#include "lib/base/bytes.hpp"
#include "lib/base/system.hpp"

namespace tagwire::shm {

/// No heap's file is longer.
inline constexpr std::size_t most_heap_bytes = std::size_t{1} << 46;

/// Holds no descriptor.
class HeapView {
 public:
  HeapView() = default;
  HeapView(const HeapView&) = delete;
  HeapView& operator=(const HeapView&) = delete;
  ~HeapView() { close(); }

  explicit operator bool() const { return !bytes_.empty(); }
  void open(const Fd& memfd);
  void close();
  /// Null if the bytes cannot be mapped, or pass the end of the file. Valid until the next call.
  [[nodiscard]] std::byte* reach(std::uint64_t key, std::size_t length);
  /// The same, but valid for as long as the result is kept, even after close().
  [[nodiscard]] std::shared_ptr<std::byte> pin(std::uint64_t key, std::size_t length);

 private:
  /// Whether the file, which never shrinks, reaches this far. A load beyond it would raise SIGBUS.
  bool file_reaches(std::size_t end);

  /// A second mapping of all that `bytes_` once had, which never moves.
  struct Pinned;

  MutableBytes bytes_;
  std::shared_ptr<Pinned> pinned_;
  std::size_t known_size_ = 0;
};

}  // namespace tagwire::shm
