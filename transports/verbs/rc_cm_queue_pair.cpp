#include "transports/verbs/rc_cm_queue_pair.hpp"

#include <algorithm>

namespace tagwire::verbs::rc {
namespace {

constexpr int most_depth = 128;
constexpr std::size_t slot_size = 192;

}  // namespace

CmAddress CmAddress::unpack(Bytes bytes) {
  const auto number = take<std::uint32_t>(bytes);
  const auto epoch = take<std::uint32_t>(bytes);
  if (!number || !epoch) throw Error(Errc::bad_argument, "its address is malformed");
  return {*number, *epoch, PortAddress::unpack(bytes)};
}

void CmAddress::pack(std::vector<std::byte>& bytes) const {
  append(bytes, bytes_of(number));
  append(bytes, bytes_of(epoch));
  port.pack(bytes);
}

CmQueuePair::CmQueuePair(Resources& resources)
    : resources_(resources),
      depth_(
          static_cast<std::uint32_t>(std::min({most_depth, resources.device.attributes().max_qp_wr,
                                               resources.device.attributes().max_cqe / 2}))),
      buffers_(resources.device, std::size_t{2} * depth_, slot_size),
      cq_(resources.device.create_cq(2 * depth_, resources.channel.get())) {
  const Device& device = resources.device;
  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = cq_.get();
  wanted.cap.max_send_wr = wanted.cap.max_recv_wr = depth_;
  wanted.cap.max_send_sge = wanted.cap.max_recv_sge = 1;
  wanted.qp_type = IBV_QPT_UD;
  qp_.reset(ibv_create_qp(device.domain(), &wanted));
  if (!qp_) device.throw_pinning_error("create a queue pair");
  cm_address_ = {qp_->qp_num, static_cast<std::uint32_t>(random_word()) & ordinary_keys,
                 device.address()};
  device.restart_datagrams(qp_.get(), cm_address_.epoch);
  for (std::uint32_t index = 0; index < depth_; ++index) post_receive(index);
}

void CmQueuePair::restart_if_broken() {
  if (!broken_) return;
  try {
    resources_.device.restart_datagrams(qp_.get(), cm_address_.epoch);
  } catch (const Error&) {
    return;  // The next call tries again, and connections time out if none succeeds.
  }
  for (ibv_wc stale{}; ibv_poll_cq(cq_.get(), 1, &stale) == 1;) continue;
  completed_ = sent_;
  broken_ = false;
  for (std::uint32_t index = 0; index < depth_; ++index) post_receive(index);
}

// If posts fail, connecting times out with an error.
void CmQueuePair::post_receive(std::uint64_t index) {
  ibv_sge piece = buffers_.piece(buffers_.at(index), slot_size);
  ibv_recv_wr request{index, nullptr, &piece, 1};
  ibv_recv_wr* refused = nullptr;
  ibv_post_recv(qp_.get(), &request, &refused);
}

void CmQueuePair::send(const CmAddress& to, const CmMessage& message) {
  if (broken_ || sent_ - completed_ == depth_) return;
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(message));
  cm_address_.pack(bytes);
  ibv_send_wr request{};
  request.wr_id = depth_ + sent_ % depth_;
  std::ranges::copy(bytes, buffers_.at(request.wr_id));
  ibv_sge piece = buffers_.piece(buffers_.at(request.wr_id), bytes.size());
  request.sg_list = &piece;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.send_flags = IBV_SEND_SIGNALED;
  request.wr.ud = {resources_.device.handle_for(to.port), to.number, to.epoch};
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(qp_.get(), &request, &refused) == 0) ++sent_;
}

std::optional<CmQueuePair::Arrival> CmQueuePair::receive() {
  for (ibv_wc completion{}; ibv_poll_cq(cq_.get(), 1, &completion) == 1;) {
    broken_ |= completion.status != IBV_WC_SUCCESS;
    if (completion.wr_id >= depth_) {
      ++completed_;
    } else if (completion.status == IBV_WC_SUCCESS) {
      const auto arrival = parse(
          Bytes{buffers_.at(completion.wr_id), completion.byte_len}.subspan(routing_header_size));
      post_receive(completion.wr_id);
      if (arrival) return arrival;
    }
  }
  return std::nullopt;
}

std::optional<CmQueuePair::Arrival> CmQueuePair::parse(Bytes bytes) {
  const Identity& self = resources_.context.identity;
  const auto message = take<CmMessage>(bytes);
  if (!message || message->key != self.key || message->from == self) return std::nullopt;
  try {
    return Arrival{*message, CmAddress::unpack(bytes)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace tagwire::verbs::rc
