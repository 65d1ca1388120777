// How a QueuePair begins, goes on after an error, and ends.
#include <algorithm>

#include "lib/base/system.hpp"
#include "transports/verbs/rc_queue_pair.hpp"

namespace tagwire::verbs::rc {
namespace {

constexpr int most_reads = 16;
/// Seven would mean for ever on Soft-RoCE.
constexpr std::uint8_t retries = 6;
constexpr std::uint8_t for_ever = 7;

}  // namespace

void QueuePair::create() {
  const Device& device = resources_.device;
  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = resources_.cq.get();
  wanted.srq = resources_.receives.shared_queue();
  if (wanted.srq == nullptr) {
    wanted.cap.max_recv_wr = static_cast<std::uint32_t>(allotment_.receives.size());
    wanted.cap.max_recv_sge = 1;
  }
  wanted.cap.max_send_wr = depth_;
  wanted.cap.max_send_sge = 1;
  wanted.cap.max_inline_data = most_inline;
  wanted.qp_type = IBV_QPT_RC;
  former_ = std::exchange(qp_, device.create_qp(wanted));
  if (wanted.srq == nullptr) former_.reset();
  inline_room_ = std::min(wanted.cap.max_inline_data, most_inline);
  terms_.number = qp_->qp_num;
  terms_.first_packet = static_cast<std::uint32_t>(random_word() & 0xffffff);
  terms_.reads_served =
      static_cast<std::uint16_t>(std::min(most_reads, device.attributes().max_qp_rd_atom));
  terms_.window = static_cast<std::uint16_t>(allotment_.window);

  ibv_qp_attr attributes{};
  attributes.pkey_index = device.partition_index();
  attributes.port_num = device.port();
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  move_to(qp_.get(), IBV_QPS_INIT, attributes,
          IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  resources_.receives.post_all(allotment_, qp_.get());
}

void QueuePair::join(const PortAddress& port, const Terms& peer) {
  const Device& device = resources_.device;
  const Settings& settings = resources_.context.settings;
  // Later the owner may be reading these.
  if (terms_.generation == 0) {
    most_reads_ = static_cast<std::uint32_t>(
        std::min({most_reads, int{peer.reads_served}, device.attributes().max_qp_init_rd_atom}));
    credits_.raise_limit(peer.window);
  }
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
void QueuePair::suspend() {
  running_ = false;
  suspended_ = true;
  flushed_ = posted_;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  if (qp_ && ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE) != 0) qp_.reset();
}

// create() posts all receives to a queue pair that has its own.
int QueuePair::return_spent() {
  ibv_recv_wr* const spent = std::exchange(spent_, nullptr);
  if (spent == nullptr || !allotment_.in_shared_queue) return 0;
  return resources_.receives.post(nullptr, spent);
}

void QueuePair::renew(std::uint32_t generation) {
  errno = return_spent();
  if (errno != 0) throw_system_error("post receives");
  create();
  suspended_ = false;
  credits_.restart();
  terms_.generation = generation;
  terms_.received = static_cast<std::uint32_t>(credits_.received());
}

// What the peer has had still has to complete, for what it holds, so it becomes an empty write.
void QueuePair::replay(const Terms& peer) {
  const auto missing = static_cast<std::uint32_t>(credits_.sent()) - peer.received;
  std::uint32_t kept = 0;
  for (std::uint64_t id = completed_; id < posted_; ++id)
    kept += request_at(id).is_counted() ? 1 : 0;
  if (missing > kept)
    throw Error(Errc::peer_failed, "its device lost messages that it had acknowledged");
  std::uint32_t arrived = kept - missing;
  for (std::uint64_t id = completed_; id < posted_; ++id) {
    Request& request = request_at(id);
    if (request.use == Request::Use::credit || (arrived > 0 && !request.held.is_read))
      request.write_nothing();
    if (arrived > 0 && request.is_counted()) --arrived;
  }
  credits_.raise_limit(peer.received + peer.window);
  start();
  flushed_ = completed_;
  signal_owed_ = true;
  flush();
}

Remains QueuePair::remains() {
  Remains left;
  for (std::uint64_t id = completed_; id < posted_; ++id) {
    const Request& request = request_at(id);
    if (request.held.transfer != nullptr) left.transfers.push_back(request.held.transfer);
    if (request.use != Request::Use::message) continue;
    const std::byte* start = request.holds ? request.held.buffer : request.inlined.data();
    left.messages.emplace_back(start, start + request.piece.length);
  }
  left.first_kept = credits_.sent() - notices_sent_ - left.messages.size();
  for (auto* transfers : {&written_, &writes_.waiting, &reads_.waiting, &refused_}) {
    while (Transfer* transfer = transfers->pop_front()) left.transfers.push_back(transfer);
  }
  return left;
}

// Messages are still delivered after halt(), until the completion queue is empty.
std::optional<Remains> QueuePair::take_remains() {
  if (remains_) remains_->received = credits_.received() - notices_received_;
  return std::exchange(remains_, std::nullopt);
}

void QueuePair::halt(bool keep_remains) {
  if (std::exchange(halted_, true)) return;
  started_ = false;
  suspend();
  if (keep_remains) remains_ = remains();
  while (completed_ < posted_) give_back(request_at(completed_++));
  for (Copy* copy : {&reads_.first, &writes_.first, &put_}) {
    copy->under_way = false;
    if (const auto* region = std::exchange(copy->region, nullptr)) resources_.release(*region);
  }
  for (auto* transfers : {&reads_.waiting, &writes_.waiting, &written_, &refused_}) {
    while (transfers->pop_front() != nullptr) continue;
  }
  resources_.copying.remove(*this);
  if (resources_.unflushed == this) resources_.unflushed = nullptr;
}

void QueuePair::discard() {
  // Receives that are not posted would leave the next connection's credit without cover.
  if (qp_ && return_spent() == 0) allotment_.taken = false;
  qp_.reset();
  former_.reset();
}

}  // namespace tagwire::verbs::rc
