// A window: a region of each rank for its data, another for its lock, and this rank's epochs.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "lib/mpi/block.hpp"
#include "lib/mpi/call.hpp"
#include "lib/runtime/shared_region.hpp"
#include "tagwire/region.hpp"

namespace tagwire::mpi {

/// The kind of this rank's access epoch.
enum class Epoch : std::uint8_t {
  none,
  after_fence,  ///< Becomes `fence` at the first access. Until then another kind may begin.
  start,
  lock,
  lazy_lock_all,  ///< Takes some of its locks at the first access.
  // These two let every target be accessed.
  fence,
  lock_all,
};

/// What the epoch has of one target.
enum class Grant : std::uint8_t {
  none,
  awaited,  ///< Its post, or its lock.
  // These let it be accessed.
  without_lock,
  shared,
  exclusive,
  exclusive_by_ticket,
};

struct Window {
  /// For the short changes that threads may make at once. Nothing waits under it.
  struct Lock : BiasedLock::Hold {
    explicit Lock(Window& window) : Hold(runtime.threaded ? &window.lock : nullptr) {}
  };

  /// What each rank tells all others, and what it tells those on other nodes.
  struct Shape {
    bool operator==(const Shape&) const = default;

    std::uint64_t size;
    std::uint64_t disp_unit;
  };
  struct BriefKeys {
    std::uint64_t control;
    std::uint64_t data;
  };

  /// The part of a rank that is on this node, or that a call has named.
  struct Target {
    [[nodiscard]] bool is_open() const { return opened.load(std::memory_order_acquire); }
    [[nodiscard]] bool granted() const {
      return grant.load(std::memory_order_acquire) >= Grant::without_lock;
    }

    RemoteRegion data;
    RemoteRegion control;
    std::uint64_t start = 0;  ///< In `data`, which the ranks of a shared window may have in common.
    std::uint64_t size = 0;
    std::uint64_t disp_unit = 1;
    std::uint64_t started = 0;  ///< Counts accesses. Under the Lock.
    bool listed = false;        ///< In `unflushed`. Under the Lock.
    std::atomic<Grant> grant = Grant::none;
    std::atomic<bool> opened = false;
    bool mapped = false;  ///< Then accesses end in their calls, and need no bookkeeping.
  };

  [[nodiscard]] Queue& queue() const { return communicator->queue(); }
  [[nodiscard]] Epoch epoch() const { return access_epoch.load(std::memory_order_acquire); }
  void set_epoch(Epoch next) { access_epoch.store(next, std::memory_order_release); }

  [[nodiscard]] const Shape& shape_of(int rank) const {
    return shapes[shapes.size() > 1 ? rank : 0];
  }
  /// Null until target() has made it.
  [[nodiscard]] Target* find_target(int rank) const {
    return targets[rank].load(std::memory_order_acquire);
  }
  /// Not under the Lock.
  [[nodiscard]] Target& target(int rank) {
    Target* found = find_target(rank);
    return found != nullptr ? *found : make_target(rank);
  }
  [[nodiscard]] Target& make_target(int rank);

  /// Opens a rank's regions, unless they are open. False as for Call's checks.
  [[nodiscard]] bool open(Call& call, int rank) {
    return target(rank).is_open() || open_first(call, rank);
  }
  [[nodiscard]] bool open_first(Call& call, int rank);

  /// After an access has been started.
  void note_access(Target& target) {
    if (!target.mapped) note_unflushed(target);
  }
  void note_unflushed(Target& target);
  /// Flushes the targets that need it, and returns the first failure.
  [[nodiscard]] Status flush_all(bool local);
  /// Orders this thread's loads and stores, and makes progress now and then.
  [[nodiscard]] Status sync() { return target(communicator->rank()).control.flush(); }

  /// Has the window's handle, error handler, attributes, name and hints, and carries its barriers
  /// and notices.
  CommunicatorReference communicator;

  // What the predefined attributes give.
  void* base = nullptr;
  MPI_Aint size = 0;
  int disp_unit = 1;
  int flavor = 0;

  Block data_block;
  Block control_block;
  Region data;
  Region control;
  // These three have an entry for each rank. But one shape does for all if they are alike, and on
  // one node no keys are needed.
  std::vector<std::atomic<Target*>> targets;
  std::vector<Shape> shapes;
  std::vector<BriefKeys> keys;
  std::deque<Target> made_targets;  ///< Under the Lock.
  /// Of a shared window: each rank's part in this process, and the heaps that no region maps.
  std::vector<std::byte*> addresses;
  std::vector<std::unique_ptr<detail::PeerHeap>> heaps;

  std::atomic<Epoch> access_epoch = Epoch::none;
  std::vector<int> accessed;   ///< The group of MPI_Win_start, or the locks of MPI_Win_lock_all.
  std::vector<int> overtaken;  ///< Where the last MPI_Win_lock_all went ahead of a writer.
  std::mutex first_access;     ///< Held while an access waits for a post or a lock.
  bool exposed = false;
  std::vector<Request> exposure;  ///< What MPI_Win_wait waits for.

  BiasedLock lock;
  // These need a Lock.
  int locks = 0;  ///< Of MPI_Win_lock.
  std::vector<Target*> unflushed;
  Status death;  ///< Of a member, once a wait for a lock has learnt of one.
};

inline constinit HandleTable<MPI_Win, Window*> windows;

/// Null if the handle is invalid or MPI is not running.
[[gnu::always_inline]] inline Window* find_window(MPI_Win handle) {
  Window* const* found = windows.find(handle);
  return found != nullptr && runtime.running ? *found : nullptr;
}

/// As Call::enter() for a communicator. Null after raising an error.
[[nodiscard]] Window* enter_window(Call& call, MPI_Win handle);
[[nodiscard]] bool check_target_rank(Call& call, int rank);
/// As Call::check(), for a flush.
[[nodiscard]] bool check_flush(Call& call, const Status& status);
[[nodiscard]] bool check_no_epoch(Call& call, const Window& window);

/// Before an access of `size` bytes at `offset`: checks that the epoch allows it, waits for the
/// post or lock that it may still lack, and opens the target. False as for Call's checks.
[[nodiscard]] bool admit(Call& call, Window& window, int rank, __int128_t offset, __int128_t size);

/// Keeps those of `hints` that the standard defines for any window.
void adopt_window_hints(Window& window, const Info& hints);

}  // namespace tagwire::mpi
