#include "transports/verbs/rc_queue_pair.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace tagwire::verbs::rc {
namespace {

using registration::Access;
using registration::Region;

constexpr std::size_t eager_limit = 16 << 10;
static_assert(eager_limit <= Link::Limits::most_bounced);

FlatMessage message_of(const ibv_wc& completion) {
  return {reinterpret_cast<const Header*>(Receive::of(completion).buffer),
          completion.byte_len - sizeof(Header)};
}

}  // namespace

QueuePair::QueuePair(Resources& resources)
    : Link({.max_payload = max_payload,
            .eager_limit = eager_limit,
            .reads = true,
            .writes = true,
            .reaches_gpu = resources.reaches_gpu}),
      resources_(resources),
      allotment_(resources.receives.vacancy()),
      depth_(Allotment::depth_for(allotment_.window)),
      requests_(std::bit_ceil(depth_)),
      ring_mask_(requests_.size() - 1),
      credits_(allotment_.window) {
  limits.uncached = registration::Cache::obstacle(resources.context.settings);
  // Two registrations for each message cost more than copying this much.
  if (!limits.uncached.empty()) limits.eager_limit = Limits::most_bounced;
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    requests_[i].work.next = &request_at(i + 1).work;
  }
  create();
  allotment_.taken = true;
}

// Shares shrink as the pool empties, and peers that are cut off never hold another's own buffer.
bool QueuePair::has_buffer(std::size_t share) const {
  return !own_buffer_held_ || share * buffers_held_ < resources_.free_buffers.size();
}

// Transfers leave a part of each share to messages.
bool QueuePair::has_room_to_copy(ibv_wr_opcode opcode) const {
  return has_room() && posted_ - completed_ < depth_ - depth_ / 4 && has_buffer(4) &&
         (opcode != IBV_WR_RDMA_READ || reads_posted_ < most_reads_);
}

inline bool QueuePair::has_credit() {
  if (credits_.may_send()) return true;
  if (std::exchange(waited_at_, credits_.sent()) != credits_.sent())
    resources_.context.counters.add(Count::rc_credit_waits);
  return false;
}

inline void QueuePair::prepare_chain() {
  if (resources_.unflushed == this && posted_ - flushed_ != longest_chain) return;
  if (resources_.unflushed != nullptr) resources_.unflushed->flush();
  resources_.unflushed = this;
}

inline QueuePair::Request& QueuePair::chain(ibv_wr_opcode opcode, Request::Use use) {
  prepare_chain();
  return next_request(opcode, use);
}

inline QueuePair::Request& QueuePair::next_request(ibv_wr_opcode opcode, Request::Use use) {
  Request& request = request_at(posted_);
  request.work.wr_id = posted_++;
  request.work.sg_list = &request.piece;
  request.work.num_sge = 1;
  request.work.opcode = opcode;
  request.work.send_flags = 0;
  request.use = use;
  return request;
}

QueuePair::Held& QueuePair::hold(Request& request) {
  if (!std::exchange(request.holds, true)) ++holders_;
  return request.held;
}

std::byte* QueuePair::take_buffer(Request& request, std::size_t size) {
  std::byte*& buffer = hold(request).buffer;
  signal_owed_ = true;
  if (!std::exchange(own_buffer_held_, true)) {
    buffer = allotment_.send_buffer();
    request.piece = allotment_.buffers.piece(buffer, size);
    return buffer;
  }
  buffer = resources_.free_buffers.back();
  resources_.free_buffers.pop_back();
  ++buffers_held_;
  request.piece = resources_.buffers.piece(buffer, size);
  return buffer;
}

[[gnu::always_inline]] inline QueuePair::Request& QueuePair::next_message() {
  Request& request = next_request(IBV_WR_SEND_WITH_IMM, Request::Use::message);
  request.work.imm_data = htobe32(credits_.tell());
  credits_.on_sent();
  messages_end_ = posted_;
  resources_.context.counters.add(Count::rc_sends);
  return request;
}

