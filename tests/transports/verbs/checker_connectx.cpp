// With TW_CONNECTX, Soft-RoCE has thread domains and single-threaded completion queues as mlx5 has.
// It aborts where mlx5 would lock for a connection, and where two threads meet without a lock.
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>

#include "checker.hpp"

namespace checker {

/// What one thread at a time may be in.
struct Room {
  void enter() {
    if (taken.exchange(true)) fault("two threads are in a queue that has no lock");
  }
  void leave() { taken = false; }

  std::atomic<bool> taken;
};

namespace {

struct ThreadDomain : ibv_td {
  Room doorbell;
};

struct Parent {
  ibv_pd* protection;
  ThreadDomain* thread;
};

struct Polling {
  Room room;
  ibv_wc current{};
};

struct Domains {
  std::mutex mutex;
  std::map<ibv_pd*, Parent> parents;
  std::map<ibv_qp*, ThreadDomain*> threads;
};
Domains& domains = *new Domains;

ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* /*attributes*/) {
  return new ThreadDomain{{context}, {}};
}

int dealloc_td(ibv_td* td) {
  const std::lock_guard lock{domains.mutex};
  for (const auto& [pd, parent] : domains.parents) {
    if (parent.thread == td) fault("a thread domain is freed before its parent domain");
  }
  delete static_cast<ThreadDomain*>(td);
  return 0;
}

ibv_pd* alloc_parent_domain(ibv_context* /*context*/, ibv_parent_domain_init_attr* attributes) {
  const std::lock_guard lock{domains.mutex};
  auto* parent = new ibv_pd{*attributes->pd};
  domains.parents[parent] = {attributes->pd, static_cast<ThreadDomain*>(attributes->td)};
  return parent;
}

Polling& polling(ibv_cq_ex* cq) { return *static_cast<Polling*>(cq->cq_context); }

template <auto field>
auto read_field(ibv_cq_ex* cq) {
  return polling(cq).current.*field;
}

int next_poll(ibv_cq_ex* cq) {
  ibv_wc& current = polling(cq).current;
  if (poll_cq(ibv_cq_ex_to_cq(cq), 1, &current) != 1) return ENOENT;
  cq->wr_id = current.wr_id;
  cq->status = current.status;
  return 0;
}

void end_poll(ibv_cq_ex* cq) { polling(cq).room.leave(); }

int start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* /*attributes*/) {
  polling(cq).room.enter();
  const int error = next_poll(cq);
  if (error != 0) end_poll(cq);
  return error;
}

// Soft-RoCE's plain queues have room for the extended fields.
ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* wanted) {
  if ((wanted->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) == 0 ||
      (wanted->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) == 0) {
    fault("an extended completion queue has a lock");
  }
  auto* cq = reinterpret_cast<ibv_cq_ex*>(
      ibv_create_cq(context, static_cast<int>(wanted->cqe), new Polling{}, wanted->channel, 0));
  if (cq == nullptr) return nullptr;
  cq->start_poll = start_poll;
  cq->next_poll = next_poll;
  cq->end_poll = end_poll;
  cq->read_opcode = read_field<&ibv_wc::opcode>;
  cq->read_wc_flags = read_field<&ibv_wc::wc_flags>;
  const auto asked = [&](std::uint64_t flag) { return (wanted->wc_flags & flag) != 0; };
  if (asked(IBV_WC_EX_WITH_BYTE_LEN)) cq->read_byte_len = read_field<&ibv_wc::byte_len>;
  if (asked(IBV_WC_EX_WITH_IMM)) cq->read_imm_data = read_field<&ibv_wc::imm_data>;
  if (asked(IBV_WC_EX_WITH_QP_NUM)) cq->read_qp_num = read_field<&ibv_wc::qp_num>;
  return cq;
}

int locking_poll(ibv_cq* cq, int most, ibv_wc* completions) {
  if (cq->cq_context != nullptr) fault("ibv_poll_cq() locks even a single-threaded queue");
  return poll_cq(cq, most, completions);
}

}  // namespace

void add_thread_domains(ibv_context* context) {
  verbs_context* operations = verbs_get_ctx(context);
  operations->alloc_td = alloc_td;
  operations->dealloc_td = dealloc_td;
  operations->alloc_parent_domain = alloc_parent_domain;
  operations->create_cq_ex = create_cq_ex;
  context->ops.poll_cq = locking_poll;
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  const std::lock_guard lock{domains.mutex};
  const Parent parent = domains.parents.contains(pd) ? domains.parents[pd] : Parent{pd, nullptr};
  if (parent.thread == nullptr && attributes->qp_type == IBV_QPT_RC && is_set("TW_CONNECTX")) {
    fault("a connection's queue pair has a lock");
  }
  if (parent.thread != nullptr &&
      (attributes->send_cq->cq_context == nullptr || attributes->recv_cq->cq_context == nullptr)) {
    fault("a queue pair without a lock has a completion queue with one");
  }
  ibv_qp* qp = REAL(ibv_create_qp)(parent.protection, attributes);
  domains.threads[qp] = parent.thread;
  return qp;
}

Unlocked::Unlocked(ibv_qp* qp) {
  const std::lock_guard lock{domains.mutex};
  if (ThreadDomain* thread = domains.threads.at(qp)) room_ = &thread->doorbell;
  if (room_ != nullptr) room_->enter();
}

Unlocked::~Unlocked() {
  if (room_ != nullptr) room_->leave();
}

}  // namespace checker

extern "C" int ibv_dealloc_pd(ibv_pd* pd) {
  const std::lock_guard lock{checker::domains.mutex};
  if (checker::domains.parents.erase(pd) == 0) return REAL(ibv_dealloc_pd)(pd);
  delete pd;
  return 0;
}
