#include "lib/mpi/windows/window_lock.hpp"

#include <array>
#include <cstring>

#include "lib/mpi/windows/notice.hpp"

namespace tagwire::mpi {
namespace {

constexpr std::uint32_t writer_bit = 1U << 31;
constexpr std::uint32_t one_less = -1U;
/// The slots, one for each rank, follow the cache line of the words.
constexpr std::uint64_t slot_offset(int rank) { return 64 + rank * sizeof(std::uint64_t); }

}  // namespace

/// The start of a control region. The counts wrap.
struct WindowLock::Words {
  [[nodiscard]] std::uint32_t next_ticket() const { return served + queued; }

  /// writer_bit, and the readers that hold the lock or will when that bit clears.
  std::uint32_t holders = 0;
  std::uint32_t queued = 0;  ///< Writers that have a ticket and have not yet unlocked.
  std::uint32_t served = 0;  ///< Those that have.
  std::uint32_t sleepers = 0;
};

/// What a rank waits for. It stands in the rank's slot until someone claims it.
struct alignas(std::uint64_t) WindowLock::Wish {
  enum Kind : std::uint32_t { none, no_writer, turn, turn_and_no_holder };

  [[nodiscard]] bool holds(const Words& words) const {
    if (kind == no_writer) return (words.holders & writer_bit) == 0;
    const bool reached = static_cast<std::int32_t>(words.served - ticket) >= 0;
    return reached && (kind == turn || (kind == turn_and_no_holder && words.holders == 0));
  }

  Kind kind = none;
  std::uint32_t ticket = 0;
};

std::size_t WindowLock::control_size(int ranks) { return slot_offset(ranks); }

void WindowLock::finish(Errc started) {
  if (started == Errc::ok && target_.control.mapped() != nullptr) return;
  const Status status =
      started == Errc::ok ? target_.control.flush() : Status{started, target_.control.owner()};
  if (status_.ok()) status_ = status;
}

WindowLock::Words WindowLock::add(const Words& change) {
  Words old;
  finish(target_.control.accumulate(0, AtomicOp::sum, Element::uint32, &change,
                                    sizeof change / sizeof(std::uint32_t), &old));
  return {old.holders + change.holders, old.queued + change.queued, old.served + change.served,
          old.sleepers + change.sleepers};
}

template <class Value>
bool WindowLock::swap_if(std::uint64_t offset, Value expected, Value desired) {
  Value found = desired;
  finish(target_.control.compare_swap(offset, &expected, &desired, sizeof found, &found));
  return std::memcmp(&found, &expected, sizeof found) == 0;
}

// The death of a waiter is no failure of ours.
void WindowLock::wake(int waiter, int target) const {
  const Communicator& all = *window_.communicator;
  static_cast<void>(window_.queue().send(all.queue_rank(waiter),
                                         label_of(all, Notice::lock_changed, target), {}));
}

// Only whoever empties a slot sends its rank a notice, so none is ever left over.
void WindowLock::release(const Words& change) {
  const Words now = add(change);
  const bool other_readers_remain = change.holders == one_less && now.holders != 0;
  if (now.sleepers == 0 || other_readers_remain || !status_.ok()) return;
  const Communicator& all = *window_.communicator;
  std::vector<Wish> wishes(all.size());
  finish(target_.control.accumulate(slot_offset(0), AtomicOp::none, Element::uint64, nullptr,
                                    wishes.size(), wishes.data()));
  for (int rank = 0; rank < all.size(); ++rank) {
    if (wishes[rank].holds(now) && swap_if(slot_offset(rank), wishes[rank], Wish{}))
      wake(rank, rank_);
  }
}

// The queue reports each death once, but the dead rank may hold the lock for good.
void WindowLock::sleep() {
  if (const Window::Lock held{window_}; status_.ok()) status_ = window_.death;
  if (!status_.ok()) return;
  Communicator& all = *window_.communicator;
  all.prepare_wildcard();
  status_ = window_.queue().recv(any_source, pattern_of(all, Notice::lock_changed, rank_), {});
  if (status_.ok()) return;
  {
    const Window::Lock held{window_};
    window_.death = status_;
  }
  // Another thread may have looked before that, and posted its receive after the report.
  for (int rank = 0; rank < all.size(); ++rank) {
    const Window::Target* other = window_.find_target(rank);
    if (rank != rank_ && other != nullptr && other->grant == Grant::awaited) wake(all.rank(), rank);
  }
}

void WindowLock::await(const Wish& wish, Words seen) {
  const std::uint64_t slot = slot_offset(window_.communicator->rank());
  while (status_.ok() && !wish.holds(seen)) {
    status_.error = target_.control.accumulate(slot, AtomicOp::replace, Element::uint64, &wish, 1);
    if (!wish.holds(add({.sleepers = 1})) || !swap_if(slot, wish, Wish{})) sleep();
    seen = add({.sleepers = one_less});
  }
}

Status WindowLock::settle(Grant grant) {
  target_.grant.store(status_.ok() ? grant : Grant::none, std::memory_order_release);
  return status_;
}

Status WindowLock::lock_exclusive() {
  using HoldersAndQueued = std::array<std::uint32_t, 2>;
  if (swap_if(0, HoldersAndQueued{}, HoldersAndQueued{writer_bit, 0}) || !status_.ok())
    return settle(Grant::exclusive);
  Words seen = add({.queued = 1});
  const Wish wish{Wish::turn_and_no_holder, seen.next_ticket() - 1};
  for (await(wish, seen); status_.ok() && !swap_if(0, 0U, writer_bit); await(wish, seen))
    seen = add({});
  return settle(Grant::exclusive_by_ticket);
}

Status WindowLock::join_readers(const Words& seen) {
  await({Wish::no_writer}, seen);
  if (!status_.ok()) add({.holders = one_less});
  return settle(Grant::shared);
}

Status WindowLock::lock_shared() {
  const Words seen = add({.holders = 1});
  if (seen.queued == 0) return join_readers(seen);
  release({.holders = one_less});
  await({Wish::turn, seen.next_ticket()}, seen);
  return join_readers(add({.holders = 1}));
}

Status WindowLock::lock_shared_at_once(bool& overtook) {
  const Words seen = add({.holders = 1});
  overtook = seen.queued != 0;
  return join_readers(seen);
}

Status WindowLock::unlock() {
  switch (target_.grant.load(std::memory_order_relaxed)) {
    case Grant::shared: release({.holders = one_less}); break;
    case Grant::exclusive: release({.holders = -writer_bit}); break;
    case Grant::exclusive_by_ticket:
      release({.holders = -writer_bit, .queued = one_less, .served = 1});
      break;
    default: break;
  }
  return settle(Grant::none);
}

}  // namespace tagwire::mpi
