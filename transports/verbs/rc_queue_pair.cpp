#include "transports/verbs/rc_queue_pair.hpp"

#include <endian.h>

#include <algorithm>

namespace tagwire::verbs::rc {
namespace {

using registration::Access;
using registration::Region;

constexpr std::size_t eager_limit = 16 << 10;
static_assert(eager_limit <= Link::Limits::most_bounced);
constexpr int most_reads = 16;
/// Seven would mean for ever on Soft-RoCE.
constexpr std::uint8_t retries = 6;
constexpr std::uint8_t for_ever = 7;

}  // namespace

QueuePair::QueuePair(Resources& resources)
    : Link({.max_payload = buffer_size - sizeof(Header),
            .eager_limit = eager_limit,
            .reads = true,
            .writes = true,
            .reaches_gpu = resources.reaches_gpu}),
      resources_(resources),
      depth_(std::min({most_depth, resources.most_requests / 4,
                       static_cast<std::uint32_t>(resources.device.attributes().max_qp_wr)})) {
  limits.uncached = registration::Cache::obstacle(resources.context.settings);
  // Two registrations for each message cost more than copying this much.
  if (!limits.uncached.empty()) limits.eager_limit = Limits::most_bounced;
  const Device& device = resources.device;
  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = resources.cq.get();
  wanted.srq = resources.srq.get();
  wanted.cap.max_send_wr = depth_;
  wanted.cap.max_send_sge = 1;
  wanted.cap.max_inline_data = Chain::most_inline;
  wanted.qp_type = IBV_QPT_RC;
  qp_ = device.create_qp(wanted);
  inline_room_ = std::min<std::size_t>(wanted.cap.max_inline_data, Chain::most_inline);
  terms_ = {qp_->qp_num, static_cast<std::uint32_t>(random_word() & 0xffffff),
            static_cast<std::uint32_t>(std::min(most_reads, device.attributes().max_qp_rd_atom))};

  ibv_qp_attr attributes{};
  attributes.pkey_index = device.partition_index();
  attributes.port_num = device.port();
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  move_to(qp_.get(), IBV_QPS_INIT, attributes,
          IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

void QueuePair::join(const PortAddress& port, const Terms& peer) {
  const Device& device = resources_.device;
  const Settings& settings = resources_.context.settings;
  most_reads_ = std::min(
      peer.reads_served,
      static_cast<std::uint32_t>(std::min(most_reads, device.attributes().max_qp_init_rd_atom)));
  ibv_qp_attr attributes{};
  attributes.ah_attr = device.path_to(port);
  attributes.path_mtu = std::min(port.mtu, device.address().mtu);
  attributes.dest_qp_num = peer.number;
  attributes.rq_psn = peer.first_packet;
  attributes.max_dest_rd_atomic = static_cast<std::uint8_t>(terms_.reads_served);
  attributes.min_rnr_timer = encode_rnr_timer(settings.verbs_rnr_timeout);
  move_to(qp_.get(), IBV_QPS_RTR, attributes,
          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

  // Seven tries, each rounded up to at most twice this, still end within the peer timeout.
  attributes.timeout =
      encode_ack_timeout(std::min(settings.peer_timeout / 16, settings.verbs_ack_timeout));
  attributes.retry_cnt = retries;
  attributes.rnr_retry = for_ever;
  attributes.sq_psn = terms_.first_packet;
  attributes.max_rd_atomic = static_cast<std::uint8_t>(most_reads_);
  move_to(qp_.get(), IBV_QPS_RTS, attributes,
          IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
              IBV_QP_MAX_QP_RD_ATOMIC);
}

// Destroying it would also purge its completions, and with them buffers of the shared queue.
void QueuePair::halt() {
  if (std::exchange(halted_, true)) return;
  running_ = false;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  if (qp_ && ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE) != 0) qp_.reset();

  if (resources_.chain.of == this) resources_.chain.length = 0;
  while (completed_ < posted_) give_back(held_[completed_++ % most_depth]);
  for (Copy* copy : {&reads_.first, &writes_.first, &put_}) {
    copy->under_way = false;
    if (const Region* region = std::exchange(copy->region, nullptr)) resources_.release(*region);
  }
  for (auto* transfers : {&reads_.waiting, &writes_.waiting, &written_, &refused_}) {
    while (transfers->pop_front() != nullptr) continue;
  }
  resources_.copying.remove(*this);
}

// Shares shrink as the pools empty, so peers that compute leave something for the others.
bool QueuePair::has_room() const {
  return running_ && posted_ - completed_ < std::min(depth_, resources_.free_requests);
}

// Transfers leave a part of each share to messages.
bool QueuePair::has_room_to_copy(ibv_wr_opcode opcode) const {
  return has_room() && posted_ - completed_ < depth_ - depth_ / 4 &&
         4 * buffers_held_ < resources_.free_buffers.size() &&
         (opcode != IBV_WR_RDMA_READ || reads_posted_ < most_reads_);
}

ibv_send_wr& QueuePair::chain(ibv_wr_opcode opcode) {
  Chain& chain = resources_.chain;
  if (chain.length > 0 && (chain.of != this || chain.length == Chain::most)) chain.of->flush();
  chain.of = this;
  const std::size_t place = chain.length++;
  ibv_send_wr& request = chain.requests[place];
  if (place > 0) chain.requests[place - 1].next = &request;
  request.wr_id = posted_++;
  request.next = nullptr;
  request.sg_list = &chain.pieces[place];
  request.num_sge = 1;
  request.opcode = opcode;
  request.send_flags = 0;
  held_by(request) = {};
  --resources_.free_requests;
  return request;
}

std::byte* QueuePair::take_buffer(const ibv_send_wr& request) {
  std::byte* buffer = held_by(request).buffer = resources_.free_buffers.back();
  resources_.free_buffers.pop_back();
  ++buffers_held_;
  signal_owed_ = true;
  return buffer;
}

bool QueuePair::send(const Header& header, Cursor& payload, std::size_t offset,
                     std::size_t length) {
  const std::size_t size = sizeof header + length;
  const bool inlined = size <= inline_room_;
  if (!has_room() || (!inlined && 3 * buffers_held_ >= resources_.free_buffers.size()))
    return false;
  ibv_send_wr& request = chain(IBV_WR_SEND);
  std::byte* start = resources_.chain.inlined[resources_.chain.length - 1].data();
  if (inlined) {
    request.send_flags = IBV_SEND_INLINE;
  } else {
    start = take_buffer(request);
  }
  std::memcpy(start, &header, sizeof header);
  payload.read(offset, {start + sizeof header, length});
  *request.sg_list = resources_.buffers.piece(start, size);
  messages_end_ = posted_;
  return true;
}

void QueuePair::flush() {
  Chain& chain = resources_.chain;
  if (chain.of != this || chain.length == 0) return;
  ibv_send_wr& last = chain.requests[std::exchange(chain.length, 0) - 1];
  // Unsignalled requests keep their places while a peer is idle, so they get half the budget.
  if (std::exchange(signal_owed_, false) || posted_ - signalled_ >= depth_ / 4 ||
      resources_.free_requests < resources_.most_requests / 2) {
    last.send_flags |= IBV_SEND_SIGNALED;
    signalled_ = posted_;
  }
  resources_.backoff.reset();
  resources_.context.counters.add(Count::verbs_posts);
  ibv_send_wr* refused = nullptr;
  const int error = running_ ? ibv_post_send(qp_.get(), chain.requests.data(), &refused) : 0;
  if (error == 0) return;
  running_ = false;
  fail("is cut off: cannot post a send: " + error_text(error));
}

void QueuePair::probe() {
  flush();
  if (signalled_ > completed_ || !has_room()) return;
  // A write of nothing needs neither a key nor a receive, so the peer's device answers alone.
  ibv_send_wr& request = chain(IBV_WR_RDMA_WRITE);
  request.num_sge = 0;
  request.wr.rdma = {};
  signal_owed_ = true;
  flush();
}

void QueuePair::give_back(const Held& held) {
  ++resources_.free_requests;
  if (held.buffer != nullptr) {
    resources_.free_buffers.push_back(held.buffer);
    --buffers_held_;
  }
  if (held.region != nullptr) resources_.release(*held.region);
  if (held.is_read) --reads_posted_;
}

void QueuePair::on_completion(std::uint64_t id) {
  while (completed_ <= id) {
    const Held held = held_[completed_++ % most_depth];
    std::copy_n(held.buffer, held.room.size(), held.room.data());
    give_back(held);
    if (held.transfer != nullptr) resources_.context.sink.transferred(*held.transfer, true);
    for (std::uint32_t left = held.confirms; left > 0 && !halted_; --left)
      resources_.context.sink.transferred(*written_.pop_front(), true);
  }
}

// Not before it runs, since until then the peer may decline and the key would mean nothing.
std::optional<RegisteredBuffer> QueuePair::register_memory(Bytes buffer, RegisteredBuffer::To to) {
  const Region* region = running_ ? resources_.acquire(buffer, remote_access(to)) : nullptr;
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
  if (!running_ || most_reads_ == 0 || (transfers.waiting.empty() && !begin(transfers, transfer)))
    return false;
  transfers.waiting.push_back(transfer);
  post_copies();
  return true;
}

// Only the window is registered: the whole message may not fit the limit, or not be kept by the
// cache.
Link::Put QueuePair::put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice) {
  if (put_.under_way || !has_room()) return Put::again;
  if (!begin(put_, part, remote, Access::local_read)) return Put::refused;
  notice_ = notice;
  post_copies();
  return Put::posted;
}

ibv_send_wr& QueuePair::chain_piece(Copy& copy, ibv_wr_opcode opcode) {
  const auto [local, remote, last] = copy.pieces.pop_front();
  copy.under_way = !last;
  ibv_send_wr& request = chain(opcode);
  request.wr.rdma = {remote.address, static_cast<std::uint32_t>(remote.key)};
  Held& held = held_by(request);
  held.is_read = opcode == IBV_WR_RDMA_READ;
  if (held.is_read) ++reads_posted_;
  *request.sg_list = resources_.buffers.piece(local.data(), local.size());
  if (copy.region != nullptr) {
    request.sg_list->lkey = static_cast<std::uint32_t>(copy.region->keys.local);
    if (last) held.region = std::exchange(copy.region, nullptr);
    signal_owed_ = true;
  } else if (!held.is_read && local.size() <= inline_room_) {
    request.send_flags = IBV_SEND_INLINE;
  } else {
    request.sg_list->addr = reinterpret_cast<std::uintptr_t>(take_buffer(request));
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
    Held& held = held_by(chain_piece(transfers.first, transfers.opcode));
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
  Held& held = held_by(chain_piece(read_back, IBV_WR_RDMA_READ));
  held.room = {};
  held.confirms = std::exchange(unconfirmed_, 0);
}

void QueuePair::post_copies() {
  while (put_.under_way && has_room()) {
    ibv_send_wr& request = chain_piece(put_, IBV_WR_RDMA_WRITE);
    if (put_.under_way) continue;
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.imm_data = htobe32(notice_);
  }
  chain_transfers(reads_);
  chain_transfers(writes_);
  flush();
  if (!put_.under_way && reads_.waiting.empty() && writes_.waiting.empty() && unconfirmed_ == 0 &&
      refused_.empty()) {
    resources_.copying.remove(*this);
  } else if (!halted_ && !resources_.copying.holds(*this)) {
    resources_.copying.push_back(*this);
  }
}

bool QueuePair::resume_copies() {
  const std::uint64_t before = posted_;
  confirm_writes();
  post_copies();
  const bool happened = posted_ != before || !refused_.empty();
  while (Transfer* transfer = refused_.pop_front())
    resources_.context.sink.transferred(*transfer, false);
  return happened;
}

}  // namespace tagwire::verbs::rc
