#include "transports/shm/link.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>

#include "transports/shm/copier.hpp"
#include "transports/shm/heap.hpp"
#include "transports/shm/ring_review.hpp"

namespace tagwire::shm {
namespace {

constexpr std::size_t max_payload = 16 << 10;
static_assert(sizeof(Header) + max_payload <= max_body);

/// Up to here, two copies through a lane cost no more than a read's system calls.
constexpr std::size_t eager_limit = 32 << 10;
/// Where ranks take turns on a core, a rendezvous also waits for a turn of each. Two messages of
/// this size always fit in a lane that has been read.
constexpr std::size_t crowded_eager_limit = 96 << 10;

/// A queue that was found to exist is taken to do so for this long.
constexpr Duration probe_interval = std::chrono::milliseconds{50};

/// Word by word, because a wider load of what the caller has only just stored would stall.
std::byte* put_header(std::byte* body, const Header& header) {
  auto* words = reinterpret_cast<volatile std::uint64_t*>(body);
  words[0] = header.control;
  words[1] = header.first;
  words[2] = header.second;
  return body + sizeof header;
}

/// False once the program has closed it. The callee cannot check, since it may have no /proc.
bool is_heap_file(const FileAddress& file) try {
  return detail::heap_file().name == file.name;
} catch (const Error&) {
  return false;
}

}  // namespace

Resources::Resources(const TransportContext& its_context, Copier* its_copier,
                     const NodeSharers& sharers)
    : context(its_context),
      copier(its_copier),
      file(context.settings.shm_rings, sharers),
      hello{context.identity,
            {random_word(), random_word(), 0, getpid(), 0, file.own(), detail::heap_file()}},
      doorbell(hello.address.name),
      epoll(checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll descriptor")) {
  hello.address.secret_address = reinterpret_cast<std::uintptr_t>(&hello.address.secret);
  if (!watch_descriptor(epoll, doorbell.descriptor(), nullptr)) {
    throw_system_error("watch a descriptor");
  }
}

bool Resources::lately_existed(std::uint64_t name, Segment* its_segment) const {
  if (its_segment == nullptr || its_segment->closed) return doorbell.exists(name);
  // The age can be negative if a peer is in another time namespace.
  const Instant now = coarse_now();
  const Duration age = now - its_segment->seen_alive.load(std::memory_order_relaxed);
  if (age >= Duration::zero() && age < probe_interval) return true;
  if (!doorbell.exists(name)) return false;
  its_segment->seen_alive.store(now, std::memory_order_relaxed);
  return true;
}

ShmLink::ShmLink(Resources& resources, const ShmAddress& address)
    : Link({.max_payload = max_payload,
            .eager_limit = resources.context.crowded ? crowded_eager_limit : eager_limit,
            .reads = true,
            .same_node = true}),
      resources_(resources),
      address_(address) {
  if (Segment* segment = resources.file.find(address.segment)) {
    take_ticket(*segment);
  } else if (const Fd memfd = open_memfd(address.pid, address.segment.file)) {
    adopt(memfd);
  } else {
    call_owed_ = true;
  }
  if (segment_ != nullptr) exit_watch_.start(address.pid, this);
  resume_connecting();
}

// All parts at once, since the descriptor is not kept.
void ShmLink::adopt(const Fd& memfd) try {
  if (!memfd) throw Error(Errc::system, "no descriptor was free for its memory (see ulimit -n)");
  foreign_segment_ = map_segment(memfd, address_.segment);
  stagings_ = map_stagings(memfd, address_.segment);
  rings_ = map_rings(memfd, address_.segment);
  take_ticket(foreign_segment_.items().front());
} catch (const Error& error) {
  failure_ = error.what();
}

void ShmLink::take_ticket(Segment& segment) {
  ticket_ = segment.take_ticket();
  if (ticket_ < max_tickets) {
    segment_ = &segment;
  } else {
    failure_ = fmt::format("it has had its limit of {} peers", max_tickets - 1);
  }
}

// Messages get through without either part.
template <class Item>
std::span<Item> ShmLink::map_once(Mapping<Item>& part,
                                  Mapping<Item> (*mapper)(const Fd&, const SegmentAddress&)) try {
  if (!part && !foreign_segment_) part = mapper(resources_.file.descriptor(), address_.segment);
  return part.items();
} catch (const Error&) {
  return {};
}

std::span<Staging> ShmLink::stagings() { return map_once(stagings_, map_stagings); }

// The pid may have been another process's, so the doorbell has the last word.
void ShmLink::on_exit() {
  exit_watch_.stop();
  exited_ = peer_exited();
}

void ShmLink::on_visit(Visit visit) {
  if (!connected_) return;
  if (segment_ == nullptr) adopt(visit.memfd);
  exit_watch_.start(std::move(visit.pidfd), this);
  memory_.adopt_heap(visit.heap);
  call_owed_ = visit.call.wants_reply != 0;
}

bool ShmLink::resume_connecting() {
  if (!connected_) return false;
  if (call_owed_) {
    const Call call{resources_.hello, address_.secret, segment_ != nullptr ? 0U : 1U,
                    is_heap_file(resources_.hello.address.heap) ? 1U : 0U};
    call_owed_ = !resources_.doorbell.call(address_.name, call);
  }
  const bool greeting_owed = segment_ != nullptr && !greet();
  return call_owed_ || greeting_owed;
}

bool ShmLink::greet() {
  return greeted_ || (greeted_ = append_to_inbox(EntryType::hello, bytes_of(resources_.hello)));
}

template <class Fill>
[[gnu::always_inline]] inline bool ShmLink::write_to_ring(EntryType type, std::size_t size,
                                                          const Fill& fill) {
  std::byte* body = ring_writer_.claim(*ring_, size);
  if (body == nullptr) [[unlikely]]
    return stall();
  fill(body);
  ring_writer_.publish(*ring_, type, size, 0);
  if (Mark::footprint(size) > line_size && resources_.moves_lines) {
    mover_.on_entry(*ring_, ring_writer_, Mark::footprint(size));
    if (!resources_.moving.holds(*this)) resources_.moving.push_back(*this);
  }
  wake();
  return true;
}

void ShmLink::move_lines() {
  if (!mover_.step(*ring_, ring_writer_)) resources_.moving.remove(*this);
}

template <class Fill>
bool ShmLink::write_to_inbox(EntryType type, std::size_t size, const Fill& fill) {
  if (!segment_->lock_inbox()) return false;
  std::byte* body = segment_->inbox_writer.claim(segment_->inbox, size);
  if (body != nullptr) {
    fill(body);
    segment_->inbox_writer.publish(segment_->inbox, type, size, ticket_);
  }
  segment_->unlock_inbox();
  wake();
  return body != nullptr;
}

template <class Fill>
bool ShmLink::write_entry(EntryType type, std::size_t size, const Fill& fill) {
  if (ring_ != nullptr) return write_to_ring(type, size, fill);
  if (segment_ == nullptr || !greet() || !write_to_inbox(type, size, fill)) return stall();
  if (++inbox_entries_ % busy_after == 0) move_to_ring();
  return true;
}

bool ShmLink::append_to_inbox(EntryType type, Bytes body) {
  return write_to_inbox(type, body.size(),
                        [&](std::byte* to) { copy_bytes(to, body.data(), body.size()); });
}

bool ShmLink::inject(const Header& header, Bytes payload) {
  if (ring_ == nullptr) [[unlikely]]
    return inject_slowly(header, payload);
  if (payload.size() > copied_inline) return inject_long(header, payload);
  return write_to_ring(EntryType::message, sizeof header + payload.size(), [&](std::byte* to) {
    copy_bytes(put_header(to, header), payload.data(), payload.size());
  });
}

[[gnu::noinline]] bool ShmLink::inject_long(const Header& header, Bytes payload) {
  return write_to_ring(EntryType::message, sizeof header + payload.size(), [&](std::byte* to) {
    constexpr std::size_t beside_mark = line_size - sizeof(Mark) - sizeof header;
    if (payload.size() <= beside_mark) {
      return copy_bytes(put_header(to, header), payload.data(), payload.size());
    }
    // The reader polls the first line, and would take it back between our stores to it.
    store(to + sizeof header + beside_mark, payload.subspan(beside_mark));
    std::atomic_signal_fence(std::memory_order_seq_cst);
    std::memcpy(put_header(to, header), payload.data(), beside_mark);
  });
}

[[gnu::noinline]] bool ShmLink::inject_slowly(const Header& header, Bytes payload) {
  return Link::inject(header, payload);
}

bool ShmLink::send(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) {
  return write_entry(EntryType::message, sizeof header + length, [&](std::byte* to) {
    if (payload.contiguous()) {
      store(to + sizeof header, {payload.data() + offset, length});
    } else {
      pack({to + sizeof header, length}, payload, offset);
    }
    put_header(to, header);
  });
}

// Non-temporal stores need whole lines, so for them the bytes are first gathered in our own cache.
[[gnu::noinline]] void ShmLink::pack(MutableBytes to, Cursor& payload, std::size_t offset) {
  if (stores_.leaves_to_caller(to.size())) return payload.read(offset, to);
  std::array<std::byte, max_payload> gathered;
  payload.read(offset, {gathered.data(), to.size()});
  store(to.data(), {gathered.data(), to.size()});
}

bool ShmLink::post(EntryType type, Bytes body) {
  return write_entry(type, body.size(),
                     [&](std::byte* to) { copy_bytes(to, body.data(), body.size()); });
}

// The marker in the inbox comes after all that we put there, which keeps our messages in order.
void ShmLink::move_to_ring() {
  const std::size_t count = std::min<std::size_t>(address_.segment.rings, max_rings);
  for (std::uint32_t index = 0; index < count; ++index) {
    auto& ring_owner = segment_->ring_owners[index];
    std::uint32_t free = 0;
    if (ring_owner != free) continue;
    const std::span<Lane> rings = map_once(rings_, map_rings);
    if (rings.empty()) return;
    if (!ring_owner.compare_exchange_strong(free, ticket_)) continue;
    if (!append_to_inbox(EntryType::switch_to_ring, bytes_of(index))) return ring_owner.store(0);
    ring_ = &rings[index];
    ring_writer_ = LaneWriter::continuing(*ring_);
    resources_.context.counters.add(Count::shm_rings);
    return prefault(*ring_);
  }
}

// The reader empties the ring when it comes to the marker. If the inbox is full, it will ask again.
void ShmLink::move_to_inbox() {
  if (ring_ == nullptr || !append_to_inbox(EntryType::switch_to_inbox, {})) return;
  ring_ = nullptr;
  if (!foreign_segment_) rings_ = {};
  inbox_entries_ = 0;
  resources_.moving.remove(*this);
  resources_.context.counters.add(Count::shm_rings_returned);
}

[[gnu::noinline]] bool ShmLink::stall() {
  if (connected_ && !resources_.stalled.holds(*this)) resources_.stalled.push_back(*this);
  return false;
}

bool ShmLink::await_room() {
  if (ring_ != nullptr) ring_->writer_waits = true;
  return ring_ != nullptr || segment_ == nullptr;
}

[[gnu::noinline]] void ShmLink::ring_doorbell() {
  if (segment_->asleep.exchange(false)) resources_.doorbell.ring(address_.name);
}

std::optional<RegisteredBuffer> ShmLink::register_memory(Bytes buffer, RegisteredBuffer::To to) {
  if (to != RegisteredBuffer::To::reads) return std::nullopt;
  registered_bytes_ += buffer.size();
  return RegisteredBuffer{resources_.copier->offer(*this, buffer),
                          reinterpret_cast<void*>(buffer.size())};
}

void ShmLink::deregister_memory(const RegisteredBuffer& registered) {
  registered_bytes_ -= reinterpret_cast<std::uintptr_t>(registered.hold);
}

bool ShmLink::get(Transfer& transfer) {
  return segment_ != nullptr && resources_.copier->start(*this, transfer);
}

std::optional<RemoteBuffer> ShmLink::mappable(Bytes memory) {
  const std::uint64_t key = detail::heap_key_of(memory);
  if (key == 0) return std::nullopt;
  return RemoteBuffer{reinterpret_cast<std::uintptr_t>(memory.data()), key};
}

bool ShmLink::read_mapped(const RemoteBuffer& start, const Strides& strides, Cursor& room,
                          std::size_t length) {
  return segment_ != nullptr && resources_.copier->read_rows(*this, start, strides, room, length);
}

bool ShmLink::copy_now(Direction direction, Bytes local, std::uint64_t address) {
  const RemoteBuffer remote{address, 0};
  return connected_ && memory_.may_copy(direction, remote, local.size()) &&
         memory_.copy(direction, reinterpret_cast<std::uintptr_t>(local.data()), remote,
                      local.size());
}

bool ShmLink::peer_left() const {
  return resources_.segment->has_left(inbound_ticket) || (segment_ != nullptr && segment_->closed);
}

bool ShmLink::peer_exited() const {
  return exited_ || (!resources_.doorbell.exists(address_.name) && errno == ECONNREFUSED);
}

std::string ShmLink::fault() const {
  if (!failure_.empty()) return failure_;
  if (!exited_ && peer_left()) return "it has dropped the connection";
  if (exited_ || (!resources_.lately_existed(address_.name, segment_) && errno == ECONNREFUSED)) {
    return fmt::format("its process ({}) has ended", address_.pid);
  }
  return {};
}

void ShmLink::disconnect() {
  if (!std::exchange(connected_, false)) return;
  resources_.copier->abandon(*this);
  resources_.stalled.remove(*this);
  resources_.moving.remove(*this);
  if (segment_ != nullptr) segment_->leave(ticket_);
  exit_watch_.stop();
  ring_ = nullptr;
  segment_ = nullptr;
  foreign_segment_ = {};
  stagings_ = {};
  rings_ = {};
  memory_.close();
}

}  // namespace tagwire::shm
