// How a QueuePair begins and ends.
#include <algorithm>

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
  qp_ = device.create_qp(wanted);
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
  most_reads_ = static_cast<std::uint32_t>(
      std::min({most_reads, int{peer.reads_served}, device.attributes().max_qp_init_rd_atom}));
  credits_.raise_limit(peer.window);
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

  flushed_ = posted_;
  while (completed_ < posted_) give_back(request_at(completed_++));
  for (Copy* copy : {&reads_.first, &writes_.first, &put_}) {
    copy->under_way = false;
    if (const auto* region = std::exchange(copy->region, nullptr)) resources_.release(*region);
  }
  for (auto* transfers : {&reads_.waiting, &writes_.waiting, &written_, &refused_}) {
    while (transfers->pop_front() != nullptr) continue;
  }
  resources_.copying.remove(*this);
}

void QueuePair::discard() {
  if (qp_) allotment_.taken = false;
  qp_.reset();
}

}  // namespace tagwire::verbs::rc
