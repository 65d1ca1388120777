// Preloaded, this keeps the books that an adapter keeps and Soft-RoCE does not, and aborts where
// hardware could fail. TW_MAX_MESSAGE lowers the ports' largest message, in bytes.
#include "checker.hpp"

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace checker {
namespace {

/// The device sees a ticket in place of each wr_id, so any completion leads back to its request.
using Ticket = std::uint64_t;

struct WorkQueue {
  const char* kind;
  std::size_t capacity;
  bool in_order;  ///< A completion also frees the slots before its own.
  std::set<ibv_cq*> completes_to{};
  std::set<Ticket> slots{};
};
using SharedQueue = std::shared_ptr<WorkQueue>;

struct Pair {
  SharedQueue sends;
  SharedQueue receives;
};

struct Posted {
  std::uint64_t wr_id;
  SharedQueue queue;
};

struct Books {
  std::mutex mutex;
  ibv_context_ops device{};  ///< The guest has one provider, so these serve every context.
  decltype(verbs_context::query_port) query_port = nullptr;
  std::size_t max_message = 0;
  std::size_t mtu = 0;
  std::map<ibv_qp*, Pair> pairs;
  std::map<ibv_srq*, SharedQueue> shared;
  std::map<ibv_cq*, std::set<SharedQueue>> feeders;
  std::map<Ticket, Posted> posted;
  Ticket last_ticket = 0;
};
Books& books = *new Books;  // Outlives the threads that still post at exit.

[[gnu::destructor]] void report() {
  if (books.last_ticket > 0) fmt::print(stderr, "checker: {} requests seen\n", books.last_ticket);
}

// Any request may complete before the next poll, and after an error unsignalled ones do too.
void check_room(const WorkQueue& queue) {
  if (queue.slots.size() > queue.capacity) {
    fault(fmt::format("{} requests in a {} queue of {}", queue.slots.size(), queue.kind,
                      queue.capacity));
  }
  for (ibv_cq* cq : queue.completes_to) {
    std::size_t due = 0;
    for (const SharedQueue& feeder : books.feeders[cq]) due += feeder->slots.size();
    if (due > static_cast<std::size_t>(cq->cqe)) {
      fault(fmt::format("{} requests could overrun a completion queue of {}", due, cq->cqe));
    }
  }
}

void feed(const SharedQueue& queue, ibv_cq* cq) {
  queue->completes_to.insert(cq);
  books.feeders[cq].insert(queue);
  check_room(*queue);
}

template <class Object, class Request>
int post(int (*call)(Object*, Request*, Request**), Object* object, const SharedQueue& queue,
         Request* first, Request** bad) {
  for (Request* it = first; it != nullptr; it = it->next) {
    books.posted[++books.last_ticket] = {it->wr_id, queue};
    it->wr_id = books.last_ticket;
    queue->slots.insert(books.last_ticket);
  }
  check_room(*queue);
  const int error = call(object, first, bad);
  bool refused = false;
  for (Request* it = first; it != nullptr; it = it->next) {
    const Ticket ticket = it->wr_id;
    it->wr_id = books.posted.at(ticket).wr_id;
    refused = refused || (error != 0 && it == *bad);
    if (!refused) continue;
    queue->slots.erase(ticket);
    books.posted.erase(ticket);
  }
  return error;
}

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad) {
  const Unlocked unlocked{qp};
  const std::lock_guard lock{books.mutex};
  const std::size_t limit = qp->qp_type == IBV_QPT_UD ? books.mtu : books.max_message;
  for (const ibv_send_wr* it = first; it != nullptr; it = it->next) {
    std::size_t length = 0;
    for (int i = 0; i < it->num_sge; ++i) length += it->sg_list[i].length;
    if (length > limit) fault(fmt::format("a transfer of {} bytes, above {}", length, limit));
    if (it->opcode == IBV_WR_RDMA_WRITE && it->num_sge == 0 && it->sg_list != nullptr)
      fault("a write of nothing with a list, whose first piece irdma would send");
  }
  return post(books.device.post_send, qp, books.pairs.at(qp).sends, first, bad);
}

int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad) {
  const std::lock_guard lock{books.mutex};
  return post(books.device.post_recv, qp, books.pairs.at(qp).receives, first, bad);
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* first, ibv_recv_wr** bad) {
  const std::lock_guard lock{books.mutex};
  return post(books.device.post_srq_recv, srq, books.shared.at(srq), first, bad);
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes,
               std::size_t size) {
  const int error = books.query_port(context, port, attributes, size);
  if (is_down(context)) attributes->state = IBV_PORT_DOWN;
  if (const char* lower = std::getenv("TW_MAX_MESSAGE")) {
    attributes->max_msg_sz = std::min<std::size_t>(attributes->max_msg_sz, std::stoul(lower));
  }
  return error;
}

