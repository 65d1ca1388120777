#include "transports/verbs/completion_queue.hpp"

namespace tagwire::verbs {
namespace {

// mlx5 leaves its lock out for the flag, and hns for the domain.
ibv_cq_ex* create_unlocked(const Device& device, std::uint32_t size, ibv_comp_channel* channel) {
  if (device.unlocked_domain() == nullptr) return nullptr;
  ibv_cq_init_attr_ex wanted{};
  wanted.cqe = size;
  wanted.channel = channel;
  wanted.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM;
  wanted.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;
  wanted.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
  wanted.parent_domain = device.unlocked_domain();
  return ibv_create_cq_ex(device.context(), &wanted);
}

void read_completion(ibv_cq_ex* queue, ibv_wc& completion) {
  completion.wr_id = queue->wr_id;
  completion.status = queue->status;
  completion.qp_num = ibv_wc_read_qp_num(queue);
  if (completion.status != IBV_WC_SUCCESS) return;
  completion.opcode = ibv_wc_read_opcode(queue);
  if ((completion.opcode & IBV_WC_RECV) == 0) return;
  completion.byte_len = ibv_wc_read_byte_len(queue);
  completion.wc_flags = ibv_wc_read_wc_flags(queue);
  if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
    completion.imm_data = ibv_wc_read_imm_data(queue);
  }
}

}  // namespace

CompletionQueue::CompletionQueue(const Device& device, std::uint32_t size,
                                 ibv_comp_channel* channel)
    : unlocked_(create_unlocked(device, size, channel)),
      queue_(unlocked_ != nullptr ? decltype(queue_){ibv_cq_ex_to_cq(unlocked_)}
                                  : device.create_cq(size, channel)) {}

int CompletionQueue::finish_poll(std::span<ibv_wc> room) {
  std::size_t count = 0;
  int error = 0;
  while (error == 0) {
    read_completion(unlocked_, room[count++]);
    error = count < room.size() ? ibv_next_poll(unlocked_) : ENOENT;
  }
  ibv_end_poll(unlocked_);
  return error == ENOENT ? static_cast<int>(count) : -1;
}

}  // namespace tagwire::verbs
