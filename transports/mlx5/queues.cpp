#include "transports/mlx5/queues.hpp"

#include <fmt/core.h>
#include <infiniband/mlx5dv.h>

#include <bit>

#include "lib/base/system.hpp"

namespace tagwire::mlx5 {
namespace {

/// Each may take four blocks, so the ring has 512.
constexpr std::uint32_t send_requests = 128;
constexpr std::uint32_t send_blocks = 512;

void expect_size(std::uint32_t found, std::size_t known, const char* of_what) {
  if (found == known) return;
  throw Error(Errc::unreachable,
              fmt::format("libmlx5 made {} of {} bytes, not {} (unset the MLX5_ variables)",
                          of_what, found, known));
}

void look_into(mlx5dv_obj& object, std::uint64_t kind) {
  errno = mlx5dv_init_obj(&object, kind);
  if (errno != 0) throw_system_error("find an mlx5 queue");
}

CompletionRing::Layout layout_of(ibv_cq* queue) {
  mlx5dv_cq inside{};
  mlx5dv_obj object{};
  object.cq = {queue, &inside};
  look_into(object, MLX5DV_OBJ_CQ);
  expect_size(inside.cqe_size, sizeof(Completion), "completions");
  return {{static_cast<Completion*>(inside.buf), inside.cqe_cnt},
          inside.dbrec,
          static_cast<std::byte*>(inside.cq_uar),
          inside.cqn};
}

ReceiveRing::Layout receives_at(void* entries, std::uint32_t count, std::uint32_t stride,
                                std::uint32_t* record) {
  expect_size(stride, sizeof(DataSegment), "receive entries");
  expect_size(count * stride, Queues::receive_depth * sizeof(DataSegment), "a receive ring");
  return {{static_cast<DataSegment*>(entries), count}, record};
}

template <class Spec>
Spec spec_of(int type) {
  Spec spec{};
  spec.type = static_cast<ibv_flow_spec_type>(type);
  spec.size = sizeof spec;
  return spec;
}

}  // namespace

Queues::Queues(verbs::Device& device, const Shape& shape, ibv_comp_channel* channel,
               const std::function<void(const ibv_qp&)>& before_start)
    : device_(device), shape_(shape) {
  ibv_qp_init_attr wanted{};
  wanted.qp_type = IBV_QPT_RAW_PACKET;
  // After an error every WQE completes.
  wanted.send_cq = add_completions(send_blocks, nullptr);
  wanted.recv_cq = shape.hashed() ? wanted.send_cq : add_completions(receive_depth, channel);
  wanted.cap = {send_requests, shape.hashed() ? 0 : receive_depth, 1, 1,
                SendRing::largest_inline_frame - Template::inlined};
  pair_.reset(ibv_create_qp(device.domain(), &wanted));
  if (!pair_ && errno == EPERM) {
    throw Error(Errc::unreachable, fmt::format("raw queues on {} need CAP_NET_RAW", device.name()));
  }
  if (!pair_) device.throw_pinning_error("create a raw queue pair");
  if (before_start) before_start(*pair_);
  ibv_qp_attr attributes{};
  attributes.port_num = device.port();
  verbs::move_to(pair_.get(), IBV_QPS_INIT, attributes, IBV_QP_PORT);
  verbs::move_to(pair_.get(), IBV_QPS_RTR, attributes, 0);
  verbs::move_to(pair_.get(), IBV_QPS_RTS, attributes, 0);

  mlx5dv_qp inside{};
  mlx5dv_obj object{};
  object.qp = {pair_.get(), &inside};
  look_into(object, MLX5DV_OBJ_QP);
  expect_size(inside.sq.wqe_cnt * inside.sq.stride, send_blocks * sizeof(SendRing::Block),
              "a send ring");
  sends_.emplace(SendRing::Layout{{static_cast<SendRing::Block*>(inside.sq.buf), send_blocks},
                                  inside.dbrec,
                                  static_cast<std::byte*>(inside.bf.reg),
                                  inside.bf.size,
                                  pair_->qp_num},
                 layout_of(wanted.send_cq));
  if (!shape.hashed()) {
    receives_.emplace_back(
        receives_at(inside.rq.buf, inside.rq.wqe_cnt, inside.rq.stride, inside.dbrec),
        layout_of(wanted.recv_cq), shape.us);
  }
  while (receives_.size() < shape.receivers) add_work_queue(channel);
}

ibv_cq* Queues::add_completions(std::uint32_t entries, ibv_comp_channel* channel) {
  return completions_.emplace_back(device_.create_cq(entries, channel)).get();
}

void Queues::add_work_queue(ibv_comp_channel* channel) {
  ibv_wq_init_attr wanted{};
  wanted.wq_type = IBV_WQT_RQ;
  wanted.max_wr = receive_depth;
  wanted.max_sge = 1;
  wanted.pd = device_.domain();
  wanted.cq = add_completions(receive_depth, channel);
  ibv_wq* queue = ibv_create_wq(device_.context(), &wanted);
  if (queue == nullptr) device_.throw_pinning_error("create a receive queue");
  work_queues_.emplace_back(queue);
  ibv_wq_attr ready{};
  ready.attr_mask = IBV_WQ_ATTR_STATE;
  ready.wq_state = IBV_WQS_RDY;
  errno = ibv_modify_wq(queue, &ready);
  if (errno != 0) throw_system_error("start a receive queue on " + device_.name());

  mlx5dv_rwq inside{};
  mlx5dv_obj object{};
  object.rwq = {queue, &inside};
  look_into(object, MLX5DV_OBJ_RWQ);
  receives_.emplace_back(receives_at(inside.buf, inside.wqe_cnt, inside.stride, inside.dbrec),
                         layout_of(wanted.cq), shape_.us);
}

void Queues::steer() {
  if (!shape_.hashed()) return add_rule(pair_.get(), false);
  std::vector<ibv_wq*> entries(work_queues_.size());
  std::ranges::transform(work_queues_, entries.begin(), [](auto& it) { return it.get(); });
  ibv_rwq_ind_table_init_attr wanted{static_cast<std::uint32_t>(std::countr_zero(entries.size())),
                                     entries.data(), 0};
  table_.reset(ibv_create_rwq_ind_table(device_.context(), &wanted));
  if (!table_) throw_system_error("create an indirection table on " + device_.name());
  add_rule(add_hasher(false), false);
  if (shape_.gre) add_rule(add_hasher(true), true);
}

ibv_qp* Queues::add_hasher(bool inner) {
  std::array<std::uint64_t, 5> key{};
  std::ranges::generate(key, random_word);
  const std::uint64_t fields = IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4 |
                               IBV_RX_HASH_SRC_PORT_UDP | IBV_RX_HASH_DST_PORT_UDP;
  ibv_qp_init_attr_ex wanted{};
  wanted.qp_type = IBV_QPT_RAW_PACKET;
  wanted.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH;
  wanted.pd = device_.domain();
  wanted.rwq_ind_tbl = table_.get();
  wanted.rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, sizeof key,
                         reinterpret_cast<std::uint8_t*>(key.data()),
                         inner ? fields | IBV_RX_HASH_INNER : fields};
  mlx5dv_qp_init_attr tunnels{};
  if (inner) {
    tunnels.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
    tunnels.create_flags = MLX5DV_QP_CREATE_TUNNEL_OFFLOADS;
  }
  ibv_qp* hasher = mlx5dv_create_qp(device_.context(), &wanted, &tunnels);
  if (hasher == nullptr) throw_system_error("spread arrivals over queues on " + device_.name());
  return hashers_.emplace_back(hasher).get();
}

