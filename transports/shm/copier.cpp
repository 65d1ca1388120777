#include "transports/shm/copier.hpp"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "lib/transport/memcheck.hpp"
#include "transports/shm/heap.hpp"

namespace tagwire::shm {
namespace {

/// Below this, a second system call costs more than it saves.
constexpr std::size_t least_shared = 16 << 10;
/// Below this, a sleeping peer would wake after the copy is over.
constexpr std::size_t least_worth_waking = 512 << 10;
/// Few chunks mean few system calls; but whoever finishes first waits for at most one.
constexpr std::size_t usual_chunk = 256 << 10;
constexpr std::size_t most_chunks = 1 << 15;

std::size_t divided_up(std::size_t length, std::size_t by) { return (length + by - 1) / by; }

std::size_t chunk_size(std::size_t length) {
  const std::size_t pairs = std::min(divided_up(length, 2 * usual_chunk), most_chunks / 2);
  return divided_up(divided_up(length, 2 * pairs), line_size) * line_size;
}

/// Takes the first or last unclaimed chunk, if the copy is still that of `generation`.
std::optional<std::size_t> claim(SharedCopy& shared, std::uint32_t generation,
                                 Direction direction) {
  std::uint64_t word = shared.claims.load();
  while (true) {
    auto claims = std::bit_cast<Claims>(word);
    if (claims.generation != generation || claims.front >= claims.back) return std::nullopt;
    const std::size_t index = direction == Direction::pull ? claims.front++ : --claims.back;
    if (shared.claims.compare_exchange_weak(word, std::bit_cast<std::uint64_t>(claims)))
      return index;
  }
}

/// Copies `count` chunks from number `first` on.
bool copy_chunks(ShmLink& link, Direction direction, const Invitation& plan, std::size_t first,
                 std::size_t count = 1) {
  const std::size_t offset = std::min(first * plan.chunk, plan.length);
  const bool pulling = direction == Direction::pull;
  const auto [address, key] = pulling ? plan.source : plan.destination;
  return link.memory().copy(direction, (pulling ? plan.destination : plan.source).address + offset,
                            {address + offset, key != 0 ? key + offset : 0},
                            std::min(count * plan.chunk, plan.length - offset));
}

}  // namespace

Copier::Copier(Resources& resources, bool crowded)
    : resources_(resources),
      under_memcheck_(memcheck::running()),
      invites_(!crowded && !under_memcheck_),
      free_slots_(shared_copies) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void Copier::start(ShmLink& link, Transfer& transfer) {
  const std::size_t length = transfer.local.size();
  const RemoteBuffer destination{reinterpret_cast<std::uintptr_t>(transfer.local.data()),
                                 detail::heap_key_of(transfer.local)};
  Pull& pull = pool_.make(link, transfer);
  pull.plan = {0, ++generation_, transfer.remote, destination, length, length};
  fresh_.push_back(pull);
  ++work_;
  // In an exchange the peer has its own share to copy, and its help would only put our data in the
  // wrong cache.
  const bool exchange =
      link.registered_bytes() > length / 2 && link.registered_bytes() < 2 * length;
  if (!invites_ || exchange || free_slots_.empty()) return;
  const bool asleep = link.segment()->asleep.load(std::memory_order_relaxed);
  if (length >= (asleep ? least_worth_waking : least_shared)) invite(pull);
}

void Copier::invite(Pull& pull) {
  Invitation& plan = pull.plan;
  plan.slot = free_slots_.back();
  free_slots_.pop_back();
  plan.chunk = chunk_size(plan.length);
  pull.chunks = static_cast<std::uint32_t>(divided_up(plan.length, plan.chunk));
  pull.shared = &resources_.segment->copies.at(plan.slot);
  pull.shared->pushed.store(0, std::memory_order_relaxed);
  pull.shared->push_failed.store(false, std::memory_order_relaxed);
  const Claims all{plan.generation, 0, static_cast<std::uint16_t>(pull.chunks)};
  pull.shared->claims.store(std::bit_cast<std::uint64_t>(all), std::memory_order_release);
  pull.link->post(EntryType::help_copy, bytes_of(plan));  // If there is no room, we copy alone.
}

void Copier::on_invitation(ShmLink& link, Bytes body) {
  const auto plan = take<Invitation>(body);
  if (under_memcheck_ || !plan || plan->slot >= shared_copies || !link.segment()) return;
  pushes_.push_back({&link, *plan});
  ++work_;
}

bool Copier::advance() {
  bool happened = finish_landed();
  // Our own reads come first: the peer may be doing the same, and each then warms its own cache.
  while (Pull* pull = fresh_.pop_front()) {
    pull_chunks(*pull);
    landing_.push_back(*pull);
    finish_landed();
    happened = true;
  }
  if (pushes_.empty()) return happened;
  for (const Push& push : pushes_) push_chunks(push);
  work_ -= pushes_.size();
  pushes_.clear();
  return true;
}

void Copier::pull_chunks(Pull& pull) {
  ShmLink& link = *pull.link;
  pull.failed = !link.memory().may_copy(Direction::pull, pull.plan.source, pull.plan.length);
  if (pull.shared == nullptr) {
    pull.failed = pull.failed || !copy_chunks(link, Direction::pull, pull.plan, 0);
    return;
  }
  while (!pull.failed) {
    const auto index = claim(*pull.shared, pull.plan.generation, Direction::pull);
    if (!index) break;
    pull.failed = !copy_chunks(link, Direction::pull, pull.plan, *index);
  }
  close_claims(pull);
}

void Copier::close_claims(Pull& pull) {
  if (pull.shared == nullptr) return;
  pull.theirs = pull.chunks - std::bit_cast<Claims>(pull.shared->claims.exchange(0)).back;
}

bool Copier::pushes_landed(const Pull& pull) {
  return pull.theirs == 0 || pull.shared->pushed.load(std::memory_order_acquire) == pull.theirs;
}

bool Copier::finish_landed() {
  bool any = false;
  landing_.for_each([&](Pull& pull) {
    if (!pushes_landed(pull)) return;
    finish(pull);
    any = true;
  });
  return any;
}

void Copier::finish(Pull& pull) {
  ShmLink& link = *pull.link;
  if (!pull.failed && pull.theirs > 0 && pull.shared->push_failed) {
    pull.failed =
        !link.memory().may_copy(Direction::pull, pull.plan.source, pull.plan.length) ||
        !copy_chunks(link, Direction::pull, pull.plan, pull.chunks - pull.theirs, pull.theirs);
  }
  // A peer that has left has given the buffer back to its user, so what we read may be anything.
  const bool copied = !pull.failed && !link.peer_left();
  Transfer& transfer = *pull.transfer;
  discard(pull);
  resources_.context.sink.transferred(transfer, copied);
}

void Copier::discard(Pull& pull) {
  if (pull.shared != nullptr) free_slots_.push_back(pull.plan.slot);
  pull.unlink();
  pool_.recycle(pull);
  --work_;
}

void Copier::push_chunks(const Push& push) {
  ShmLink& link = *push.link;
  SharedCopy& shared = link.segment()->copies.at(push.plan.slot);
  while (link.memory().may_copy(Direction::push, push.plan.destination, push.plan.length)) {
    const auto index = claim(shared, push.plan.generation, Direction::push);
    if (!index) return;
    const bool copied = copy_chunks(link, Direction::push, push.plan, *index);
    if (copied) {
      resources_.context.counters.add(Count::shm_chunks_pushed);
    } else {
      shared.push_failed = true;
    }
    ++shared.pushed;
    link.wake();
    if (!copied) return;
  }
}

void Copier::abandon(ShmLink& link) {
  work_ -= std::erase_if(pushes_, [&](const Push& push) { return push.link == &link; });
  fresh_.for_each([&](Pull& pull) {
    if (pull.link != &link) return;
    close_claims(pull);
    pull.unlink();
    landing_.push_back(pull);
  });
  landing_.for_each([&](Pull& pull) {
    if (pull.link != &link) return;
    while (!pushes_landed(pull) && !link.peer_exited()) sched_yield();
    discard(pull);
  });
}

}  // namespace tagwire::shm