[[gnu::always_inline]] inline std::byte* QueuePair::chain_message(std::size_t size) {
  const bool inlined = size <= inline_room_;
  if (!has_room() || !has_credit() || (!inlined && !has_buffer(3))) return nullptr;
  prepare_chain();
  Request& request = next_message();
  return inlined ? request.make_inline(size) : take_buffer(request, size);
}

[[gnu::always_inline]] inline void QueuePair::post(ibv_send_wr& first, ibv_send_wr& last) {
  flushed_ = posted_;
  if (signal_owed_ || posted_ - signalled_ >= depth_ / 4) [[unlikely]] {
    last.send_flags |= IBV_SEND_SIGNALED;
    signalled_ = posted_;
    signal_owed_ = false;
  }
  resources_.backoff.reset();
  resources_.context.counters.add(Count::verbs_posts);
  ibv_send_wr* const following = std::exchange(last.next, nullptr);
  ibv_send_wr* refused;
  const int error = running_ ? ibv_post_send(qp_.get(), &first, &refused) : 0;
  last.next = following;
  if (error != 0) cannot_post("a send", error);
}

bool QueuePair::inject(const Header& header, Bytes payload) {
  const std::size_t size = sizeof header + payload.size();
  if (size > inline_room_ || flushed_ != posted_ || !has_room() || !credits_.may_send())
    return inject_in_chain(header, payload);
  Request& request = next_message();
  std::byte* start = request.make_inline(size);
  std::memcpy(start, &header, sizeof header);
  copy_bytes(start + sizeof header, payload.data(), payload.size());
  post(request.work, request.work);
  return true;
}

bool QueuePair::inject_in_chain(const Header& header, Bytes payload) {
  std::byte* start = chain_message(sizeof header + payload.size());
  if (start == nullptr) return false;
  std::memcpy(start, &header, sizeof header);
  std::ranges::copy(payload, start + sizeof header);
  flush();
  return true;
}

bool QueuePair::send(const Header& header, Cursor& payload, std::size_t offset,
                     std::size_t length) {
  std::byte* start = chain_message(sizeof header + length);
  if (start == nullptr) return false;
  std::memcpy(start, &header, sizeof header);
  payload.read(offset, {start + sizeof header, length});
  return true;
}

void QueuePair::flush() {
  if (flushed_ != posted_) post(request_at(flushed_).work, request_at(posted_ - 1).work);
}

void QueuePair::cannot_post(const char* what, int error) {
  running_ = false;
  fail(fmt::format("is cut off: cannot post {}: {}", what, error_text(error)));
}

void QueuePair::probe() {
  flush();
  if (signalled_ > completed_ || !has_room()) return;
  // A write of nothing needs neither a key nor a receive, so the peer's device answers alone.
  chain(IBV_WR_RDMA_WRITE).write_nothing();
  signal_owed_ = true;
  flush();
}

QueuePair::Held QueuePair::give_back(Request& request) {
  if (!std::exchange(request.holds, false)) return {};
  --holders_;
  const Held held = std::exchange(request.held, {});
  if (held.buffer == allotment_.send_buffer()) {
    own_buffer_held_ = false;
  } else if (held.buffer != nullptr) {
    resources_.free_buffers.push_back(held.buffer);
    --buffers_held_;
  }
  if (held.region != nullptr) resources_.release(*held.region);
  if (held.is_read) --reads_posted_;
  return held;
}

void QueuePair::on_completion(std::uint64_t id) {
  while (completed_ <= id && holders_ > 0) {
    const Held held = give_back(request_at(completed_++));
    std::copy_n(held.buffer, held.room.size(), held.room.data());
    if (held.transfer != nullptr) resources_.context.sink.transferred(*held.transfer, true);
    for (std::uint32_t left = held.confirms; left > 0 && !halted_; --left)
      resources_.context.sink.transferred(*written_.pop_front(), true);
  }
  completed_ = std::max(completed_, id + 1);
}

