#include "kernel.hpp"

#include <fcntl.h>
#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "adapter.hpp"

namespace model {
namespace {

constexpr std::uint32_t extended = IB_USER_VERBS_CMD_FLAG_EXTENDED;

/// A command's structs follow each other, and so do those of its answer.
class Call {
 public:
  explicit Call(std::span<const std::uint8_t> command) : rest_(command) {
    const auto header = take<ib_uverbs_cmd_hdr>();
    code = header.command;
    std::uint64_t address = 0;
    std::size_t size = 4 * std::size_t{header.out_words};
    if ((code & extended) != 0) {
      const auto more = take<ib_uverbs_ex_cmd_hdr>();
      address = more.response;
      size = 8 * (std::size_t{header.out_words} + more.provider_out_words);
    } else if (size > 0) {
      std::memcpy(&address, rest_.data(), sizeof address);
    }
    room_ = {reinterpret_cast<std::uint8_t*>(address), size};
    std::ranges::fill(room_, 0);
  }

  template <class Struct>
  Struct take() {
    Struct taken{};
    const auto bytes = take(std::min(sizeof taken, rest_.size()));
    std::memcpy(&taken, bytes.data(), bytes.size());
    return taken;
  }
  Frame take(std::size_t size) {
    const auto front = std::exchange(rest_, rest_.subspan(size)).first(size);
    return {front.begin(), front.end()};
  }

  template <class Struct>
  void answer(const Struct& part) {
    const std::size_t size = std::min(sizeof part, room_.size());
    std::memcpy(room_.data(), &part, size);
    room_ = room_.subspan(size);
  }

  std::uint32_t code;

