#include "lib/protocol/remote/responder.hpp"

#include <array>

#include "lib/protocol/remote/gpu_memory.hpp"

namespace tagwire::protocol {

using detail::LocalRegion;

void Responder::on_request(Peer& peer, Link& link, const Header& header, Bytes payload) {
  const Kind kind = kind_of(header);
  if (kind == Kind::flush) return on_flush(peer, header.first);
  if (kind == Kind::key_request) return on_key_request(peer, link, header.first);
  const Access access = Access::from(value_of(header));
  if (access.rest == 0) throw Violation{"an access to no bytes"};
  LocalRegion* region = admit(peer, header, access);
  if (region == nullptr) return;
  if (kind == Kind::get) return on_get(peer, header, *region);
  if (kind == Kind::accumulate) return on_accumulate(peer, header, *region, payload);

  std::byte* target = region->at(header.second);
  if (kind == Kind::put) {
    if (payload.size() > access.rest) throw Violation{"a put that is longer than it says"};
    if (!region->has_gpu_memory) [[likely]] {
      copy_bytes(target, payload.data(), payload.size());
    } else if (const gpu::Fault fault = write_region(*region, header.second, payload)) {
      return reject(peer, header, region, fault);
    }
    if (access.wants_response) respond(peer, {});
    return;
  }
  if (access.rest > max_compared || payload.size() != 2 * access.rest) {
    throw Violation{"a malformed compare-and-swap"};
  }
  std::array<std::byte, max_compared> previous{};
  if (region->has_gpu_memory) [[unlikely]] {
    const gpu::Fault fault = update_region(
        *region, regions_.locks(),
        {Kind::compare_swap, {header.second, access.rest}, payload.data(), previous.data()});
    if (fault != 0) return reject(peer, header, region, fault);
  } else {
    const RangeLocks::Hold hold{regions_.locks(), region->base + header.second};
    compare_swap(target, payload, previous.data());
  }
  respond(peer, {previous.data(), access.rest});
}

LocalRegion* Responder::admit(Peer& peer, const Header& header, const Access& access) {
  LocalRegion* region = regions_.find(header.first);
  std::optional<gpu::Fault> earlier;
  if (!refusing_.empty()) [[unlikely]] {
    const auto refused = refusing_.extract(peer.rank);
    if (refused && access.continues) earlier = refused.mapped();
  }
  if (region != nullptr && !earlier && region->contains({header.second, access.rest})) [[likely]]
    return region;
  // This response reports the fault, so no flush is to do that again.
  if (region != nullptr && earlier.value_or(0) != 0 && access.wants_response &&
      kind_of(header) == Kind::put) {
    region->refusals.erase({peer.rank, header.first});
  }
  reject(peer, header, region, earlier.value_or(0));
  return nullptr;
}

void Responder::reject(Peer& peer, const Header& header, LocalRegion* region, gpu::Fault fault) {
  const Access access = Access::from(value_of(header));
  const Extent extent =
      fault != 0 ? Extent{fault, Extent::of_fault} : Extent{header.second, access.rest};
  counters_.add(Count::rma_refused);
  refusing_[peer.rank] = fault;
  const Kind kind = kind_of(header);
  if (access.wants_response || kind == Kind::get || kind == Kind::compare_swap) {
    refuse(peer, extent);
  } else if (region != nullptr) {
    region->refusals.try_emplace({peer.rank, header.first}, extent);
  }
}

// A long one is read as the link has room, so that it needs no copy.
void Responder::on_get(Peer& peer, const Header& header, const LocalRegion& region) {
  const Extent extent{header.second, Access::from(value_of(header)).rest};
  if (region.has_gpu_memory) [[unlikely]] {
    defer(peer, {{}, region.id, extent, false, true});
    flush_backlog();
  } else if (!try_respond(peer, {region.at(extent.offset), extent.length})) {
    defer(peer, {{}, region.id, extent});
  }
}

void Responder::on_accumulate(Peer& peer, const Header& header, LocalRegion& region,
                              Bytes payload) {
  const Access access = Access::from(value_of(header));
  const Accumulation* accumulation = Accumulation::find(access.op, access.element);
  const bool reads_only = access.op == AtomicOp::none;
  const std::size_t length = reads_only ? take<std::uint64_t>(payload).value_or(0) : payload.size();
  const std::size_t count = accumulation != nullptr ? accumulation->count_in(length) : 0;
  if (count == 0 || length > access.rest || (access.wants_response && length > max_fetched)) {
    throw Violation{"a malformed accumulate"};
  }
  const std::byte* operands = reads_only ? nullptr : payload.data();
  std::array<std::byte, max_fetched> previous;
  std::byte* result = access.wants_response ? previous.data() : nullptr;
  // Padding must not give the stack away.
  if (result != nullptr) std::fill_n(result, length, std::byte{});
  if (region.has_gpu_memory) [[unlikely]] {
    const gpu::Fault fault =
        update_region(region, regions_.locks(),
                      {Kind::accumulate, {header.second, length}, operands, result, accumulation});
    if (fault != 0) return reject(peer, header, &region, fault);
  } else {
    accumulation->apply({regions_.locks(), region.at(header.second), region.base + header.second},
                        operands, result, count);
  }
  if (result != nullptr) respond(peer, {result, length});
}

void Responder::on_flush(Peer& peer, RegionId id) {
  LocalRegion* region = regions_.find(id);
  if (region == nullptr) return refuse(peer, {});
  if (const auto refusal = region->refusals.extract({peer.rank, id}))
    return refuse(peer, refusal.mapped());
  respond(peer, {});
}

// The key is for the link that the peer sends by, and so will read and write by.
void Responder::on_key_request(Peer& peer, Link& link, RegionId id) {
  LocalRegion* region = regions_.find(id);
  if (region == nullptr || region->is_dynamic() || region->size == 0) return respond(peer, {});
  if (region->has_gpu_memory && link.limits.same_node && gpu_ipc_) {
    if (const auto owner = gpu::driver->locate(region->at(0)))
      return respond(peer, bytes_of(gpu::driver->share(*owner, region->at(0))));
  }
  if (!link.limits.writes || (region->has_gpu_memory && !link.limits.reaches_gpu))
    return respond(peer, {});
  auto held = region->registrations.find(peer.rank);
  if (held == region->registrations.end()) {
    const auto buffer =
        link.register_memory({region->at(0), region->size}, RegisteredBuffer::To::access);
    if (!buffer) return respond(peer, {});
    held =
        region->registrations.emplace(peer.rank, LocalRegion::Registration{&link, *buffer}).first;
  }
  respond(peer, held->second.link == &link ? bytes_of(held->second.buffer.remote) : Bytes{});
}

Header Responder::header_for(bool last, bool refused, const Extent& extent) const {
  const std::uint64_t flags = (last ? ResponseFlags::last : 0) |
                              (refused ? ResponseFlags::refused : 0) |
                              (program_absent ? ResponseFlags::absent : 0);
  return header_of(Kind::response, flags, extent.offset, extent.length);
}

bool Responder::try_respond(Peer& peer, Bytes data) {
  return data.size() <= peer.link->limits.max_payload &&
         (backlogs_.empty() || !backlogs_.contains(&peer)) &&
         peer.link->inject(header_for(true, false, {}), data);
}

void Responder::respond(Peer& peer, Bytes data) {
  if (!try_respond(peer, data)) defer(peer, {{data.begin(), data.end()}, std::nullopt});
}

void Responder::refuse(Peer& peer, const Extent& extent) {
  defer(peer, {{}, std::nullopt, extent, true});
}

void Responder::defer(Peer& peer, Response response) {
  Backlog& backlog = backlogs_[&peer];
  if (backlog.size() == response_credit) throw Violation{"more requests than it has credit for"};
  backlog.push_back(std::move(response));
}

bool Responder::flush_backlog() {
  bool posted = false;
  for (auto it = backlogs_.begin(); it != backlogs_.end();) {
    posted |= flush(*it->first, it->second);
    it = it->second.empty() ? backlogs_.erase(it) : std::next(it);
  }
  return posted;
}

Bytes Responder::data_of(Response& response) {
  constexpr std::size_t most_staged = 256 << 10;
  if (response.refused) return {};
  if (!response.region || response.posted < response.kept.size()) return response.kept;
  Extent& extent = response.extent;
  const LocalRegion* region = regions_.find(*response.region);
  response.refused = region == nullptr || !region->contains(extent);
  if (response.refused) return {};
  if (!response.staged) return {region->at(extent.offset), extent.length};
  const std::size_t length = std::min(extent.length, most_staged);
  response.kept.resize(length);
  response.posted = 0;
  const gpu::Fault fault = read_region(*region, extent.offset, response.kept);
  response.refused = fault != 0;
  extent = fault != 0 ? Extent{fault, Extent::of_fault}
                      : Extent{extent.offset + length, extent.length - length};
  return fault != 0 ? Bytes{} : response.kept;
}

bool Responder::flush(Peer& peer, Backlog& backlog) {
  constexpr int posts_per_turn = 256;
  int posts = 0;
  for (; posts < posts_per_turn && !backlog.empty(); ++posts) {
    Response& response = backlog.front();
    const Bytes data = data_of(response);
    if (response.refused) response.posted = 0;
    const std::size_t part = std::min(data.size() - response.posted, peer.link->limits.max_payload);
    const bool more_to_stage = response.staged && !response.refused && response.extent.length > 0;
    const bool last = response.posted + part == data.size() && !more_to_stage;
    Cursor cursor{SendBuffer{data}};
    const Header header = header_for(last, response.refused, response.extent);
    if (!peer.link->send(header, cursor, response.posted, part)) break;
    response.posted += part;
    if (last) backlog.pop_front();
  }
  if (posts > 0) peer.link->flush();
  return posts > 0;
}

void Responder::abandon(Peer& peer) {
  backlogs_.erase(&peer);
  refusing_.erase(peer.rank);
  regions_.abandon(peer.rank);
}

}  // namespace tagwire::protocol
