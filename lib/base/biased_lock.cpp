#include "lib/base/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/system.hpp"

namespace tagwire {
namespace {

/// Ending a favour takes a few microseconds, a small part of what this many turns do.
constexpr int streak_for_favour = 1024;

long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

/// A process that has threads waits for milliseconds to register, unless it has done so before.
[[gnu::constructor]] void register_while_alone() {
  if (__libc_single_threaded != 0) membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

/// Where a sandbox refuses the fence, nobody is ever favoured.
bool can_fence_all_threads() {
  static const bool can = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0;
  return can;
}

}  // namespace

void BiasedLock::lock_slowly() {
  if (!try_lock_slowly()) {
    ++contenders_;
    mutex_.lock();
    while (!take_common_seat()) sched_yield();
    --contenders_;
  }
  if (++streak_ < streak_for_favour) return;
  streak_ = 0;
  if (contended() || !can_fence_all_threads()) return;
  const auto [seat, is_new] = seats_.try_emplace(__builtin_thread_pointer());
  if (is_new) seat->second.thread = seat->first;
  favourite_.store(&seat->second, std::memory_order_release);
}

bool BiasedLock::try_lock_slowly() {
  if (!mutex_.try_lock()) return false;
  if (take_common_seat()) return true;
  mutex_.unlock();
  return false;
}

bool BiasedLock::take_common_seat() {
  if (favourite_.load(std::memory_order_relaxed) != &common_) {
    deposed_ = favourite_.exchange(&common_);
    checked(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED), "fence the process's threads");
  }
  if (deposed_ != nullptr && deposed_->state.load(std::memory_order_acquire) == State::inside) {
    return false;
  }
  deposed_ = nullptr;
  holder_ = &common_;
  common_.state.store(State::inside, std::memory_order_relaxed);
  if (!last_held_by_caller()) streak_ = 0;
  last_thread_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
  return true;
}

bool BiasedLock::was_used() {
  State seen = State::left;
  Seat& seat = *favourite_.load(std::memory_order_acquire);
  return seat.state.compare_exchange_strong(seen, State::idle, std::memory_order_relaxed) ||
         seen == State::inside;
}

}  // namespace tagwire