 private:
  std::span<const std::uint8_t> rest_;
  std::span<std::uint8_t> room_;
};

/// Returns the library's end.
int add_pipe(Context& context) {
  std::array<int, 2> ends{};
  require(pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe");
  context.descriptors.push_back(context.channels[ends[0]] = ends[1]);
  return ends[0];
}

Ring ring_at(std::uint64_t memory, std::uint64_t records, std::uint32_t size) {
  return {reinterpret_cast<std::uint8_t*>(memory), reinterpret_cast<std::uint32_t*>(records), size};
}

// The descriptor becomes a memfd, so that the library's mappings of registers just work.
void get_context(Context& context, int descriptor, Call& call) {
  const int registers = memfd_create("mlx5-model-uar", MFD_CLOEXEC);
  require(ftruncate(registers, 64 << 20) == 0 && dup3(registers, descriptor, O_CLOEXEC) >= 0,
          "cannot make the registers");
  close(registers);
  call.answer(std::array<std::uint32_t, 2>{static_cast<std::uint32_t>(add_pipe(context)), 1});
  mlx5_ib_alloc_ucontext_resp mlx5{};
  mlx5.qp_tab_size = 1 << 18;
  mlx5.bf_reg_size = 512;
  mlx5.tot_bfregs = 16;
  mlx5.cache_line_size = 64;
  mlx5.max_sq_desc_sz = 1024;
  mlx5.max_rq_desc_sz = 512;
  mlx5.max_send_wqebb = mlx5.max_recv_wr = 32768;
  mlx5.num_ports = 1;
  mlx5.response_length = sizeof mlx5;
  mlx5.cqe_version = 1;
  mlx5.eth_min_inline = MLX5_USER_INLINE_MODE_L2;
  mlx5.log_uar_size = 12;
  mlx5.num_uars_per_page = 1;
  call.answer(mlx5);
}

void query_device(Call& call) {
  ib_uverbs_ex_query_device_resp device{};
  device.base.phys_port_cnt = 1;
  device.base.device_cap_flags = IBV_DEVICE_RAW_IP_CSUM;
  device.response_length = sizeof device;
  call.answer(device);
}

void query_port(Call& call) {
  ib_uverbs_query_port_resp port{};
  port.state = IBV_PORT_ACTIVE;
  port.max_mtu = port.active_mtu = IBV_MTU_1024;
  port.active_width = 2;
  port.active_speed = 32;
  port.link_layer =
      knob("TW_MODEL_INFINIBAND") != 0 ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  call.answer(port);
}

void create_cq(Context& context, std::uint32_t handle, Call& call) {
  const auto core = call.take<ib_uverbs_create_cq>();
  const auto mlx5 = call.take<mlx5_ib_create_cq>();
  context.completions[handle] = {
      ring_at(mlx5.buf_addr, mlx5.db_addr, core.cqe + 1), core.user_handle,
      core.comp_channel >= 0 ? context.channels.at(core.comp_channel) : -1};
  call.answer(std::array{handle, core.cqe});
  call.answer(mlx5_ib_create_cq_resp{handle, 0});
}

/// Returns how many there were.
std::uint32_t withdraw_events(const Context& context, const CompletionQueue& queue) {
  std::vector<std::uint64_t> unread;
  for (const auto& [theirs, ours] : context.channels) {
    pollfd channel{theirs, POLLIN, 0};
    while (ours == queue.channel && poll(&channel, 1, 0) == 1) {
      require(read(theirs, &unread.emplace_back(), 8) == 8, "cannot read a channel");
    }
  }
  const auto withdrawn = static_cast<std::uint32_t>(std::erase(unread, queue.user_handle));
  for (const std::uint64_t event : unread)
    require(write(queue.channel, &event, 8) == 8, "a channel is closed");
  return withdrawn;
}

int create_qp(Context& context, std::uint32_t handle, Call& call) {
  const auto core = call.take<ib_uverbs_create_qp>();
  const auto mlx5 = call.take<mlx5_ib_create_qp>();
  if (core.qp_type != IBV_QPT_RAW_PACKET) return EOPNOTSUPP;
  if (knob("TW_MODEL_UNPRIVILEGED") != 0) return EPERM;
  context.states[handle] = IBV_QPS_RESET;
  context.senders[handle] = {ring_at(mlx5.sq_buf_addr, mlx5.db_addr, mlx5.sq_wqe_count),
                             core.send_cq_handle, handle, mlx5.uidx};
  if (mlx5.rq_wqe_count > 0) {
    context.receivers[handle] = {ring_at(mlx5.buf_addr, mlx5.db_addr, mlx5.rq_wqe_count),
                                 core.recv_cq_handle, handle + 0x8000, mlx5.uidx};
  }
  call.answer(std::array{handle, handle, core.max_send_wr, core.max_recv_wr, core.max_send_sge,
                         core.max_recv_sge, core.max_inline_data, 0U});
  mlx5_ib_create_qp_resp answer{};
  answer.bfreg_index = 1;
  call.answer(answer);
  return 0;
}

int modify_qp(Context& context, Call& call) {
  const auto change = call.take<ib_uverbs_modify_qp>();
  const auto state = context.states.find(change.qp_handle);
  const unsigned mask = IBV_QP_STATE | (change.qp_state == IBV_QPS_INIT ? IBV_QP_PORT : 0);
  if (state == context.states.end() || change.qp_state != state->second + 1 ||
      change.attr_mask != mask) {
    return EINVAL;
  }
  state->second = static_cast<ibv_qp_state>(change.qp_state);
  context.senders.at(change.qp_handle).ready = state->second == IBV_QPS_RTS;
  if (context.receivers.contains(change.qp_handle))
    context.receivers[change.qp_handle].ready = true;
  return 0;
}

int create_hasher(Context& context, std::uint32_t handle, Call& call) {
  const auto core = call.take<ib_uverbs_ex_create_qp>();
  const auto mlx5 = call.take<mlx5_ib_create_qp_rss>();
  const bool inner = (mlx5.rx_hash_fields_mask & IBV_RX_HASH_INNER) != 0;
  if (!context.tables.contains(core.rwq_ind_tbl_handle) || mlx5.rx_key_len != 40 ||
      mlx5.rx_hash_function != IBV_RX_HASH_FUNC_TOEPLITZ ||
      (mlx5.rx_hash_fields_mask & 0x7fffffff) != 0xc3 ||
      (inner && (mlx5.flags & MLX5_QP_FLAG_TUNNEL_OFFLOADS) == 0)) {
    return EINVAL;
  }
  context.hashers[handle] = {core.rwq_ind_tbl_handle,
                             mlx5.rx_hash_fields_mask,
                             {mlx5.rx_hash_key, mlx5.rx_hash_key + mlx5.rx_key_len}};
  call.answer(std::array<std::uint32_t, 10>{handle, handle, 0, 0, 0, 0, 0, 0, 0, 40});
  return 0;
}

void create_wq(Context& context, std::uint32_t handle, Call& call) {
  const auto core = call.take<ib_uverbs_ex_create_wq>();
  const auto mlx5 = call.take<mlx5_ib_create_wq>();
  context.receivers[handle] = {ring_at(mlx5.buf_addr, mlx5.db_addr, mlx5.rq_wqe_count),
                               core.cq_handle, handle, mlx5.user_index};
  call.answer(ib_uverbs_ex_create_wq_resp{0, sizeof(ib_uverbs_ex_create_wq_resp), handle,
                                          core.max_wr, core.max_sge, handle});
}

void create_table(Context& context, std::uint32_t handle, Call& call) {
  const std::uint32_t log_size = call.take<std::array<std::uint32_t, 2>>()[1];
  for (unsigned i = 0; i < 1U << log_size; ++i)
    context.tables[handle].push_back(call.take<std::uint32_t>());
  call.answer(ib_uverbs_ex_create_rwq_ind_table_resp{
      0, sizeof(ib_uverbs_ex_create_rwq_ind_table_resp), handle, handle});
}

void create_rule(Context& context, std::uint32_t handle, Call& call) {
  Rule& rule = context.rules[handle];
  rule.target = call.take<std::array<std::uint32_t, 2>>()[1];
  const Frame head = call.take(sizeof(ib_uverbs_flow_attr));
  require(head[offsetof(ib_uverbs_flow_attr, port)] == 1, "a flow rule has a wrong port");
  for (unsigned i = 0; i < head[offsetof(ib_uverbs_flow_attr, num_of_specs)]; ++i) {
    const auto [type, size] = call.take<std::array<std::uint32_t, 2>>();
    Frame value = call.take((size - 8) / 2);
    rule.specs.push_back({type, std::move(value), call.take((size - 8) / 2)});
  }
  call.answer(ib_uverbs_create_flow_resp{0, handle});
}

void destroy_qp(Context& context, Call& call) {
  const std::uint32_t handle = call.take<ib_uverbs_destroy_qp>().qp_handle;
  // An adapter would have sent these long ago.
  for (int i = 0; i < 64 && Adapter::instance().step(); ++i) continue;
  for (const auto& [number, rule] : context.rules)
    require(rule.target != handle, "a flow rule outlives its queue");
  context.states.erase(handle);
  context.senders.erase(handle);
  context.receivers.erase(handle);
  context.hashers.erase(handle);
}

}  // namespace

int serve(Context& context, int descriptor, std::span<const std::uint8_t> command) {
  Call call{command};
  const std::uint32_t handle = context.next_handle++;
  const auto second_word = [&] { return call.take<std::array<std::uint32_t, 2>>()[1]; };
  switch (call.code) {
    case IB_USER_VERBS_CMD_GET_CONTEXT: get_context(context, descriptor, call); break;
    case IB_USER_VERBS_CMD_QUERY_DEVICE:
    case IB_USER_VERBS_EX_CMD_QUERY_DEVICE | extended: query_device(call); break;
    case IB_USER_VERBS_CMD_QUERY_PORT: query_port(call); break;
    case IB_USER_VERBS_CMD_ALLOC_PD: call.answer(handle); break;
    case IB_USER_VERBS_CMD_DEALLOC_PD: break;
    case IB_USER_VERBS_CMD_REG_MR: {
      const auto memory = call.take<ib_uverbs_reg_mr>();
      context.regions[handle] = {memory.start, memory.length,
                                 (memory.access_flags & IBV_ACCESS_LOCAL_WRITE) != 0};
      call.answer(std::array{handle, handle, handle});
      break;
    }
    case IB_USER_VERBS_CMD_DEREG_MR: context.regions.erase(call.take<std::uint32_t>()); break;
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: call.answer(add_pipe(context)); break;
    case IB_USER_VERBS_CMD_CREATE_CQ: create_cq(context, handle, call); break;
    case IB_USER_VERBS_CMD_DESTROY_CQ: {
      // The kernel takes back unread events, and tells how many were read.
      const auto queue = context.completions.extract(call.take<ib_uverbs_destroy_cq>().cq_handle);
      call.answer(queue.mapped().events - withdraw_events(context, queue.mapped()));
      break;
    }
    case IB_USER_VERBS_CMD_CREATE_QP: return create_qp(context, handle, call);
    case IB_USER_VERBS_EX_CMD_CREATE_QP | extended: return create_hasher(context, handle, call);
    case IB_USER_VERBS_CMD_MODIFY_QP: return modify_qp(context, call);
    case IB_USER_VERBS_CMD_DESTROY_QP: destroy_qp(context, call); break;
    case IB_USER_VERBS_EX_CMD_CREATE_WQ | extended: create_wq(context, handle, call); break;
    case IB_USER_VERBS_EX_CMD_MODIFY_WQ | extended: {
      const auto change = call.take<ib_uverbs_ex_modify_wq>();
      context.receivers.at(change.wq_handle).ready = change.wq_state == IBV_WQS_RDY;
      break;
    }
    case IB_USER_VERBS_EX_CMD_DESTROY_WQ | extended: context.receivers.erase(second_word()); break;
    case IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL | extended:
      create_table(context, handle, call);
      break;
    case IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL | extended:
      context.tables.erase(second_word());
      break;
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW | extended: create_rule(context, handle, call); break;
    case IB_USER_VERBS_EX_CMD_DESTROY_FLOW | extended: context.rules.erase(second_word()); break;
    default: return EOPNOTSUPP;
  }
  return 0;
}

}  // namespace model