bool QueuePair::on_receive(const ibv_wc& completion) {
  Receive& receive = Receive::of(completion);
  const std::uint32_t immediate = be32toh(completion.imm_data);
  Sink& sink = resources_.context.sink;
  bool more = true;
  if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
    credits_.on_received();
    ++notices_received_;
    sink.landed(*this, immediate);
  } else if (completion.byte_len >= sizeof(Header)) {
    credits_.on_received();
    credits_.raise_limit(immediate);
    const FlatMessage message = message_of(completion);
    more = sink.deliver(*this, *message.header, message.payload());
  } else {
    if (completion.byte_len != 0) fail("sent a message without a header");
    spend(receive);
    repost();
    credits_.raise_limit(immediate);
    send_credit();
    return true;
  }
  spend(receive);
  replenish();
  return more;
}

std::size_t QueuePair::on_burst(std::span<const ibv_wc> completions) {
  std::array<FlatMessage, longest_burst> burst;
  std::size_t count = 0;
  for (const ibv_wc& it : completions) {
    if (it.status != IBV_WC_SUCCESS || it.qp_num != terms_.number || it.opcode != IBV_WC_RECV ||
        it.byte_len < sizeof(Header)) {
      break;
    }
    burst[count++] = message_of(it);
  }
  if (count < 2) return 0;
  count = resources_.context.sink.deliver_burst(*this, {burst.data(), count});
  if (count == 0) return 0;
  for (const ibv_wc& it : completions.first(count)) spend(Receive::of(it));
  credits_.on_received(count);
  credits_.raise_limit(be32toh(completions[count - 1].imm_data));
  replenish();
  return count;
}

inline void QueuePair::replenish() {
  if (credits_.batch_is_full()) repost();
  if (credits_.owes_message()) send_credit();
}

void QueuePair::repost() {
  if (suspended_) return;
  const int error = resources_.receives.post(qp_.get(), std::exchange(spent_, nullptr));
  if (error != 0) return cannot_post("receives", error);
  credits_.on_reposted();
}

void QueuePair::send_credit() {
  if (halted_ || !credits_.owes_message()) return;
  if (!running_ || posted_ - completed_ == depth_) {
    if (!resources_.copying.holds(*this)) resources_.copying.push_back(*this);
    return;
  }
  ibv_send_wr& work = chain(IBV_WR_SEND_WITH_IMM, Request::Use::credit).work;
  work.num_sge = 0;
  work.imm_data = htobe32(credits_.tell_alone());
  resources_.context.counters.add(Count::rc_credit_messages);
  flush();
}

// Not before it runs, since until then the peer may decline and the key would mean nothing.
std::optional<RegisteredBuffer> QueuePair::register_memory(Bytes buffer, RegisteredBuffer::To to) {
  const Region* region = started_ ? resources_.acquire(buffer, remote_access(to)) : nullptr;
  if (region == nullptr) return std::nullopt;
  return registered_buffer(*region,
                           {reinterpret_cast<std::uintptr_t>(buffer.data()), region->keys.remote});
}

void QueuePair::deregister_memory(const RegisteredBuffer& registered) {
  resources_.release(region_of(registered));
}

bool QueuePair::begin(Copy& copy, Bytes local, const RemoteBuffer& remote, Access access) {
  const Region* region = resources_.acquire(local, access);
  copy = {
      region != nullptr, region, {local, remote, resources_.device.port_attributes().max_msg_sz}};
  return copy.under_way;
}

// What a message would copy is not worth a registration.
bool QueuePair::begin(Transfers& transfers, const Transfer& transfer) {
  if (transfer.local.size() <= eager_limit) {
    transfers.first = {true, nullptr, {transfer.local, transfer.remote, buffer_size}};
    return true;
  }
  const Access access = &transfers == &reads_ ? Access::local_write : Access::local_read;
  return begin(transfers.first, transfer.local, transfer.remote, access);
}

// One that has to wait is registered only when its turn comes. Writes need reads to confirm them.
bool QueuePair::add(Transfers& transfers, Transfer& transfer) {
  if (!started_ || most_reads_ == 0 || (transfers.waiting.empty() && !begin(transfers, transfer)))
    return false;
  transfers.waiting.push_back(transfer);
  post_copies();
  return true;
}

