// Memory that several ranks of a node map, for a layer that is linked with the core.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/base/bytes.hpp"
#include "lib/base/system.hpp"
#include "transports/shm/heap_view.hpp"

namespace tagwire::detail {

/// How another process of the node finds some memory. All zeros stand for none.
struct MemoryHandle {
  std::uint64_t name = 0;
  std::int32_t pid = 0;
  std::int32_t descriptor = 0;
};

/// Starts as zeros, of which only the pages that are touched take memory. It lasts until the last
/// process has let go, so none need wait for the others.
class SharedRegion {
 public:
  SharedRegion() = default;
  SharedRegion(const SharedRegion&) = delete;
  SharedRegion& operator=(const SharedRegion&) = delete;
  ~SharedRegion();

  /// Gives no handle if a limit forbids it. Others can open the region until close_handle().
  [[nodiscard]] MemoryHandle create(std::size_t size);
  /// False if that is refused, as it is across users and PID namespaces.
  [[nodiscard]] bool open(const MemoryHandle& handle, std::size_t size);
  void close_handle() { memfd_.reset(); }

  [[nodiscard]] std::byte* data() const { return bytes_.data(); }
  /// Keeps some whole pages on the caller's NUMA node, whoever touches them first.
  void keep_near(std::size_t offset, std::size_t length) const;

 private:
  bool map(const Fd& memfd, std::size_t size);

  Fd memfd_;
  MutableBytes bytes_;
};

/// A view of the heap in which another rank has its blocks from allocate().
class PeerHeap {
 public:
  [[nodiscard]] static MemoryHandle own_handle();
  /// What a peer passes to reach() for a buffer of ours. Zero if it is not in the heap.
  [[nodiscard]] static std::uint64_t own_key(Bytes buffer);

  /// Valid until the next call. Null if it cannot be mapped, which never happens to bytes that lie
  /// below some that have been reached.
  [[nodiscard]] std::byte* reach(const MemoryHandle& heap, std::uint64_t key, std::size_t length);

 private:
  shm::HeapView view_;
  bool opened_ = false;
};

}  // namespace tagwire::detail
