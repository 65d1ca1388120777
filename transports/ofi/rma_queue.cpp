#include "transports/ofi/rma_queue.hpp"

#include <rdma/fi_rma.h>

#include "transports/ofi/connection.hpp"

namespace tagwire::ofi {
namespace {

using registration::Access;
using registration::Region;

constexpr std::size_t most_copies_to_a_peer = 16;
constexpr std::size_t most_copies = 1024;

}  // namespace

Work* RmaQueue::add(Work::Kind kind, Bytes memory, const RemoteBuffer& remote, bool may_bounce) {
  Domain& domain = resources_.domain;
  const Access access = kind == Work::Kind::read ? Access::local_write : Access::local_read;
  const Region* region = nullptr;
  if (!may_bounce && domain.wants_descriptor_for(memory)) {
    region = domain.registrations().acquire(memory, access);
    if (region == nullptr) return nullptr;
  }
  Work& copy = resources_.copies.make();
  copy.kind = kind;
  copy.connection = &connection_;
  copy.pieces = {memory, remote, domain.info().ep_attr->max_msg_size};
  copy.descriptor = Domain::descriptor_of(region);
  copy.region = region;
  waiting_.push_back(copy);
  resources_.note_traffic();
  return &copy;
}

bool RmaQueue::add_transfer(Work::Kind kind, Transfer& transfer) {
  const bool fits_a_frame = transfer.local.size() <= resources_.frame_size;
  Work* copy = add(kind, transfer.local, transfer.remote, fits_a_frame);
  if (copy == nullptr) return false;
  copy->transfer = &transfer;
  if (kind == Work::Kind::write) ++writes_;
  return true;
}

bool RmaQueue::add_put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice) {
  Work* write = add(Work::Kind::write, part, remote, false);
  if (write != nullptr) write->notice = notice;
  return write != nullptr;
}

// One piece of memory on each side is within every provider's iov limits.
ssize_t RmaQueue::post_piece(Work& copy) const {
  const RmaSplitter::Piece piece = copy.pieces.front();
  auto* start = copy.bounce != nullptr ? copy.bounce->memory.data()
                                       : const_cast<std::byte*>(piece.local.data());
  const std::size_t length = piece.local.size();
  const auto [address, key] = piece.remote;
  fid_ep* endpoint = connection_.endpoint;
  const fi_addr_t peer = connection_.destination;
  if (copy.kind == Work::Kind::read) {
    return fi_read(endpoint, start, length, copy.descriptor, peer, address, key, &copy.room);
  }
  if (piece.last && copy.transfer == nullptr && resources_.has_writedata) {
    const ssize_t result = fi_writedata(endpoint, start, length, copy.descriptor, copy.notice, peer,
                                        address, key, &copy.room);
    copy.carries_notice = result == 0;
    if (result != -FI_ENOSYS) return result;
    resources_.has_writedata = false;  // cxi and opx have completion data for messages alone.
  }
  const iovec from{start, length};
  const fi_rma_iov to{address, length, key};
  const fi_msg_rma write{&from, &copy.descriptor, 1, peer, &to, 1, &copy.room, 0};
  return fi_writemsg(endpoint, &write, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

bool RmaQueue::try_post(Work& copy) {
  if (copy.region == nullptr && resources_.domain.wants_descriptors()) {
    // Shares shrink as the buffers run out, and sooner than those of messages.
    if (2 * posted_count_ >= resources_.spare_sends.size()) return false;
    copy.bounce = resources_.spare_sends.back();
    resources_.spare_sends.pop_back();
    copy.descriptor = copy.bounce->descriptor;
    if (copy.kind == Work::Kind::write)
      std::ranges::copy(copy.transfer->local, copy.bounce->memory.data());
  }
  if (connection_.taken(post_piece(copy))) return true;
  return_bounce(copy);
  return false;
}

void RmaQueue::return_bounce(Work& copy) {
  if (copy.bounce != nullptr) resources_.spare_sends.push_back(std::exchange(copy.bounce, nullptr));
}

void RmaQueue::post() {
  while (!waiting_.empty() && posted_count_ < most_copies_to_a_peer &&
         resources_.copies_posted < most_copies && try_post(*waiting_.front())) {
    posted_.push_back(*waiting_.pop_front());
    ++posted_count_;
    ++resources_.copies_posted;
  }
  while (!notices_.empty() && connection_.post_notice(notices_.front()))
    notices_.erase(notices_.begin());
}

bool RmaQueue::on_piece_done(Work& copy) {
  take_off_posted(copy);
  if (!copy.pieces.pop_front().last) {
    waiting_.push_front(copy);
    return true;
  }
  if (copy.kind == Work::Kind::read && copy.bounce != nullptr) {
    const MutableBytes room = copy.transfer->local;
    std::ranges::copy(copy.bounce->memory.first(room.size()), room.data());
  }
  if (copy.transfer != nullptr) {
    resources_.news.push_back(
        {.kind = News::Kind::transferred, .connection = &connection_, .transfer = copy.transfer});
  }
  const bool owes_notice = copy.transfer == nullptr && !copy.carries_notice;
  if (owes_notice) notices_.push_back(copy.notice);
  discard(copy);
  return owes_notice;
}

void RmaQueue::retire(Work& copy) {
  take_off_posted(copy);
  discard(copy);
}

void RmaQueue::retire_all() {
  while (Work* copy = posted_.front()) retire(*copy);
}

void RmaQueue::discard_waiting() {
  while (Work* copy = waiting_.pop_front()) discard(*copy);
  notices_.clear();
}

void RmaQueue::take_off_posted(Work& copy) {
  copy.unlink();
  --posted_count_;
  --resources_.copies_posted;
}

void RmaQueue::discard(Work& copy) {
  if (copy.region != nullptr) resources_.domain.registrations().release(*copy.region);
  return_bounce(copy);
  if (copy.kind == Work::Kind::write && copy.transfer != nullptr) --writes_;
  resources_.copies.recycle(copy);
}

}  // namespace tagwire::ofi
