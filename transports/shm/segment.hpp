// A queue's shared memory: everything that peers on the node write to reach it.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"
#include "transports/shm/lane.hpp"
#include "transports/shm/staging.hpp"

namespace tagwire::shm {

/// A memfd of some process.
struct FileAddress {
  std::uint64_t name;
  std::int64_t descriptor;
};

/// Where a queue's shared memory is.
struct SegmentAddress {
  FileAddress file;
  std::uint64_t slot;      ///< In the file's table of segments.
  std::uint64_t stagings;  ///< Their offset in the file. The rings follow them.
  std::uint64_t rings;
};

/// How a queue is found on its node.
struct ShmAddress {
  std::uint64_t name;            ///< Of its doorbell; visible to all users.
  std::uint64_t secret;          ///< Known only through the address.
  std::uint64_t secret_address;  ///< Where the process holds `secret`, to prove that `pid` is it.
  std::int32_t pid;
  std::int32_t unused;
  SegmentAddress segment;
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
/// Each peer that connects takes a ticket, which names it in the segment. None has ticket 0.
inline constexpr std::uint32_t max_tickets = 1 << 20;
/// The lowest are used again, so the others are taken only by so many peers at once.
inline constexpr std::uint32_t reused_tickets = 4096;

/// What every sender needs. Pages that nobody touches take no memory.
struct alignas(4096) Segment {
  void initialize();

  [[nodiscard]] bool has_left(std::uint32_t ticket) const {
    return (left[ticket / 64].load() >> ticket % 64 & 1) != 0;
  }
  void leave(std::uint32_t ticket) { left[ticket / 64] |= std::uint64_t{1} << ticket % 64; }

  /// max_tickets or more if none is left.
  [[nodiscard]] std::uint32_t take_ticket();
  /// For the owner, once the holder has gone and all that it wrote has been read.
  void give_back(std::uint32_t ticket);

  /// Locks `inbox_writer`, repairing it if its last holder died. False if that takes too long.
  [[nodiscard]] bool lock_inbox();
  void unlock_inbox() { pthread_mutex_unlock(&inbox_mutex); }

  alignas(apart) std::atomic<bool> asleep;  ///< Whoever clears it rings the doorbell.
  std::atomic<bool> closed;

  /// When its queue was last known to exist. One peer's probe so serves them all.
  alignas(apart) std::atomic<Instant> seen_alive;
  std::atomic<std::uint32_t> last_ticket;
  std::array<std::atomic<std::uint32_t>, max_rings> ring_owners;  ///< A ticket, or 0 if free.
  std::array<std::atomic<std::uint64_t>, reused_tickets / 64> given_back;  ///< A bit per ticket.

  alignas(apart) pthread_mutex_t inbox_mutex;
  LaneWriter inbox_writer;

  /// A bit per ticket: that peer has disconnected, and its buffers are no longer to be read.
  alignas(apart) std::array<std::atomic<std::uint64_t>, max_tickets / 64> left;

  std::array<SharedCopy, shared_copies> copies;
  Lane inbox;
};

/// Maps `size` bytes, which must be in the file, from any offset. Throws Error.
MutableBytes map_part(const Fd& file, std::uint64_t offset, std::size_t size);
void unmap_part(MutableBytes part);

/// A run of items in a file.
template <class Item>
class Mapping {
 public:
  Mapping() = default;
  /// Throws Error.
  Mapping(const Fd& file, std::uint64_t offset, std::size_t count)
      : items_(reinterpret_cast<Item*>(map_part(file, offset, count * sizeof(Item)).data()),
               count) {}
  Mapping(Mapping&& other) noexcept : items_(std::exchange(other.items_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(items_, other.items_);
    return *this;
  }
  ~Mapping() { unmap_part(std::as_writable_bytes(items_)); }

  explicit operator bool() const { return !items_.empty(); }
  Item* operator->() const { return items_.data(); }
  [[nodiscard]] std::span<Item> items() const { return items_; }

 private:
  std::span<Item> items_;
};

/// `label` follows the name in what /proc shows.
Fd create_memfd(std::uint64_t name, std::string_view label = {});

/// False, with errno set, if growing a file so far would raise SIGXFSZ.
[[nodiscard]] bool fits_file_size_limit(std::size_t size);
/// False, with errno set, if it is refused. Unlike ftruncate(), it raises no SIGXFSZ.
[[nodiscard]] bool grow_file(const Fd& file, std::size_t size);

/// Opens a peer's memfd through /proc, which needs nothing of the peer. Fails, with an empty
/// result, across PID namespaces and for processes that may not be inspected.
Fd open_memfd(pid_t pid, const FileAddress& file);

/// Peers may touch these pages first, which would put them on their own NUMA nodes. The policy of a
/// memfd holds for all who map it. One that the user has set, with numactl say, is left alone.
void prefer_this_numa_node(void* start, std::size_t size);

/// Faults a lane's pages in with one call rather than one trap each.
void prefault(Lane& lane);

}  // namespace tagwire::shm