// Only the window is registered: the whole message may not fit the limit, or not be kept by the
// cache.
Link::Put QueuePair::put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice) {
  if (put_.under_way || !has_room() || !has_credit()) return Put::again;
  if (!begin(put_, part, remote, Access::local_read)) return Put::refused;
  notice_ = notice;
  post_copies();
  return Put::posted;
}

QueuePair::Request& QueuePair::chain_piece(Copy& copy, ibv_wr_opcode opcode) {
  const auto [local, remote, last] = copy.pieces.pop_front();
  copy.under_way = !last;
  Request& request = chain(opcode);
  request.work.wr.rdma = {remote.address, static_cast<std::uint32_t>(remote.key)};
  Held& held = hold(request);
  held.is_read = opcode == IBV_WR_RDMA_READ;
  if (held.is_read) ++reads_posted_;
  request.piece = resources_.buffers.piece(local.data(), local.size());
  if (copy.region != nullptr) {
    request.piece.lkey = static_cast<std::uint32_t>(copy.region->keys.local);
    if (last) held.region = std::exchange(copy.region, nullptr);
    signal_owed_ = true;
  } else if (!held.is_read && local.size() <= inline_room_) {
    request.work.send_flags = IBV_SEND_INLINE;
  } else {
    take_buffer(request, local.size());
    if (held.is_read) {
      held.room = {const_cast<std::byte*>(local.data()), local.size()};
    } else {
      std::ranges::copy(local, held.buffer);
    }
  }
  return request;
}

void QueuePair::chain_transfers(Transfers& transfers) {
  while (!transfers.waiting.empty() && has_room_to_copy(transfers.opcode)) {
    if (!transfers.first.under_way && !begin(transfers, *transfers.waiting.front())) {
      refused_.push_back(*transfers.waiting.pop_front());
      continue;
    }
    Held& held = chain_piece(transfers.first, transfers.opcode).held;
    if (transfers.first.under_way) continue;
    if (held.is_read) {
      held.transfer = transfers.waiting.pop_front();
    } else {
      written_.push_back(*transfers.waiting.pop_front());
      ++unconfirmed_;
    }
  }
}

// A write's completion says only that the peer's adapter has the bytes. A read cannot overtake
// them on their way to memory, so one byte is read back after each run of writes.
void QueuePair::confirm_writes() {
  if (unconfirmed_ == 0 || !has_room_to_copy(IBV_WR_RDMA_READ)) return;
  const Transfer& last = *written_.back();
  const Bytes byte = last.local.first(std::min<std::size_t>(last.local.size(), 1));
  Copy read_back{true, nullptr, {byte, last.remote, 1}};
  Held& held = chain_piece(read_back, IBV_WR_RDMA_READ).held;
  held.room = {};
  held.confirms = std::exchange(unconfirmed_, 0);
}

void QueuePair::post_copies() {
  while (put_.under_way && has_room() && has_credit()) {
    Request& request = chain_piece(put_, IBV_WR_RDMA_WRITE);
    if (put_.under_way) continue;
    request.work.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.work.imm_data = htobe32(notice_);
    request.use = Request::Use::notice;
    ++notices_sent_;
    credits_.on_sent();
  }
  chain_transfers(reads_);
  chain_transfers(writes_);
  flush();
  if (!put_.under_way && reads_.waiting.empty() && writes_.waiting.empty() && unconfirmed_ == 0 &&
      refused_.empty() && !credits_.owes_message()) {
    resources_.copying.remove(*this);
  } else if (!halted_ && !resources_.copying.holds(*this)) {
    resources_.copying.push_back(*this);
  }
}

bool QueuePair::resume_copies() {
  const std::uint64_t before = posted_;
  send_credit();
  confirm_writes();
  post_copies();
  const bool happened = posted_ != before || !refused_.empty();
  while (Transfer* transfer = refused_.pop_front())
    resources_.context.sink.transferred(*transfer, false);
  return happened;
}

}  // namespace tagwire::verbs::rc
