#include "transports/reliable/packets.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

namespace tagwire::reliable {
namespace {

constexpr std::size_t plentiful_bytes = 16 << 20;
/// Slabs that add up to no more than this are never freed.
constexpr std::size_t kept_bytes = 1 << 20;
constexpr std::size_t line_size = 64;
constexpr Duration longest_device_wait = std::chrono::seconds{1};

/// Whole bursts, since a short one costs a wire nearly as much.
std::int32_t packets_to_queue(std::size_t burst) {
  constexpr std::size_t wanted = 192;
  return static_cast<std::int32_t>(std::max(wanted - wanted % burst, burst));
}

/// free() alone may keep the pages, in an arena that only the progress thread uses.
void discard_pages(void* start, std::size_t size) {
  const auto page = static_cast<std::size_t>(getpagesize());
  if (std::align(page, page, start, size) != nullptr) {
    madvise(start, size / page * page, MADV_DONTNEED);
  }
}

}  // namespace

Packets::Packets(std::unique_ptr<Wire> wire, Counters& counters)
    : counters_(counters),
      limits_(wire->limits()),
      plenty_(plentiful_bytes / limits_.mtu),
      many_waiting_(packets_to_queue(limits_.burst)),
      run_heads_(limits_.copies ? limits_.burst : 0),
      wire_(std::move(wire)) {
  grow();
}

bool Packets::replenish() {
  if (cooling_.empty() || in_device(*cooling_.front())) return grow();
  free_.push_back(*cooling_.pop_front());
  return true;
}

// Only a registration can make make() fail, and a wire with runs has none.
Packet& Packets::split(Packet& run, std::int32_t count) {
  const std::size_t length = count * run.datagram.body.size();
  Packet& rest = *make(run.type);
  rest.append(run.body());
  rest.frame().second += length;
  rest.datagram.body = {run.datagram.body.data() + length, run.datagram.body.size()};
  rest.datagram.lender = run.datagram.lender;
  rest.loan = run.loan;
  rest.sent = run.sent;
  rest.sequence = run.sequence + count;
  rest.serial = run.serial + count;
  rest.count = std::exchange(run.count, count) - count;
  rest.stage = run.stage;
  return rest;
}

void Packets::recycle(Packet& packet) {
  List<Packet>::remove(packet);
  List<Packet, InSequence>::remove(packet);
  --in_use_;
  if (in_device(packet)) return cooling_.push_back(packet);
  free_.push_front(packet);
}

void Packets::trim() {
  if (slabs_.size() == 1) return;
  while (!cooling_.empty() && !in_device(*cooling_.front())) free_.push_back(*cooling_.pop_front());
  const auto unused = [](const Packet& packet) { return packet.stage == Packet::Stage::unused; };
  std::size_t total = slabs_.front().packets.size() * stride();
  for (Slab& slab : std::span{slabs_}.subspan(1)) {
    const std::size_t size = slab.packets.size() * stride();
    total += size;
    if (total <= kept_bytes || !std::ranges::all_of(slab.packets, unused)) continue;
    for (Packet& packet : slab.packets) free_.remove(packet);
    if (!limits_.copies) wire_->deregister_memory(slab.packets.front().datagram.key);
    discard_pages(slab.memory.get(), size);
    slab = {};
  }
  std::erase_if(slabs_, [](const Slab& slab) { return slab.packets.empty(); });
  free_.for_each([](Packet& packet) { packet.stage = Packet::Stage::unused; });
}

std::size_t Packets::stride() const {
  return (Datagram::headroom + limits_.mtu + line_size - 1) & ~(line_size - 1);
}

// Slabs double up to 256 packets, so a quiet queue stays small and a busy one seldom registers.
bool Packets::grow() {
  const std::size_t count = std::size_t{8} << std::min<std::size_t>(slabs_.size(), 5);
  Slab slab{std::vector<Packet>(count), allocate_pages(count * stride())};
  std::uint32_t key = 0;
  try {
    if (!limits_.copies)
      key = wire_->register_memory({slab.memory.get(), whole_pages(count * stride())});
  } catch (const Error&) {
    if (slabs_.empty()) throw;
    return false;
  }
  std::byte* buffer = slab.memory.get();
  for (Packet& packet : slab.packets) {
    packet.datagram.head = {std::exchange(buffer, buffer + stride()) + Datagram::headroom,
                            std::size_t{0}};
    packet.datagram.key = key;
    free_.push_back(packet);
  }
  slabs_.push_back(std::move(slab));
  return true;
}

bool Packets::in_device(const Packet& packet) {
  if (packet.ticket > finished_) finished_ = taken_ - wire_->reap();
  return packet.ticket > finished_;
}

void Packets::await_device(std::uint64_t ticket) {
  if (ticket <= finished_) return;
  const Instant end = precise_now() + longest_device_wait;
  while (ticket > finished_ && precise_now() < end) finished_ = taken_ - wire_->reap();
}

void Packets::add_to_burst(const Packet& run) {
  const std::size_t size = run.datagram.body.size();
  for (std::int32_t i = 0; i < run.count; ++i) {
    const MutableBytes head = run_heads_[burst_.size()];
    auto* header = new (head.data()) PacketHeader{run.header()};
    header->sequence = run.sequence + i;
    header->serial = run.serial + i;
    if (i + 1 < run.count) header->answer_now = 0;
    auto* frame = new (head.data() + sizeof *header) FrameHeader{run.frame()};
    frame->second = run.frame().second + i * size;
    Datagram& datagram = burst_.emplace_back(run.datagram);
    datagram.head = head;
    datagram.body = {run.datagram.body.data() + i * size, size};
  }
}

std::size_t Packets::send(Route& route, std::span<Packet* const> burst) {
  burst_.clear();
  for (const Packet* packet : burst) {
    if (packet->count == 1) {
      burst_.push_back(packet->datagram);
    } else {
      add_to_burst(*packet);
    }
  }
  const std::size_t count = wire_->send(route, burst_);
  if (limits_.copies) return count;
  for (Packet* packet : burst.first(count)) packet->ticket = ++taken_;
  return count;
}

}  // namespace tagwire::reliable
