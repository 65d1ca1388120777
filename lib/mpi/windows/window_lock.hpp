// The reader-writer lock of one rank's part of a window. docs/internals/mpi-layer.md has its rules.
#pragma once

#include "lib/mpi/windows/window.hpp"

namespace tagwire::mpi {

/// Serves one call, on a target that is open. It uses only atomic operations on the target's
/// control region, so the target takes no part. Each method sets the target's grant.
class WindowLock {
 public:
  /// The size of a control region, which must start as zeros.
  static std::size_t control_size(int ranks);

  WindowLock(Window& window, int rank)
      : window_(window), target_(window.target(rank)), rank_(rank) {}

  [[nodiscard]] Status lock_exclusive();
  /// Lets the writers that are already waiting go first.
  [[nodiscard]] Status lock_shared();
  /// Waits only for a writer that holds the lock, and says whether others were waiting.
  [[nodiscard]] Status lock_shared_at_once(bool& overtook);
  /// Does not flush the data.
  [[nodiscard]] Status unlock();

 private:
  struct Words;
  struct Wish;

  /// Returns the words as it leaves them.
  Words add(const Words& change);
  /// The same for a change that may end others' waits.
  void release(const Words& change);
  template <class Value>
  bool swap_if(std::uint64_t offset, Value expected, Value desired);
  void finish(Errc started);

  void await(const Wish& wish, Words seen);
  void sleep();
  void wake(int waiter, int target) const;
  Status join_readers(const Words& seen);
  Status settle(Grant grant);

  Window& window_;
  Window::Target& target_;
  int rank_;
  Status status_;  ///< The first failure.
};

}  // namespace tagwire::mpi
