#include "lib/protocol/remote/requester.hpp"

#include "lib/protocol/remote/cross_memory.hpp"
#include "lib/protocol/remote/gpu_memory.hpp"

namespace tagwire::protocol {

using detail::Target;

namespace {

/// From here on a put or a get always goes by cross-memory calls. Below it, a peer that is in the
/// library answers sooner than the kernel does.
constexpr std::size_t least_cross_memory = 16 << 10;
/// After so many, a request finds out whether the peer is still computing.
constexpr unsigned most_bypasses = 256;
/// Small writes wait in the link for more, since no program can tell before a flush.
constexpr std::size_t most_held_bytes = 4 << 10;

Access access_of(const RegionAccess& access, std::size_t done) {
  Access made{access.extent.length - done, done > 0};
  if (access.accumulation != nullptr) {
    made.op = access.accumulation->op();
    made.element = access.accumulation->element();
  }
  return made;
}

}  // namespace

Requester::~Requester() {
  for (auto& [rank, channel] : channels_) {
    while (const Target* target = channel.targets.pop_front()) delete target;
  }
}

Target& Requester::open(Peer& peer, const RegionDescriptor& region, RegionTable& own_regions) {
  RangeLocks::prepare();
  Channel& channel = channels_.try_emplace(peer.rank, peer).first->second;
  Target& target = *new Target{channel, region};
  channel.targets.push_back(target);
  target.region.id = (region.id & ~handle_bits) | channel.next_handle++;
  target.owner_failure = peer.failure;
  if (peer.failed() || region.is_dynamic() || region.is_on_gpu()) return target;
  if (peer.is_self) {
    if (const detail::LocalRegion* own = own_regions.find(region.id)) target.mapped = own->at(0);
    target.locks = own_regions.locks();
    return target;
  }
  target.locks_mapping = peer.link->map({0, region.locks_key}, RangeLocks::table_size);
  if (!target.locks_mapping) return target;
  target.locks = RangeLocks{target.locks_mapping.get()};
  target.memory_mapping = peer.link->map({region.base, region.memory_key}, region.size);
  target.mapped = target.memory_mapping.get();
  return target;
}

void Requester::close(Target& target) {
  // This also clears a refusal, which a later handle of the same number would inherit.
  if (target.dirty && target.region.is_dynamic()) operations_.release(flush(target, true));
  target.closed = true;
  settle(target);
}

void Requester::start(Target& target, const RegionAccess& access) {
  if (target.channel.peer.failed() || finish_now(target, access)) return;
  RemoteOperation& operation = add(target, access);
  needs_key(target, access) ? start_with_key(operation) : enqueue(operation);
}

bool Requester::needs_key(const Target& target, const RegionAccess& access) {
  return access.is_copy() && target.channel.peer.link->limits.writes &&
         !target.region.is_dynamic() && target.rdma != Target::Rdma::refused;
}

bool Requester::finish_now(Target& target, const RegionAccess& access) {
  if (copy_now(target, access)) return true;
  if (needs_key(target, access)) return false;
  target.dirty |= access.result == nullptr;
  return send_now(target, access);
}

void Requester::start_with_key(RemoteOperation& operation) {
  Target& target = *operation.target;
  if (target.rdma >= Target::Rdma::granted)
    return start_late(operation, target.rdma == Target::Rdma::granted);
  target.awaiting_key.push_back(operation);
  if (std::exchange(target.rdma, Target::Rdma::asked) == Target::Rdma::unasked)
    enqueue(add(target, {Kind::key_request}));
}

bool Requester::copy_now(Target& target, const RegionAccess& access) {
  Channel& channel = target.channel;
  const bool is_long = access.is_copy() && access.extent.length >= least_cross_memory;
  if ((!is_long && channel.bypasses == 0) || target.region.is_dynamic() ||
      target.region.is_on_gpu()) {
    return false;
  }
  // An atomic operation must not overtake those that have gone as requests.
  if (!access.is_copy() && (target.dirty || !target.unfinished.empty())) return false;
  if (!is_long) --channel.bypasses;
  if (!access_across_memory(*channel.peer.link, target, access)) return false;
  counters_.add(Count::rma_kernel_copies);
  return true;
}

bool Requester::send_now(Target& target, const RegionAccess& access) {
  Channel& channel = target.channel;
  Link& link = *channel.peer.link;
  const auto [offset, length] = access.extent;
  if (access.result != nullptr || !channel.queued.empty() || length > link.limits.max_payload)
    return false;
  Cursor payload{SendBuffer{access.data, length}};
  const Header header =
      header_of(access.kind, access_of(access, 0).value(), target.region.id, offset);
  if (!link.send(header, payload, 0, length)) return false;
  counters_.add(Count::rma_messages);
  channel.held_bytes += sizeof header + length;
  if (!backlogged_.holds(channel)) backlogged_.push_back(channel);
  if (channel.held_bytes >= most_held_bytes) post(channel);
  return true;
}

RemoteOperation& Requester::add(Target& target, const RegionAccess& access) {
  RemoteOperation& operation = pool_.make(target, access);
  operation.wants_response =
      access.result != nullptr || access.kind == Kind::flush || access.kind == Kind::key_request;
  if (access.kind == Kind::compare_swap) {
    operation.data = operation.operands.data();
    std::copy_n(access.data, 2 * access.extent.length, operation.operands.data());
  }
  target.unfinished.push_back(operation);
  ++unfinished_;
  return operation;
}

bool Requester::start_transfer(RemoteOperation& operation) {
  const Target& target = *operation.target;
  const bool reads = operation.kind == Kind::get;
  operation.of_region = true;
  operation.local = {reads ? operation.result : const_cast<std::byte*>(operation.data),
                     operation.extent.length};
  operation.remote = {target.rdma_key.address + operation.extent.offset, target.rdma_key.key};
  Link& link = *target.channel.peer.link;
  return reads ? link.get(operation) : link.write(operation);
}

void Requester::start_late(RemoteOperation& operation, bool may_transfer) {
  if (operation.mirror != nullptr && !operation.mirror->is_loaded())
    return start_directly(operation, may_transfer);
  if (may_transfer && start_transfer(operation)) return;
  operation.wants_response = true;
  enqueue(operation);
}

void Requester::on_transferred(Transfer& transfer, bool copied) {
  auto& operation = static_cast<RemoteOperation&>(transfer);
  if (!copied) return start_late(operation, false);
  counters_.add(Count::rma_transfers);
  finish(operation);
}

void Requester::enqueue(RemoteOperation& operation) {
  Channel& channel = operation.target->channel;
  const bool is_next = channel.queued.empty();
  channel.queued.push_back(operation);
  if (is_next) post(channel);
}

Operation& Requester::flush(Target& target, bool remotely) {
  Channel& channel = target.channel;
  if (remotely && std::exchange(target.dirty, false) && !channel.peer.failed()) {
    channel.queued.push_back(add(target, {Kind::flush}));
  }
  Receive& request = operations_.make_receive({channel.peer.rank, Tag{}}, {});
  add(target, {Kind::response}).request = &request;
  if (!channel.queued.empty()) post(channel);
  settle(target);
  return request;
}

bool Requester::post(Channel& channel) {
  constexpr int posts_per_turn = 256;
  int posts = 0;
  while (posts < posts_per_turn && !channel.queued.empty() &&
         post_next(channel, *channel.queued.front())) {
    ++posts;
  }
  const bool any = std::exchange(channel.held_bytes, 0) > 0 || posts > 0;
  if (any) channel.peer.link->flush();
  if (channel.queued.empty()) {
    backlogged_.remove(channel);
  } else if (!backlogged_.holds(channel)) {
    backlogged_.push_back(channel);
  }
  return any;
}

bool Requester::post_next(Channel& channel, RemoteOperation& operation) {
  Link& link = *channel.peer.link;
  const std::size_t rest = operation.extent.length - operation.posted;
  std::size_t covered = rest;  // Of the extent, by this request.
  std::size_t step = rest;
  std::uint64_t length_word = 0;
  Bytes payload;
  if (operation.kind == Kind::compare_swap) {
    payload = {operation.data, 2 * rest};
  } else if (operation.kind == Kind::put) {
    step = covered = std::min(rest, link.limits.max_payload);
    payload = {operation.data + operation.posted, covered};
  } else if (const Accumulation* accumulation = operation.accumulation) {
    const std::size_t most =
        std::min(link.limits.max_payload, operation.wants_response ? max_fetched : SIZE_MAX);
    if (rest > most) {
      covered = accumulation->length_of(most / accumulation->stride());
      step = most - most % accumulation->stride();
    }
    length_word = covered;
    payload = accumulation->op() == AtomicOp::none
                  ? bytes_of(length_word)
                  : Bytes{operation.data + operation.posted, covered};
  }
  Access access = access_of(operation, operation.posted);
  access.wants_response = operation.wants_response && (step == rest || operation.kind != Kind::put);
  if (access.wants_response && channel.credit == 0) return false;
  Cursor cursor{SendBuffer{payload}};
  const Header header = header_of(operation.kind, access.value(), operation.target->region.id,
                                  operation.extent.offset + operation.posted);
  if (!link.send(header, cursor, 0, payload.size())) return false;
  counters_.add(Count::rma_messages);
  operation.posted += step;
  if (access.wants_response) {
    --channel.credit;
    if (operation.responses_due++ == 0) channel.unanswered.push_back(operation);
  }
  if (step < rest) return true;
  channel.queued.remove(operation);
  if (operation.responses_due == 0) finish(operation);
  return true;
}

bool Requester::flush_backlog() {
  bool posted = false;
  backlogged_.for_each([&](Channel& channel) { posted |= post(channel); });
  return posted;
}

void Requester::on_response(Peer& peer, const Header& header, Bytes payload) {
  const auto found = channels_.find(peer.rank);
  RemoteOperation* operation =
      found != channels_.end() ? found->second.unanswered.front() : nullptr;
  if (operation == nullptr) throw Violation{"a response to no request"};
  Channel& channel = found->second;
  Target& target = *operation->target;
  const std::uint64_t flags = value_of(header);
  const bool last = (flags & ResponseFlags::last) != 0;
  channel.bypasses =
      (flags & ResponseFlags::absent) != 0 && target.locks_mapping ? most_bypasses : 0;

  if ((flags & ResponseFlags::refused) != 0) {
    const Extent extent =
        operation->kind == Kind::flush ? Extent{header.first, header.second} : operation->extent;
    note(target,
         header.second == Extent::of_fault
             ? gpu::status_of(static_cast<gpu::Fault>(header.first) | gpu::at_peer, peer.rank)
             : Status{Errc::out_of_range, peer.rank, Tag{extent.offset}, extent.length});
    operation->result = nullptr;
  }
  if (operation->result != nullptr) take_result(*operation, payload, last);
  if (!last) return;
  ++channel.credit;
  if (--operation->responses_due > 0) return;
  channel.unanswered.remove(*operation);
  if (operation->kind == Kind::key_request) on_key(target, payload);
  if (!channel.queued.holds(*operation)) finish(*operation);
}

// Each response to an accumulate lacks the padding after its last element.
void Requester::take_result(RemoteOperation& operation, Bytes part, bool last) {
  if (part.size() > operation.posted - operation.received)
    throw Violation{"a response that is too long"};
  std::byte* place = operation.result + operation.received;
  const Accumulation* accumulation = operation.accumulation;
  if (accumulation != nullptr) {
    accumulation->copy_data(place, part, operation.received);
  } else {
    copy_bytes(place, part.data(), part.size());
  }
  operation.received += part.size();
  if (!last) return;
  if (accumulation != nullptr) {
    const std::size_t padding = accumulation->stride() - accumulation->length_of(1);
    operation.received = std::min(operation.received + padding, operation.posted);
  }
  if (operation.responses_due == 1 && operation.received != operation.posted) {
    throw Violation{"a response that is too short"};
  }
}

void Requester::on_key(Target& target, Bytes key) {
  if (key.size() == sizeof(gpu::Export)) target.shared = take<gpu::Export>(key);
  const auto granted = take<RemoteBuffer>(key);
  target.rdma = granted ? Target::Rdma::granted : Target::Rdma::refused;
  target.rdma_key = granted.value_or(RemoteBuffer{});
  while (RemoteOperation* waiting = target.awaiting_key.pop_front())
    start_late(*waiting, granted.has_value());
}

bool Requester::note(Target& target, const Status& status) {
  if (status.error == Errc::gpu) counters_.add(Count::gpu_failures);
  if (target.refusal.ok()) target.refusal = status;
  return status.ok();
}

void Requester::finish(RemoteOperation& operation) {
  Target& target = *operation.target;
  const Mirror* mirror = operation.mirror;
  if (mirror != nullptr && mirror->is_loaded() && operation.result != nullptr)
    note(target, mirror->store());
  discard(operation);
  settle(target);
}

void Requester::discard(RemoteOperation& operation) {
  List<RemoteOperation>::remove(operation);
  List<RemoteOperation, Unanswered>::remove(operation);
  List<RemoteOperation, Unfinished>::remove(operation);
  delete operation.mirror;
  pool_.recycle(operation);
  --unfinished_;
}

void Requester::settle(Target& target) {
  const Peer& peer = target.channel.peer;
  while (RemoteOperation* first = target.unfinished.front()) {
    if (first->request == nullptr) return;
    first->request->status =
        peer.failed() ? Status{peer.failure, peer.rank} : std::exchange(target.refusal, {});
    operations_.complete(*first->request);
    discard(*first);
  }
  if (!target.closed) return;
  target.unlink();
  delete &target;
}

bool Requester::forget(const Peer& peer) {
  const auto found = channels_.find(peer.rank);
  if (found == channels_.end()) return true;
  if (!found->second.targets.empty()) return false;
  channels_.erase(found);
  return true;
}

void Requester::abandon(Peer& peer) {
  const auto found = channels_.find(peer.rank);
  if (found == channels_.end()) return;
  backlogged_.remove(found->second);
  found->second.targets.for_each([&](Target& target) {
    target.owner_failure = peer.failure;
    target.dirty = false;
    target.unfinished.for_each([&](RemoteOperation& operation) {
      if (operation.request == nullptr) discard(operation);
    });
    settle(target);
  });
}

}  // namespace tagwire::protocol
