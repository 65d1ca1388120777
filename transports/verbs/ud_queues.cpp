#include "transports/verbs/ud_queues.hpp"

#include <fmt/core.h>
#include <netinet/ip.h>

#include <algorithm>
#include <utility>

#include "lib/base/system.hpp"

namespace tagwire::verbs::ud {
namespace {

constexpr int most_sends = 256;
constexpr int most_receives = 512;
/// Larger inline sends gain little, and make every entry of the queue larger.
constexpr std::uint32_t most_inline = 188;
/// A smaller buffer is copied faster than it is registered.
constexpr std::size_t least_registered = 64 << 10;

std::uint32_t depth_within(const Device& device, int most) {
  const ibv_device_attr& limits = device.attributes();
  return static_cast<std::uint32_t>(std::min({most, limits.max_qp_wr, limits.max_cqe}));
}

void discard_all(CompletionQueue& cq) {
  std::array<ibv_wc, longest_burst> room;
  while (cq.poll(room) > 0) {
  }
}

[[noreturn]] void throw_failure(const Device& device, const char* action, std::string_view cause) {
  throw Error(Errc::system,
              fmt::format("RDMA port {} has failed to {}: {}", device.name(), action, cause));
}

/// Gives the front of `room`, in which all have succeeded.
std::span<const ibv_wc> poll_completions(const Device& device, CompletionQueue& cq,
                                         std::span<ibv_wc> room, const char* action) {
  const int count = cq.poll(room);
  if (count < 0) throw_failure(device, action, "its completions cannot be read");
  room = room.first(static_cast<std::size_t>(count));
  for (const ibv_wc& it : room) {
    if (it.status != IBV_WC_SUCCESS) throw_failure(device, action, ibv_wc_status_str(it.status));
  }
  return room;
}

ibv_sge piece_of(Bytes bytes, std::uint64_t key) {
  return {reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size()),
          static_cast<std::uint32_t>(key)};
}

bool same(Bytes one, Bytes other) {
  return one.data() == other.data() && one.size() == other.size();
}

}  // namespace

Slots::Slots(Device& device, std::size_t count)
    : stride_(headroom + mtu_bytes(device.address().mtu)),
      memory_(allocate_pages(count * stride_)),
      first_(memory_.get() + headroom),
      region_(device.pin({memory_.get(), whole_pages(count * stride_)})) {}

SendQueue::SendQueue(Device& device, Counters& counters)
    : device_(device),
      counters_(counters),
      depth_(depth_within(device, most_sends)),
      bounce_(device, std::tuple_size_v<decltype(bounce_users_)>),
      cq_(device, depth_, nullptr) {
  for (std::size_t i = 0; i < longest_burst; ++i) {
    requests_[i].sg_list = pieces_[i].data();
    requests_[i].opcode = IBV_WR_SEND;
  }
}

void SendQueue::ask(ibv_qp_init_attr& attributes) const {
  attributes.send_cq = cq_.get();
  attributes.cap.max_send_wr = depth_;
  attributes.cap.max_send_sge = 2;
  attributes.cap.max_inline_data = most_inline;
}

void SendQueue::start(ibv_qp* qp, const ibv_qp_cap& given) {
  qp_ = qp;
  inline_room_ = given.max_inline_data;
}

void SendQueue::stop() {
  completed_ = signalled_ = posted_;
  end_loans();
}

void SendQueue::discard_completions() { discard_all(cq_); }

// Refusing would leave no packet for an acknowledgement, so such a slab is bounced instead.
void SendQueue::set_slab(std::uint32_t key, MutableBytes memory) {
  if (key >= slabs_.size()) slabs_.resize(key + 1);
  slabs_[key].reset();
  try {
    if (!memory.empty()) slabs_[key] = device_.pin(memory);
  } catch (const Error&) {
    counters_.add(Count::registration_refusals);
  }
}

inline void SendQueue::post(ibv_send_wr& first) {
  counters_.add(Count::verbs_posts);
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(qp_, &first, &refused)) {
    throw_failure(device_, "send", error_text(error));
  }
}

