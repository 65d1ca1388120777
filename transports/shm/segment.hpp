// A queue's shared memory: everything that peers on the node write to reach it.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "lib/base/system.hpp"
#include "transports/shm/lane.hpp"
#include "transports/shm/staging.hpp"

namespace tagwire::shm {

/// A memfd of some process.
struct FileAddress {
  std::uint64_t name;
  std::int64_t descriptor;
};

/// How a queue is found on its node.
struct ShmAddress {
  std::uint64_t name;            ///< Of its doorbell and its memfd; visible to all users.
  std::uint64_t secret;          ///< Known only through the address.
  std::uint64_t secret_address;  ///< Where the process holds `secret`, to prove that `pid` is it.
  std::int32_t pid;
  std::int32_t memfd;
  FileAddress heap;
};

/// One read that both sides copy; see copier.hpp.
struct alignas(apart) SharedCopy {
  std::atomic<std::uint64_t> claims;
  std::atomic<std::uint32_t> pushed;
  std::atomic<bool> push_failed;
};

inline constexpr std::size_t max_rings = 64;
inline constexpr std::size_t shared_copies = 128;
inline constexpr std::size_t staging_buffers = 8;
/// Each peer that ever connects takes a ticket, which names it in the segment. None has ticket 0.
inline constexpr std::uint32_t max_tickets = 1 << 20;

/// Followed by the rings. Pages that nobody touches take no memory.
struct alignas(4096) Segment {
  [[nodiscard]] bool has_left(std::uint32_t ticket) const {
    return (left[ticket / 64].load() >> ticket % 64 & 1) != 0;
  }
  void leave(std::uint32_t ticket) { left[ticket / 64] |= std::uint64_t{1} << ticket % 64; }

  /// Locks `inbox_writer`, repairing it if its last holder died. False if that takes too long.
  [[nodiscard]] bool lock_inbox();
  void unlock_inbox() { pthread_mutex_unlock(&inbox_mutex); }

  alignas(apart) std::atomic<bool> asleep;  ///< Whoever clears it rings the doorbell.
  std::atomic<bool> closed;

  alignas(apart) std::atomic<std::uint32_t> last_ticket;
  std::array<std::atomic<std::uint32_t>, max_rings> ring_owners;  ///< A ticket, or 0 if free.

  alignas(apart) pthread_mutex_t inbox_mutex;
  LaneWriter inbox_writer;

  /// A bit per ticket: that peer has disconnected, and its buffers are no longer to be read.
  alignas(apart) std::array<std::atomic<std::uint64_t>, max_tickets / 64> left;

  std::array<SharedCopy, shared_copies> copies;
  Lane inbox;
  std::array<Staging, staging_buffers> stagings;
};

class Mapping {
 public:
  Mapping() = default;
  /// Throws Error.
  explicit Mapping(const Fd& memfd);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  explicit operator bool() const { return !bytes_.empty(); }
  Segment* operator->() const { return reinterpret_cast<Segment*>(bytes_.data()); }
  [[nodiscard]] std::span<Lane> rings() const;

 private:
  MutableBytes bytes_;
};

Fd create_memfd(std::uint64_t name);

/// False, with errno set, if it is refused. Unlike ftruncate(), it raises no SIGXFSZ.
[[nodiscard]] bool grow_file(const Fd& file, std::size_t size);

/// Makes an empty segment.
Fd create_segment(std::uint64_t name, std::size_t rings);

/// Opens a peer's memfd through /proc, which needs nothing of the peer. Fails, with an empty
/// result, across PID namespaces and for processes that may not be inspected.
Fd open_memfd(pid_t pid, const FileAddress& file);

/// Peers may touch these pages first, which would put them on their own NUMA nodes. The policy of a
/// memfd holds for all who map it. One that the user has set, with numactl say, is left alone.
void prefer_this_numa_node(void* start, std::size_t size);

/// Faults a lane's pages in with one call rather than one trap each.
void prefault(Lane& lane);

}  // namespace tagwire::shm
