// The calls that begin and end epochs. One that ends an epoch does so even if an access has failed,
// so that no other rank waits for it in vain.
#include <algorithm>

#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/communicators/group.hpp"
#include "lib/mpi/windows/notice.hpp"
#include "lib/mpi/windows/window_lock.hpp"

namespace tagwire::mpi {
namespace {

void keep_first(Status& failure, const Status& status) {
  if (failure.ok()) failure = status;
}

int end_with(Call& call, const Status& failure) {
  return check_flush(call, failure) ? MPI_SUCCESS : call.error();
}

bool check_assertions(Call& call, int given, int allowed) {
  return (given & ~allowed) == 0 ||
         call.reject(MPI_ERR_ASSERT, "assert {:#x} has bits that this call does not take", given);
}

bool is_idle(Epoch epoch) { return epoch == Epoch::none || epoch == Epoch::after_fence; }

bool reject_epoch(Call& call, Epoch epoch) {
  const char* opener = epoch == Epoch::fence   ? "MPI_Win_fence"
                       : epoch == Epoch::start ? "MPI_Win_start"
                       : epoch == Epoch::lock  ? "MPI_Win_lock"
                                               : "MPI_Win_lock_all";
  return call.reject(MPI_ERR_RMA_SYNC, "an epoch that {} began has not ended", opener);
}

bool check_idle(Call& call, const Window& window) {
  const Epoch epoch = window.epoch();
  return is_idle(epoch) || reject_epoch(call, epoch);
}

bool check_not_exposed(Call& call, const Window& window) {
  return !window.exposed ||
         call.reject(MPI_ERR_RMA_SYNC, "an epoch that MPI_Win_post began has not ended");
}

Window* enter_exposed(Call& call, MPI_Win handle) {
  Window* window = enter_window(call, handle);
  if (window == nullptr || window->exposed) return window;
  call.fail(MPI_ERR_RMA_SYNC, "MPI_Win_post has not been called");
  return nullptr;
}

int rank_in(const Window& window, Rank member) {
  return window.communicator->own_group().place_of(member);
}

/// Null after raising an error.
const Group* check_members(Call& call, const Window& window, MPI_Group handle) {
  const Group* group = check_group(call, handle);
  const auto is_member = [&](Rank member) { return rank_in(window, member) != Ranks::absent; };
  if (group == nullptr || std::ranges::all_of(group->members, is_member)) return group;
  call.fail(MPI_ERR_GROUP, "the group has members that the window lacks");
  return nullptr;
}

Status await_post(Window& window, int rank) {
  const Communicator& all = *window.communicator;
  const Status status =
      window.queue().recv(all.queue_rank(rank), pattern_of(all, Notice::posted, rank), {});
  if (status.ok()) window.target(rank).grant.store(Grant::without_lock, std::memory_order_release);
  return status;
}

// These locks come in any order, so waiting behind writers could close a cycle of ranks that hold
// only shared locks. A rank that has overtaken one takes that lock in order in its next epoch.
Status lock_lazily(Window& window, int rank) {
  bool overtook = false;
  window.accessed.push_back(rank);
  const Status status = WindowLock{window, rank}.lock_shared_at_once(overtook);
  if (overtook) window.overtaken.push_back(rank);
  return status;
}

Status await_grant(Window& window, int rank) {
  std::unique_lock held{window.first_access, std::defer_lock};
  if (runtime.threaded) held.lock();
  if (window.target(rank).granted()) return {};
  return window.epoch() == Epoch::start ? await_post(window, rank) : lock_lazily(window, rank);
}

Status unlock_accessed(Window& window) {
  Status failure;
  for (const int rank : window.accessed) keep_first(failure, WindowLock{window, rank}.unlock());
  window.accessed.clear();
  window.set_epoch(Epoch::none);
  return failure;
}

/// Enters a rank in the epoch of MPI_Win_lock, which other threads may share.
bool begin_lock(Call& call, Window& window, int rank) {
  std::atomic<Grant>& grant = window.target(rank).grant;
  Epoch epoch = Epoch::none;
  {
    const Window::Lock held{window};
    epoch = window.epoch();
    if (is_idle(epoch) || (epoch == Epoch::lock && grant == Grant::none)) {
      grant.store(Grant::awaited, std::memory_order_relaxed);
      ++window.locks;
      window.set_epoch(Epoch::lock);
      return true;
    }
  }
  if (epoch != Epoch::lock) return reject_epoch(call, epoch);
  return call.reject(MPI_ERR_RMA_SYNC, "this rank has already locked rank {}'s window", rank);
}

void end_lock(Window& window) {
  const Window::Lock held{window};
  if (--window.locks == 0) window.set_epoch(Epoch::none);
}

int end_exposure(Call& call, Window& window) {
  Status failure;
  for (Request& request : window.exposure) keep_first(failure, window.queue().wait(request));
  window.exposure.clear();
  window.exposed = false;
  return end_with(call, failure);
}

}  // namespace

bool check_no_epoch(Call& call, const Window& window) {
  return check_idle(call, window) && check_not_exposed(call, window);
}

bool admit(Call& call, Window& window, int rank, __int128_t offset, __int128_t size) {
  const Epoch epoch = window.epoch();
  const Window::Target& target = window.target(rank);
  if (epoch == Epoch::after_fence) window.set_epoch(Epoch::fence);
  if (window.epoch() >= Epoch::fence || target.granted()) return window.open(call, rank);
  if (epoch == Epoch::lazy_lock_all || (epoch == Epoch::start && target.grant != Grant::none))
    return window.open(call, rank) && call.check(await_grant(window, rank));
  return call.reject(MPI_ERR_RMA_SYNC,
                     "an access of {} bytes at offset {} of rank {}'s window is outside any epoch "
                     "for that rank",
                     size, offset, rank);
}

TAGWIRE_MPI(MPI_Win_fence)(int assertions, MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  constexpr int allowed =
      MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
  if (window == nullptr || !check_assertions(call, assertions, allowed) ||
      (window->epoch() != Epoch::fence && !check_idle(call, *window)) ||
      !check_not_exposed(call, *window)) {
    return call.error();
  }
  Status failure = window->flush_all(false);
  keep_first(failure, barrier(*window->communicator));
  window->set_epoch((assertions & MPI_MODE_NOSUCCEED) != 0 ? Epoch::none : Epoch::after_fence);
  return end_with(call, failure);
}

TAGWIRE_MPI(MPI_Win_post)(MPI_Group group, int assertions, MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  const Group* origins = window != nullptr ? check_members(call, *window, group) : nullptr;
  if (origins == nullptr ||
      !check_assertions(call, assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT) ||
      !check_not_exposed(call, *window)) {
    return call.error();
  }
  const Communicator& all = *window->communicator;
  Queue& queue = window->queue();
  const Label posted = label_of(all, Notice::posted, all.rank());
  for (const Rank origin : origins->members) {
    if ((assertions & MPI_MODE_NOCHECK) == 0)
      window->exposure.push_back(queue.isend(origin, posted, {}));
    window->exposure.push_back(
        queue.irecv(origin, pattern_of(all, Notice::completed, all.rank()), {}));
  }
  window->exposed = true;
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Win_start)(MPI_Group group, int assertions, MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  const Group* targets = window != nullptr ? check_members(call, *window, group) : nullptr;
  if (targets == nullptr || !check_assertions(call, assertions, MPI_MODE_NOCHECK) ||
      !check_idle(call, *window)) {
    return call.error();
  }
  const Grant grant = assertions == MPI_MODE_NOCHECK ? Grant::without_lock : Grant::awaited;
  // What may throw comes before any change.
  window->accessed.reserve(targets->members.size());
  for (const Rank member : targets->members)
    static_cast<void>(window->target(rank_in(*window, member)));
  for (const Rank member : targets->members) {
    const int rank = window->accessed.emplace_back(rank_in(*window, member));
    window->target(rank).grant.store(grant, std::memory_order_relaxed);
  }
  window->set_epoch(Epoch::start);
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Win_complete)(MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  if (window == nullptr) return call.error();
  if (window->epoch() != Epoch::start)
    return call.fail(MPI_ERR_RMA_SYNC, "MPI_Win_start has not been called");
  const Communicator& all = *window->communicator;
  Status failure = window->flush_all(false);
  for (const int rank : window->accessed) {
    Window::Target& target = window->target(rank);
    if (!target.granted()) keep_first(failure, await_post(*window, rank));
    target.grant.store(Grant::none, std::memory_order_relaxed);
    keep_first(failure, window->queue().send(all.queue_rank(rank),
                                             label_of(all, Notice::completed, rank), {}));
  }
  window->accessed.clear();
  window->set_epoch(Epoch::none);
  return end_with(call, failure);
}

TAGWIRE_MPI(MPI_Win_wait)(MPI_Win win) {
  Call call{__func__};
  Window* window = enter_exposed(call, win);
  return window != nullptr ? end_exposure(call, *window) : call.error();
}

TAGWIRE_MPI(MPI_Win_test)(MPI_Win win, int* flag) {
  Call call{__func__};
  Window* window = enter_exposed(call, win);
  if (window == nullptr || !call.check_pointer(flag, "flag")) return call.error();
  window->queue().progress();
  *flag = std::ranges::all_of(window->exposure, &Request::done) ? 1 : 0;
  return *flag != 0 ? end_exposure(call, *window) : MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Win_lock)(int lock_type, int rank, int assertions, MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  if (window == nullptr || !check_assertions(call, assertions, MPI_MODE_NOCHECK))
    return call.error();
  if (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE) {
    return call.fail(MPI_ERR_LOCKTYPE, "{} is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE",
                     lock_type);
  }
  if (rank == MPI_PROC_NULL || !check_target_rank(call, rank) || !window->open(call, rank) ||
      !begin_lock(call, *window, rank)) {
    return call.error();
  }
  if (assertions == MPI_MODE_NOCHECK) {
    window->target(rank).grant.store(Grant::without_lock, std::memory_order_release);
    return MPI_SUCCESS;
  }
  WindowLock lock{*window, rank};
  const Status status = lock_type == MPI_LOCK_SHARED ? lock.lock_shared() : lock.lock_exclusive();
  if (!status.ok()) end_lock(*window);
  return end_with(call, status);
}

TAGWIRE_MPI(MPI_Win_unlock)(int rank, MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  if (window == nullptr || rank == MPI_PROC_NULL || !check_target_rank(call, rank))
    return call.error();
  if (window->epoch() != Epoch::lock || !window->target(rank).granted())
    return call.fail(MPI_ERR_RMA_SYNC, "MPI_Win_lock has not locked rank {}'s window", rank);
  Status failure = window->target(rank).data.flush();
  keep_first(failure, WindowLock{*window, rank}.unlock());
  end_lock(*window);
  return end_with(call, failure);
}

TAGWIRE_MPI(MPI_Win_lock_all)(int assertions, MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  if (window == nullptr || !check_assertions(call, assertions, MPI_MODE_NOCHECK) ||
      !check_idle(call, *window)) {
    return call.error();
  }
  if (assertions == MPI_MODE_NOCHECK) {
    window->set_epoch(Epoch::lock_all);
    return MPI_SUCCESS;
  }
  // Loads and stores may follow, so the locks of this node cannot wait for an access.
  std::vector<int>& ranks = window->accessed;
  const Ranks& neighbours = window->communicator->layout().local;
  ranks.assign(neighbours.begin(), neighbours.end());
  ranks.insert(ranks.end(), window->overtaken.begin(), window->overtaken.end());
  if (!window->overtaken.empty()) std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  window->overtaken.clear();
  for (const int rank : ranks) {
    if (const Status status = WindowLock{*window, rank}.lock_shared(); !status.ok()) {
      unlock_accessed(*window);
      return end_with(call, status);
    }
  }
  const bool has_all = ranks.size() == window->targets.size();
  window->set_epoch(has_all ? Epoch::lock_all : Epoch::lazy_lock_all);
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Win_unlock_all)(MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  if (window == nullptr) return call.error();
  if (window->epoch() != Epoch::lock_all && window->epoch() != Epoch::lazy_lock_all)
    return call.fail(MPI_ERR_RMA_SYNC, "MPI_Win_lock_all has not been called");
  Status failure = window->flush_all(false);
  keep_first(failure, window->sync());
  keep_first(failure, unlock_accessed(*window));
  return end_with(call, failure);
}

}  // namespace tagwire::mpi