inline void SendQueue::send_inline(const Destination& to, Bytes datagram) {
  ibv_send_wr& request = requests_[0];
  pieces_[0][0] = piece_of(datagram, 0);
  request.wr_id = ++posted_;
  request.next = nullptr;
  request.num_sge = 1;
  request.send_flags = IBV_SEND_INLINE;
  request.wr.ud = {to.handle, to.number, to.key};
  post(request);
}

std::size_t SendQueue::send(const Destination& to, std::span<const Datagram> burst) {
  // Most need no completion, and are far from filling the queue.
  if (burst.size() == 1 && burst[0].body.empty() && burst[0].head.size() <= inline_room_ &&
      posted_ + 1 - signalled_ < depth_ / 4 && posted_ - completed_ < depth_ / 2) {
    send_inline(to, burst[0].head);
    return 1;
  }
  return send_burst(to, burst);
}

std::size_t SendQueue::send_burst(const Destination& to, std::span<const Datagram> burst) {
  const Ticket signal_interval = depth_ / 4;
  if (burst.size() > 1 || posted_ - completed_ >= 2 * signal_interval) collect();
  const auto most = std::min({burst.size(), longest_burst, depth_ - (posted_ - completed_)});
  bool awaited = false;
  std::size_t count = 0;
  for (; count < most; ++count) {
    const Ticket ticket = posted_ + count + 1;
    ibv_send_wr& request = requests_[count];
    const Source source = gather(burst[count], ticket, request);
    if (source == Source::no_room) break;
    if (source == Source::head || source == Source::lender) last_in_place_ = ticket;
    awaited |= source == Source::bounce || !burst[count].body.empty();
    request.wr_id = ticket;
    request.next = &request + 1;
    request.send_flags = source == Source::inlined ? IBV_SEND_INLINE : 0;
    request.wr.ud = {to.handle, to.number, to.key};
  }
  if (count == 0) {
    collect();
    return 0;
  }
  posted_ += count;
  ibv_send_wr& last = requests_[count - 1];
  last.next = nullptr;
  if (awaited || posted_ - signalled_ >= signal_interval) {
    last.send_flags |= IBV_SEND_SIGNALED;
    signalled_ = posted_;
  }
  post(requests_[0]);
  return count;
}

SendQueue::Source SendQueue::gather(const Datagram& datagram, Ticket ticket, ibv_send_wr& request) {
  const ibv_mr* slab = slabs_[datagram.key].get();
  ibv_sge* pieces = request.sg_list;
  pieces[0] = piece_of(datagram.head, slab != nullptr ? slab->lkey : 0);
  pieces[1] = piece_of(datagram.body, 0);
  request.num_sge = datagram.body.empty() ? 1 : 2;
  if (datagram.size() <= inline_room_) return Source::inlined;
  if (slab != nullptr && datagram.body.empty()) return Source::head;
  if (datagram.lender.size() >= least_registered) {
    if (Loan& loan = loan_of(datagram.lender); loan.region != nullptr && slab != nullptr) {
      loan.last_use = ticket;
      pieces[1] = piece_of(datagram.body, loan.region->keys.local);
      return Source::lender;
    }
  }
  const std::size_t slot = bounced_ % bounce_users_.size();
  if (bounce_users_[slot] > completed_) return Source::no_room;
  bounce_users_[slot] = ticket;
  ++bounced_;
  std::byte* copy = bounce_.at(slot);
  copy_bytes(copy, datagram.head.data(), datagram.head.size());
  copy_bytes(copy + datagram.head.size(), datagram.body.data(), datagram.body.size());
  pieces[0] = piece_of({copy, datagram.size()}, bounce_.key());
  request.num_sge = 1;
  return Source::bounce;
}

SendQueue::Loan& SendQueue::loan_of(Bytes lender) {
  const auto known = std::find_if(loans_.rbegin(), loans_.rend(),
                                  [&](const Loan& it) { return same(it.lender, lender); });
  if (known != loans_.rend()) {
    std::swap(*known, loans_.back());
    return loans_.back();
  }
  const auto* region = device_.registrations().acquire(lender, registration::Access::local_read);
  return loans_.emplace_back(Loan{lender, region, 0});
}

