#include "lib/protocol/gpu_receiver.hpp"

namespace tagwire::protocol {

void GpuReceiver::write_whole(Receive& receive, Bytes data) {
  if (data.empty()) return;
  counters_.add(Count::gpu_eager_copies);
  const gpu::Fault fault = gpu::Payload{Cursor{receive.room}}.write(0, data);
  if (fault != 0) note_fault(receive, fault);
}

void GpuReceiver::note_fault(Receive& receive, gpu::Fault fault) {
  const Tag tag = receive.status.tag;
  receive.status = gpu::status_of(fault, receive.status.source);
  receive.status.tag = tag;
  counters_.add(Count::gpu_failures);
}

void GpuReceiver::land(const Landing& landing, const gpu::Payload& room, std::size_t offset) {
  const MutableBytes filled = landing.window->memory.first(landing.length);
  copies_.push_back({landing, nullptr, room.start(gpu::Direction::in, offset, filled)});
  counters_.add(Count::gpu_windows_in);
}

bool GpuReceiver::pull(const Landing& landing, const gpu::Payload& room, Bytes after_rts) {
  if (!has_export(after_rts) || !settings_.gpu_ipc || !landing.peer->link->limits.same_node ||
      !room.is_regular()) {
    return false;
  }
  const auto [start, opened] =
      gpu::driver->map(*take<gpu::Export>(after_rts), landing.length, room.allocation());
  if (!start) return false;
  if (opened) counters_.add(Count::gpu_ipc_opens);
  copies_.push_back(
      {landing, start, room.start(gpu::Direction::in, 0, {start.get(), landing.length})});
  return true;
}

std::optional<Landing> GpuReceiver::next_ended() {
  const std::optional<gpu::Fault> fault = busy() ? copies_.front().copy->poll() : std::nullopt;
  if (!fault) return std::nullopt;
  Landing ended = copies_.front().landing;
  ended.fault = *fault;
  copies_.pop_front();
  if (ended.window != nullptr) {
    pool.give_back(*ended.window);
  } else if (ended.fault == 0) {
    counters_.add(Count::gpu_ipc_copies);
  }
  return ended;
}

void GpuReceiver::abandon(const Peer& peer) {
  copies_.remove_if([&](UnderWay& it) {
    if (it.landing.peer != &peer) return false;
    it.copy.reset();
    if (it.landing.window != nullptr) pool.give_back(*it.landing.window);
    return true;
  });
}

}  // namespace tagwire::protocol
