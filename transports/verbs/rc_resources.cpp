#include "transports/verbs/rc_resources.hpp"

#include <fcntl.h>

#include <algorithm>

namespace tagwire::verbs::rc {
namespace {

// Together 2 MiB, which leaves room for ud and the application under the usual `ulimit -l`.
constexpr int receive_buffers = 320;
constexpr std::size_t send_buffers = 192;
constexpr int request_budget = 1024;

std::byte* page_aligned(std::byte* start) {
  return start + -reinterpret_cast<std::uintptr_t>(start) % buffer_size;
}

}  // namespace

Buffers::Buffers(Device& device, std::size_t count, std::size_t size)
    : size_(size),
      memory_(count * size + buffer_size),
      first_(page_aligned(memory_.data())),
      region_(device.pin({first_, count * size})) {}

Resources::Resources(const TransportContext& its_context)
    : ProgressState(its_context),
      context(its_context),
      device(context),
      receives(static_cast<std::uint32_t>(std::min(
          {receive_buffers, device.attributes().max_srq_wr, device.attributes().max_cqe / 2}))),
      most_requests(
          static_cast<std::uint32_t>(std::min(request_budget, device.attributes().max_cqe / 4))),
      free_requests(most_requests),
      buffers(device, receives + send_buffers, buffer_size),
      channel(ibv_create_comp_channel(device.context())) {
  if (!channel) throw_system_error("create a completion channel");
  checked(fcntl(channel->fd, F_SETFL, O_NONBLOCK), "set up a completion channel");
  if (receives < refill_batch) {
    throw Error(Errc::unreachable, device.name() + " has no shared receive queues");
  }
  // Twice, since a halted queue pair gives its share back before its requests are flushed.
  cq = create_cq(receives + 2 * most_requests);
  ibv_srq_init_attr wanted{nullptr, {.max_wr = receives, .max_sge = 1, .srq_limit = 0}};
  srq.reset(ibv_create_srq(device.domain(), &wanted));
  if (!srq) device.throw_pinning_error("create a shared receive queue");
  for (std::size_t i = 0; i < receives; ++i) repost(i | receive_mark);
  if (!trouble.empty()) throw Error(Errc::system, trouble);
  for (std::size_t i = 0; i < send_buffers; ++i) free_buffers.push_back(buffers.at(receives + i));
}

Owned<ibv_cq, ibv_destroy_cq> Resources::create_cq(std::uint32_t size) const {
  ibv_cq* made = ibv_create_cq(device.context(), static_cast<int>(size), nullptr, channel.get(), 0);
  if (made == nullptr) device.throw_pinning_error("create a completion queue");
  return Owned<ibv_cq, ibv_destroy_cq>{made};
}

bool Resources::take_events() const {
  bool any = false;
  ibv_cq* source = nullptr;
  void* unused = nullptr;
  for (; ibv_get_cq_event(channel.get(), &source, &unused) == 0; any = true) {
    ibv_ack_cq_events(source, 1);
  }
  return any;
}

void Resources::repost(std::uint64_t id) {
  const std::size_t place = refill_count_++;
  const bool last = refill_count_ == refill_batch;
  refill_pieces_[place] = buffers.piece(buffers.at(id & ~receive_mark), buffer_size);
  refills_[place] = {id, last ? nullptr : &refills_[place + 1], &refill_pieces_[place], 1};
  if (!last) return;
  refill_count_ = 0;
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_srq_recv(srq.get(), refills_.data(), &refused)) {
    trouble = "cannot post receives: " + error_text(error);
  }
}

const registration::Region* Resources::acquire(Bytes memory, registration::Access access) {
  const AsyncProgress::Lock lock{async_progress};
  return device.registrations().acquire(memory, access);
}

void Resources::release(const registration::Region& region) {
  const AsyncProgress::Lock lock{async_progress};
  device.registrations().release(region);
}

}  // namespace tagwire::verbs::rc