void SendQueue::forget(Bytes lender) {
  for (Loan& loan : loans_) {
    if (lender.empty() || same(loan.lender, lender)) loan.lender = {};
  }
  end_loans();
}

void SendQueue::end_loans() {
  std::erase_if(loans_, [&](const Loan& loan) {
    if (!loan.lender.empty() || loan.last_use > completed_) return false;
    if (loan.region != nullptr) device_.registrations().release(*loan.region);
    return true;
  });
}

void SendQueue::collect() {
  if (signalled_ == completed_) return;
  std::array<ibv_wc, longest_burst> room;
  const auto completions = poll_completions(device_, cq_, room, "send");
  if (completions.empty()) return;
  completed_ = completions.back().wr_id;
  end_loans();
}

std::size_t SendQueue::reap() {
  if (last_in_place_ > completed_) collect();
  if (last_in_place_ > completed_) return posted_ - completed_ + dropped_;
  return dropped_ = 0;
}

ReceiveQueue::ReceiveQueue(Device& device)
    : device_(device),
      depth_(depth_within(device, most_receives)),
      batch_(std::min<std::size_t>(longest_burst, depth_ / 2)),
      marks_(device.address().gid_type == IBV_GID_TYPE_ROCE_V2),
      ipv4_(is_ipv4(device.address().gid)),
      slots_(device, depth_),
      channel_(device.create_channel()),
      cq_(device, depth_, channel_.get()),
      receives_(depth_) {
  const std::size_t size = routing_header_size + mtu_bytes(device.address().mtu);
  for (std::size_t slot = 0; slot < depth_; ++slot) {
    receives_[slot] = {{slot, nullptr, &receives_[slot].piece, 1},
                       piece_of({slots_.at(slot) - routing_header_size, size}, slots_.key())};
  }
}

void ReceiveQueue::ask(ibv_qp_init_attr& attributes) const {
  attributes.recv_cq = cq_.get();
  attributes.cap.max_recv_wr = depth_;
  attributes.cap.max_recv_sge = 1;
}

void ReceiveQueue::start(ibv_qp* qp) {
  qp_ = qp;
  discard_all(cq_);
  spent_ = nullptr;
  for (Receive& receive : receives_) spend(receive.request);
  refill();
}

inline void ReceiveQueue::spend(ibv_recv_wr& request) {
  request.next = std::exchange(spent_, &request);
  ++spent_count_;
}

void ReceiveQueue::refill() {
  spent_count_ = 0;
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(qp_, std::exchange(spent_, nullptr), &refused)) {
    throw_failure(device_, "receive", error_text(error));
  }
}

std::span<const Arrival> ReceiveQueue::receive() {
  std::array<ibv_wc, longest_burst> room;
  std::size_t count = 0;
  for (const ibv_wc& completion : poll_completions(device_, cq_, room, "receive")) {
    const std::byte* bytes = slots_.at(completion.wr_id);
    arrivals_[count++] = {{bytes, completion.byte_len - routing_header_size},
                          marks_ && marked_congested(bytes - routing_header_size, ipv4_)};
    spend(receives_[completion.wr_id].request);
  }
  return std::span{arrivals_}.first(count);
}

void ReceiveQueue::release() {
  if (spent_count_ >= batch_) refill();
}

bool ReceiveQueue::arm() {
  take_cq_events(channel_.get());
  return ibv_req_notify_cq(cq_.get(), 0) == 0;
}

// An IPv4 header fills the second half. In an IPv6 header the class straddles the first two bytes.
bool marked_congested(const std::byte* routing_header, bool ipv4) {
  const std::byte bits = ipv4 ? routing_header[21] : routing_header[1] >> 4;
  return IPTOS_ECN(std::to_integer<int>(bits)) == IPTOS_ECN_CE;
}

}  // namespace tagwire::verbs::ud
