#include "transports/shm/copier.hpp"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "lib/transport/memcheck.hpp"
#include "transports/shm/heap.hpp"
#include "transports/shm/huge_pages.hpp"

namespace tagwire::shm {
namespace {

/// Below this, a second system call costs more than it saves.
constexpr std::size_t least_shared = 16 << 10;
/// Below this, a sleeping peer would wake after the copy is over.
constexpr std::size_t least_worth_waking = 512 << 10;
/// Few chunks mean few system calls; but whoever finishes first waits for at most one.
constexpr std::size_t usual_chunk = 256 << 10;
constexpr std::size_t most_chunks = 1 << 15;
/// In a stream, the owner then has its next chunk to push without waiting for us.
constexpr std::size_t invited_ahead = 16;

/// Set in the key of an offered buffer; see MessageKind::unchanged.
constexpr std::uint64_t unchanged_flag = std::uint64_t{1} << 63;

/// For how long a staged or pushed copy may stand still: about half of what a direct one would
/// take, and less than any wait spins before it sleeps.
Duration patience_for(std::size_t length) {
  return std::min<Duration>(std::chrono::microseconds{20} + Duration{length / 16},
                            std::chrono::microseconds{250});
}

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
      free_slots_(shared_copies),
      free_stagings_(staging_buffers) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
  std::iota(free_stagings_.rbegin(), free_stagings_.rend(), 0);
}

RemoteBuffer Copier::offer(ShmLink& link, Bytes buffer) {
  RemoteBuffer remote{reinterpret_cast<std::uintptr_t>(buffer.data()), detail::heap_key_of(buffer)};
  if (under_memcheck_ || buffer.size() < least_shared) return remote;
  const BufferHistory::Use use = history_.note(buffer, reinterpret_cast<std::uintptr_t>(&link));
  if (use.earns_huge_pages && remote.key == 0) {
    resources_.context.counters.add(Count::shm_huge_pages, collapse_into_huge_pages(buffer));
  }
  if (use.unchanged) remote.key |= unchanged_flag;
  return remote;
}

bool Copier::start(ShmLink& link, Transfer& transfer) {
  const std::size_t length = transfer.local.size();
  const RemoteBuffer source{transfer.remote.address, transfer.remote.key & ~unchanged_flag};
  if (!link.memory().may_copy(Direction::pull, source, length)) return false;
  const RemoteBuffer destination{reinterpret_cast<std::uintptr_t>(transfer.local.data()),
                                 detail::heap_key_of(transfer.local)};
  Pull& pull = pool_.make(link, transfer);
  pull.plan = {0, ++generation_, source, destination, length, length};
  waiting_.push_back(pull);
  ++work_;
  return true;
}

bool Copier::read_rows(ShmLink& link, const RemoteBuffer& start, const Strides& strides,
                       Cursor& room, std::size_t length) {
  const std::optional<std::size_t> span = strides.span();
  const RemoteBuffer source{start.address, start.key & ~unchanged_flag};
  const std::byte* first = span ? link.memory().mapped(source, *span) : nullptr;
  if (first == nullptr) return false;
  if (strides.rows > 1 && strides.length < 2 * line_size &&
      resources_.context.settings.rendezvous != Rendezvous::read) {
    const MessageKind kind{.size_class = MessageKind::size_class_of(length),
                           .crossing = false,
                           .unchanged = false,
                           .mapped = true,
                           .short_rows = true};
    // The end of a session is not seen here. The time between starts serves as well, since the
    // chooser ignores the first messages of each block.
    const Method method = link.methods()[kind].chooser.next();
    record(link, kind, {method, precise_now(), length});
    if (method != Method::direct) return false;
  }
  copy_strided({reinterpret_cast<std::uintptr_t>(first), strides}, room, length);
  resources_.context.counters.add(Count::shm_mapped_copies);
  return !link.peer_left();
}

void Copier::on_entry(ShmLink& link, EntryType type, Bytes body) {
  if (type == EntryType::method) {
    const auto announcement = take<Announcement>(body);
    if (announcement) link.methods()[announcement->kind].chooser.follow(announcement->method);
    return;
  }
  const auto plan = take<Invitation>(body);
  if (under_memcheck_ || !plan || link.segment() == nullptr) return;
  if ((type == EntryType::help_copy || type == EntryType::push_copy) &&
      plan->slot < shared_copies) {
    pushes_.push_back({&link, *plan, type == EntryType::push_copy});
    ++work_;
  } else if (type == EntryType::stage_copy && plan->slot < link.stagings().size()) {
    const Bytes message{reinterpret_cast<const std::byte*>(plan->source.address), plan->length};
    fills_.push_back({&link, {link.stagings()[plan->slot], plan->generation, message}});
    ++work_;
  }
}

bool Copier::advance() {
  const Duration absence = staged_.empty() ? Duration::zero() : precise_now() - last_advance_;
  bool happened = finish_landed();
  // Our own reads come first: the peer may be doing the same, and each then warms its own cache.
  while (begin_waiting()) happened = true;
  happened |= fill_stagings();
  happened |= drain_stagings(absence);
  happened |= !pushes_.empty();
  for (const Push& push : pushes_) push_chunks(push);
  work_ -= pushes_.size();
  pushes_.clear();
  happened |= watch_pushes();
  if (!staged_.empty()) last_advance_ = precise_now();
  return happened;
}

// Not in start(): a program often posts its receive just before the send that crosses it, and each
// choice is to profit from the reads before it.
bool Copier::begin_waiting() {
  bool any = false;
  for (std::size_t count = 0; count < invited_ahead && !waiting_.empty(); ++count) {
    if (is_staging(*waiting_.front()->link)) break;
    Pull& pull = *waiting_.pop_front();
    any = true;
    choose_method(pull);
    if (pull.method == Method::staged && stage(pull)) continue;
    const bool pushed = pull.method == Method::pushed;
    if ((pull.method == Method::shared || pushed) && !free_slots_.empty()) share(pull);
    (pushed && pull.shared != nullptr ? left_to_peer_ : begun_).push_back(pull);
  }
  while (Pull* pull = begun_.pop_front()) {
    pull_chunks(*pull);
    landing_.push_back(*pull);
    finish_landed();
  }
  return any;
}

void Copier::choose_method(Pull& pull) {
  ShmLink& link = *pull.link;
  const std::size_t length = pull.plan.length;
  if (!invites_ || length < least_shared) return;
  if (length < least_worth_waking && link.segment()->asleep.load(std::memory_order_relaxed)) return;
  pull.kind = {.size_class = MessageKind::size_class_of(length),
               .crossing = link.registered_bytes() > length / 2,
               .unchanged = (pull.transfer->remote.key & unchanged_flag) != 0,
               .mapped = pull.plan.source.key != 0,
               .mapped_target = pull.plan.destination.key != 0};
  if (resources_.context.settings.rendezvous == Rendezvous::read) {
    pull.method = pull.kind.crossing ? Method::direct : Method::shared;
    return;
  }
  pull.choice = &link.methods()[pull.kind];
  pull.method = pull.choice->chooser.next();
}

void Copier::share(Pull& pull) {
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
  const bool pushed = pull.method == Method::pushed;
  if (pushed) pull.last_moved = precise_now();
  // If there is no room, we copy alone.
  pull.link->post(pushed ? EntryType::push_copy : EntryType::help_copy, bytes_of(plan));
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

bool Copier::watch_pushes() {
  bool any = false;
  left_to_peer_.for_each([&](Pull& pull) {
    const std::uint32_t theirs =
        pull.chunks - std::bit_cast<Claims>(pull.shared->claims.load()).back;
    const Instant now = precise_now();
    if (std::exchange(pull.theirs, theirs) != theirs) pull.last_moved = now;
    if (theirs < pull.chunks && now - pull.last_moved < patience_for(pull.plan.length)) return;
    pull_chunks(pull);
    pull.taken_over = pull.theirs == 0;
    pull.unlink();
    landing_.push_back(pull);
    any = true;
  });
  if (any) finish_landed();
  return any;
}

bool Copier::is_staging(const ShmLink& link) const {
  for (const Pull* pull = staged_.front(); pull != nullptr; pull = staged_.after(*pull)) {
    if (pull->link == &link) return true;
  }
  return false;
}

bool Copier::stage(Pull& pull) {
  Invitation& plan = pull.plan;
  if (free_stagings_.empty() || plan.length > Staging::longest_message) return false;
  plan.slot = free_stagings_.back();
  pull.staging.emplace(resources_.stagings.items()[plan.slot], plan.generation,
                       pull.transfer->local);
  if (!pull.link->post(EntryType::stage_copy, bytes_of(plan))) {
    pull.staging.reset();
    return false;
  }
  free_stagings_.pop_back();
  pull.last_moved = precise_now();
  staged_.push_back(pull);
  return true;
}

// A program that polls seldom would get one buffer's worth each time, so our own absence counts
// like the peer's.
bool Copier::drain_stagings(Duration absence) {
  bool any = false;
  staged_.for_each([&](Pull& pull) {
    const bool moved = pull.staging->drain();
    any |= moved;
    if (pull.staging->done()) return finish(pull);
    const Instant now = precise_now();
    if (moved) pull.last_moved = now;
    if (std::max(absence, now - pull.last_moved) < patience_for(pull.plan.length)) return;
    take_over(pull);
    any = true;
  });
  if (any) finish_landed();
  return any;
}

void Copier::take_over(Pull& pull) {
  Invitation rest = pull.plan;
  rest.chunk = 1;
  const std::size_t staged = pull.staging->close();
  pull.taken_over = staged < rest.length;
  if (pull.taken_over) {
    pull.failed = !pull.link->memory().may_copy(Direction::pull, rest.source, rest.length) ||
                  !copy_chunks(*pull.link, Direction::pull, rest, staged, rest.length - staged);
  }
  pull.unlink();
  landing_.push_back(pull);
}

bool Copier::fill_stagings() {
  bool any = false;
  for (Fill& fill : fills_) {
    if (!fill.writer.fill([&](std::byte* to, Bytes part) { fill.link->store(to, part); })) continue;
    fill.link->wake();
    any = true;
  }
  work_ -= std::erase_if(fills_, [](const Fill& fill) { return fill.writer.done(); });
  return any;
}

bool Copier::peer_is_done(const Pull& pull) {
  if (pull.staging) return pull.staging->writer_at_rest();
  return pull.theirs == 0 || pull.shared->pushed.load(std::memory_order_acquire) == pull.theirs;
}

bool Copier::finish_landed() {
  bool any = false;
  landing_.for_each([&](Pull& pull) {
    if (!peer_is_done(pull)) return;
    finish(pull);
    any = true;
  });
  return any;
}

void Copier::finish(Pull& pull) {
  ShmLink& link = *pull.link;
  while (pull.staging && pull.staging->drain()) continue;
  if (!pull.failed && pull.theirs > 0 && pull.shared->push_failed) {
    pull.failed =
        !link.memory().may_copy(Direction::pull, pull.plan.source, pull.plan.length) ||
        !copy_chunks(link, Direction::pull, pull.plan, pull.chunks - pull.theirs, pull.theirs);
  }
  // A peer that has left has given the buffer back to its user, so what we read may be anything.
  const bool copied = !pull.failed && !link.peer_left();
  if (copied) observe(pull);
  Transfer& transfer = *pull.transfer;
  discard(pull);
  resources_.context.sink.transferred(transfer, copied);
}

void Copier::observe(const Pull& pull) {
  Counters& counters = resources_.context.counters;
  if (pull.shared != nullptr) counters.add(Count::shm_shared_reads);
  if (pull.taken_over) counters.add(Count::shm_takeovers);
  if (pull.staging && !pull.taken_over) counters.add(Count::shm_staged_reads);
  if (pull.choice == nullptr) return;
  record(*pull.link, pull.kind, {pull.method, precise_now(), pull.plan.length, pull.taken_over});
}

void Copier::record(ShmLink& link, const MessageKind& kind,
                    const MethodChooser::Observation& message) {
  auto& [chooser, announced] = link.methods()[kind];
  if (chooser.observe(message)) resources_.context.counters.add(Count::shm_method_changes);
  const Announcement next{kind, chooser.next()};
  if ((kind.crossing || kind.short_rows) && link.leads() && announced != next.method &&
      link.post(EntryType::method, bytes_of(next))) {
    announced = next.method;
  }
}

void Copier::discard(Pull& pull) {
  if (pull.staging) free_stagings_.push_back(pull.plan.slot);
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
    const bool copied = (push.alone && store_chunk(push, *index)) ||
                        copy_chunks(link, Direction::push, push.plan, *index);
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

// In cells, since the link times whole writes to choose its kind of store.
bool Copier::store_chunk(const Push& push, std::size_t index) {
  const Invitation& plan = push.plan;
  std::byte* to = push.link->memory().mapped(plan.destination, plan.length);
  if (to == nullptr) return false;
  const auto* from = reinterpret_cast<const std::byte*>(plan.source.address);
  const std::size_t end = std::min((index + 1) * plan.chunk, plan.length);
  for (std::size_t done = index * plan.chunk; done < end; done += Staging::cell_size) {
    push.link->store(to + done, {from + done, std::min(Staging::cell_size, end - done)});
  }
  resources_.context.counters.add(Count::shm_mapped_copies);
  return true;
}

void Copier::abandon(ShmLink& link) {
  work_ -= std::erase_if(pushes_, [&](const Push& push) { return push.link == &link; });
  work_ -= std::erase_if(fills_, [&](const Fill& fill) { return fill.link == &link; });
  for (List<Pull>* pulls : {&waiting_, &begun_, &staged_, &left_to_peer_}) {
    pulls->for_each([&](Pull& pull) {
      if (pull.link != &link) return;
      close_claims(pull);
      if (pull.staging) pull.staging->close();
      pull.unlink();
      landing_.push_back(pull);
    });
  }
  landing_.for_each([&](Pull& pull) {
    if (pull.link != &link) return;
    while (!peer_is_done(pull) && !link.peer_exited()) sched_yield();
    discard(pull);
  });
}

}  // namespace tagwire::shm
