// usage: misuse FAULT
// Commits one fault that the checker must catch, on a queue pair that is connected to itself.
#include <infiniband/verbs.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "misuse: cannot %s\n", what);
  std::exit(1);
}

class Loop {
 public:
  explicit Loop(int completions) {
    ibv_device** devices = ibv_get_device_list(nullptr);
    require(devices != nullptr && devices[0] != nullptr, "find a device");
    ibv_context* context = ibv_open_device(devices[0]);
    require(context != nullptr && ibv_query_port(context, 1, &port) == 0, "open the device");
    ibv_pd* domain = ibv_alloc_pd(context);
    memory_.resize(port.max_msg_sz + 1);
    region_ = ibv_reg_mr(domain, memory_.data(), memory_.size(),
                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    cq = ibv_create_cq(context, completions, nullptr, nullptr, 0);
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = cq;
    wanted.cap = {16, 16, 1, 1, 0};
    wanted.qp_type = IBV_QPT_RC;
    qp_ = ibv_create_qp(domain, &wanted);
    require(region_ != nullptr && qp_ != nullptr, "create a queue pair");
    capacity = wanted.cap;
    connect();
  }

  void write(std::uint32_t length, unsigned flags, ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE) {
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(memory_.data()), length, region_->lkey};
    ibv_send_wr request{};
    request.wr_id = own_id;
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = opcode;
    request.send_flags = flags;
    request.wr.rdma = {piece.addr, region_->rkey};
    ibv_send_wr* bad = nullptr;
    require(ibv_post_send(qp_, &request, &bad) == 0, "post a write");
  }

  void receive() {
    ibv_recv_wr request{};
    ibv_recv_wr* bad = nullptr;
    require(ibv_post_recv(qp_, &request, &bad) == 0, "post a receive");
  }

  void reap() const {
    ibv_wc completion{};
    while (ibv_poll_cq(cq, 1, &completion) == 0) {
    }
    require(completion.status == IBV_WC_SUCCESS && completion.wr_id == own_id, "write");
  }

  ibv_port_attr port{};
  ibv_qp_cap capacity{};
  ibv_cq* cq;

 private:
  static constexpr std::uint64_t own_id = 0xfeed;

  void connect() {
    ibv_qp_attr to{};
    to.port_num = to.ah_attr.port_num = 1;
    to.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    to.path_mtu = port.active_mtu;
    to.dest_qp_num = qp_->qp_num;
    to.ah_attr.is_global = to.ah_attr.grh.sgid_index = to.ah_attr.grh.hop_limit = 1;
    to.timeout = 20;
    to.retry_cnt = 6;
    to.rnr_retry = 7;
    require(ibv_query_gid(qp_->context, 1, 1, &to.ah_attr.grh.dgid) == 0, "read the GID");
    const auto enter = [&](ibv_qp_state state, int fields) {
      to.qp_state = state;
      require(ibv_modify_qp(qp_, &to, IBV_QP_STATE | fields) == 0, "connect");
    };
    enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    enter(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                           IBV_QP_MAX_QP_RD_ATOMIC);
  }

  std::vector<char> memory_;
  ibv_mr* region_;
  ibv_qp* qp_;
};

}  // namespace

int main(int argc, char** argv) {
  const std::string_view fault = argc == 2 ? argv[1] : "";
  Loop loop{fault == "overrun" ? 4 : 256};
  const std::uint32_t slots = loop.capacity.max_send_wr;
  if (fault == "unsignalled" || fault == "unpolled") {
    for (std::uint32_t i = 0; i <= slots; ++i) {
      loop.write(8, fault == "unpolled" ? IBV_SEND_SIGNALED : 0);
    }
  } else if (fault == "receives") {
    for (std::uint32_t i = 0; i <= loop.capacity.max_recv_wr; ++i) loop.receive();
  } else if (fault == "overrun") {
    for (int i = 0; i <= loop.cq->cqe; ++i) loop.write(8, IBV_SEND_SIGNALED);
  } else if (fault == "oversize") {
    loop.write(loop.port.max_msg_sz + 1, IBV_SEND_SIGNALED);
  } else if (fault == "unready") {
    loop.write(8, IBV_SEND_SIGNALED, IBV_WR_SEND);
    loop.reap();
  } else {
    require(fault == "none", "commit that fault");
    for (int round = 0; round < 3; ++round) {  // Right up to each limit.
      for (std::uint32_t i = 1; i < slots; ++i) loop.write(8, 0);
      loop.write(loop.port.max_msg_sz, IBV_SEND_SIGNALED);
      loop.reap();
    }
  }
}
