// Copies from and to a peer's own buffers: through a mapping if they are in its heap, or else by
// the kernel's cross-memory calls.
#pragma once

#include <array>

#include "lib/transport/transport.hpp"
#include "transports/shm/heap_view.hpp"
#include "transports/shm/kernel_copy.hpp"
#include "transports/shm/segment.hpp"

namespace tagwire::shm {

class PeerMemory {
 public:
  PeerMemory(const ShmAddress& address, Counters& counters)
      : address_(address), counters_(counters) {}

  /// For a peer whose heap cannot be opened through /proc.
  void adopt_heap(const Fd& memfd) { heap_.open(memfd); }
  void close() { heap_.close(); }

  /// Null unless the bytes are in its heap. Valid until the next call of any method.
  [[nodiscard]] std::byte* mapped(const RemoteBuffer& remote, std::size_t length);
  /// See HeapView::pin().
  [[nodiscard]] std::shared_ptr<std::byte> pin(const RemoteBuffer& remote, std::size_t length) {
    return mapped(remote, length) != nullptr ? heap_.pin(remote.key, length) : nullptr;
  }
  [[nodiscard]] bool may_copy(Direction direction, const RemoteBuffer& remote, std::size_t length);
  /// False if it was refused or cut short.
  bool copy(Direction direction, std::uint64_t local, const RemoteBuffer& remote,
            std::size_t length);

 private:
  bool may_call_kernel(Direction direction);
  bool copy_by_kernel(Direction direction, std::uint64_t local, std::uint64_t remote,
                      std::size_t length);

  const ShmAddress& address_;
  Counters& counters_;
  HeapView heap_;
  Instant pid_checked_{};
  std::array<bool, 2> copy_refused_{};  ///< By Direction.
};

}  // namespace tagwire::shm
