#include "transports/reliable/packets.hpp"

#include <algorithm>

namespace tagwire::reliable {
namespace {

constexpr std::size_t plentiful_bytes = 16 << 20;
constexpr std::size_t line_size = 64;
constexpr Duration longest_device_wait = std::chrono::seconds{1};

}  // namespace

Packets::Packets(std::unique_ptr<Wire> wire)
    : limits_(wire->limits()), plenty_(plentiful_bytes / limits_.mtu), wire_(std::move(wire)) {
  grow();
}

Packet* Packets::make(Type type) {
  while (free_.empty() && !cooling_.empty() && !in_device(*cooling_.front())) {
    free_.push_back(*cooling_.pop_front());
  }
  if (free_.empty() && !grow()) return nullptr;
  Packet& packet = *free_.pop_front();
  packet.datagram.head = {packet.datagram.head.data(), sizeof(PacketHeader)};
  packet.datagram.body = packet.datagram.lender = {};
  packet.loan = nullptr;
  packet.type = type;
  packet.stage = Packet::Stage::waiting;
  packet.repeated = false;
  ++in_use_;
  return &packet;
}

void Packets::recycle(Packet& packet) {
  List<Packet>::remove(packet);
  List<Packet, InSequence>::remove(packet);
  --in_use_;
  if (in_device(packet)) return cooling_.push_back(packet);
  free_.push_front(packet);
}

// Slabs double up to 256 packets, so a quiet queue stays small and a busy one enlists seldom.
bool Packets::grow() {
  const std::size_t count = std::size_t{8} << std::min<std::size_t>(slabs_.size(), 5);
  const std::size_t stride = (Datagram::headroom + limits_.mtu + line_size - 1) & ~(line_size - 1);
  Slab slab{std::vector<Packet>(count),
            std::make_unique_for_overwrite<std::byte[]>(count * stride)};
  std::uint32_t key = 0;
  try {
    key = wire_->enlist({slab.memory.get(), count * stride});
  } catch (const Error&) {
    if (slabs_.empty()) throw;
    return false;
  }
  std::byte* buffer = slab.memory.get();
  for (Packet& packet : slab.packets) {
    packet.datagram.head = {std::exchange(buffer, buffer + stride) + Datagram::headroom,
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

std::size_t Packets::send(Route& route, std::span<Packet* const> burst) {
  burst_.clear();
  for (const Packet* packet : burst) burst_.push_back(packet->datagram);
  const std::size_t count = wire_->send(route, burst_);
  for (Packet* packet : burst.first(count)) packet->ticket = ++taken_;
  return count;
}

}  // namespace tagwire::reliable