void Queues::add_rule(ibv_qp* target, bool tunnelled) {
  std::vector<std::byte> rule(sizeof(ibv_flow_attr));
  ibv_flow_attr head{};
  const auto add = [&](const auto& spec) {
    append(rule, std::as_bytes(std::span{&spec, 1}));
    ++head.num_of_specs;
  };
  const auto add_address = [&](int layer) {
    auto ip = spec_of<ibv_flow_spec_ipv4>(IBV_FLOW_SPEC_IPV4 | layer);
    ip.val.dst_ip = shape_.us.ip;
    ip.mask.dst_ip = UINT32_MAX;
    add(ip);
  };
  auto ethernet = spec_of<ibv_flow_spec_eth>(IBV_FLOW_SPEC_ETH);
  std::ranges::copy(shape_.us.mac, ethernet.val.dst_mac);
  std::ranges::fill(ethernet.mask.dst_mac, UINT8_MAX);
  ethernet.val.ether_type = htobe16(ether_type_ipv4);
  ethernet.mask.ether_type = UINT16_MAX;
  add(ethernet);
  add_address(0);
  if (tunnelled) {
    auto gre = spec_of<ibv_flow_spec_gre>(IBV_FLOW_SPEC_GRE);
    gre.val.protocol = htobe16(ether_type_ipv4);
    gre.mask.protocol = UINT16_MAX;
    add(gre);
    add_address(IBV_FLOW_SPEC_INNER);
  }
  auto udp =
      spec_of<ibv_flow_spec_tcp_udp>(IBV_FLOW_SPEC_UDP | (tunnelled ? IBV_FLOW_SPEC_INNER : 0));
  udp.val.dst_port = shape_.us.port;
  udp.mask.dst_port = UINT16_MAX;
  add(udp);

  head.type = IBV_FLOW_ATTR_NORMAL;
  head.size = static_cast<std::uint16_t>(rule.size());
  head.port = device_.port();
  std::memcpy(rule.data(), &head, sizeof head);
  ibv_flow* made = ibv_create_flow(target, reinterpret_cast<ibv_flow_attr*>(rule.data()));
  if (made == nullptr) throw_system_error("add a flow rule on " + device_.name());
  rules_.emplace_back(made);
}

void Queues::on_event(ibv_cq* queue) {
  ibv_ack_cq_events(queue, 1);
  for (std::size_t i = 0; i < receives_.size(); ++i) {
    if (completions_[i + 1].get() == queue) receives_[i].completions().on_event();
  }
}

}  // namespace tagwire::mlx5