// Completions that Soft-RoCE still holds for the old queues lead back to their requests.
void empty_queues(ibv_qp* qp) {
  const std::lock_guard lock{books.mutex};
  const Pair& pair = books.pairs.at(qp);
  pair.sends->slots.clear();
  if (qp->srq == nullptr) pair.receives->slots.clear();
}

}  // namespace

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  const int count = books.device.poll_cq(cq, most, completions);
  for (int i = 0; i < count; ++i) {
    const std::lock_guard lock{books.mutex};
    if (completions[i].status == IBV_WC_RNR_RETRY_EXC_ERR) fault("a send has found no receive");
    const Ticket ticket = completions[i].wr_id;
    const Posted request = books.posted.at(ticket);
    completions[i].wr_id = request.wr_id;
    std::set<Ticket>& slots = request.queue->slots;
    const auto first = request.queue->in_order ? slots.begin() : slots.lower_bound(ticket);
    const auto last = slots.upper_bound(ticket);
    std::for_each(first, last, [](Ticket freed) { books.posted.erase(freed); });
    slots.erase(first, last);
  }
  return count;
}

}  // namespace checker

using namespace checker;

extern "C" {

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = has_failed(device) ? nullptr : REAL(ibv_open_device)(device);
  if (context == nullptr) return nullptr;
  equip(context);
  const std::lock_guard lock{books.mutex};
  books.device = context->ops;
  books.query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  context->ops.post_srq_recv = post_srq_recv;
  context->ops.poll_cq = poll_cq;
  if (is_set("TW_CONNECTX")) add_thread_domains(context);
  ibv_port_attr port{};
  if (ibv_query_port(context, 1, &port) != 0) fault("cannot query the port");
  books.max_message = port.max_msg_sz;
  books.mtu = std::size_t{128} << port.active_mtu;
  return context;
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  ibv_cq* cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
  const std::lock_guard lock{books.mutex};
  books.feeders[cq].clear();
  return cq;
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  errno = EOPNOTSUPP;
  if (is_set("TW_NO_SRQ")) return nullptr;
  ibv_srq* srq = REAL(ibv_create_srq)(pd, srq_init_attr);
  const std::lock_guard lock{books.mutex};
  books.shared[srq] =
      std::make_shared<WorkQueue>(WorkQueue{"shared receive", srq_init_attr->attr.max_wr, false});
  return srq;
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  ibv_qp* qp = has_failed(pd->context->device) ? nullptr : create_qp(pd, qp_init_attr);
  if (qp == nullptr) return nullptr;
  enrol(qp);
  const std::lock_guard lock{books.mutex};
  const ibv_qp_cap& reported = qp_init_attr->cap;
  Pair& pair = books.pairs[qp];
  pair.sends = std::make_shared<WorkQueue>(WorkQueue{"send", reported.max_send_wr, true});
  pair.receives =
      qp->srq != nullptr
          ? books.shared.at(qp->srq)
          : std::make_shared<WorkQueue>(WorkQueue{"receive", reported.max_recv_wr, false});
  feed(pair.sends, qp->send_cq);
  feed(pair.receives, qp->recv_cq);
  return qp;
}

// With no retries, a receiver that is not ready shows as a failed completion.
int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const bool resets = attr->qp_state == IBV_QPS_RESET && (attr_mask & IBV_QP_STATE) != 0;
  if (resets && qp->state == IBV_QPS_RESET)
    fault("a reset of a new pair, which irdma never leaves");
  if (const int error = refusal(qp, attr->qp_state)) return error;
  if (resets) empty_queues(qp);
  ibv_qp_attr impatient = *attr;
  if (is_set("TW_NO_RNR")) impatient.rnr_retry = 0;
  return REAL(ibv_modify_qp)(qp, &impatient, attr_mask);
}

// An adapter's driver takes the pair's entries out of its completion queues.
int ibv_destroy_qp(ibv_qp* qp) {
  dismiss(qp);
  {
    const std::lock_guard lock{books.mutex};
    const Pair& pair = books.pairs.at(qp);
    books.feeders[qp->send_cq].erase(pair.sends);
    if (qp->srq == nullptr) books.feeders[qp->recv_cq].erase(pair.receives);
    books.pairs.erase(qp);
  }
  return REAL(ibv_destroy_qp)(qp);
}

}  // extern "C"
