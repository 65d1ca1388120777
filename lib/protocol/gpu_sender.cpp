#include "lib/protocol/gpu_sender.hpp"

#include <algorithm>

namespace tagwire::protocol {

bool GpuSender::adopt(Send& send) {
  const gpu::Payload source{send.payload};
  const bool spoiled = send.payload.layout() == gpu::spoiled_layout;
  if (!source.on_gpu() && !spoiled) return false;
  send.gpu = new GpuSend{source, send.payload.size()};
  if (spoiled) {
    send.gpu->fault = static_cast<gpu::Fault>(std::bit_cast<std::uintptr_t>(send.payload.data()));
  }
  ++sends_;
  return true;
}

gpu::Fault GpuSender::release(Send& send) {
  const std::unique_ptr<GpuSend> ended{std::exchange(send.gpu, nullptr)};
  for (StagedPart& part : ended->prefetched) unstage(part);
  prefetched_ -= ended->prefetched.size();
  --sends_;
  return ended->fault;
}

void GpuSender::copy_whole(Send& send) {
  GpuSend& it = *send.gpu;
  if (it.fault != 0) return;
  std::vector<std::byte> copy(it.size);
  it.fault = it.source.read(0, copy);
  if (it.fault != 0) return;
  it.host_copy = std::move(copy);
  send.payload = Cursor{SendBuffer{it.host_copy.data(), it.size}};
  counters_.add(Count::gpu_eager_copies);
}

std::optional<gpu::Export> GpuSender::share(const Peer& peer, const GpuSend& send) const {
  if (!settings_.gpu_ipc || !peer.link->limits.same_node || send.source.data() == nullptr) {
    return std::nullopt;
  }
  const gpu::Export shared = gpu::driver->share(send.source.allocation(), send.source.data());
  const bool reachable = peer.is_self || shared.handle != decltype(shared.handle){};
  return reachable ? std::optional{shared} : std::nullopt;
}

void GpuSender::prefetch_first(GpuSend& send) {
  prefetch_next(send);
  prefetch_next(send);
}

// A send may stay unmatched for ever, so half of the buffers are kept for granted windows.
void GpuSender::prefetch_next(GpuSend& send) {
  if (send.prefetched_to == send.size || prefetched_ >= settings_.gpu_buffers / 2) return;
  gpu::Fault ignored = 0;
  StagedPart part{pool_.take(send.source.allocation(), ignored)};
  if (part.buffer == nullptr) return;
  start_copy(send, part, send.prefetched_to, send.size - send.prefetched_to);
  send.prefetched_to += part.length;
  send.prefetched.push_back(part);
  ++prefetched_;
}

void GpuSender::start_copy(GpuSend& send, StagedPart& part, std::size_t offset, std::size_t most) {
  part.offset = offset;
  part.length = std::min(most, settings_.tid_window);
  part.buffer->copy =
      send.source.start(gpu::Direction::out, offset, part.buffer->memory.first(part.length));
}

bool GpuSender::stage(GpuSend& send, StagedPart& part, std::size_t offset, std::size_t length) {
  if (part.buffer != nullptr || send.fault != 0) return true;
  // A peer whose windows differ from ours leaves prefetched parts behind.
  prefetched_ -= std::erase_if(send.prefetched, [&](StagedPart& early) {
    if (early.offset >= offset + length) return false;
    if (early.offset == offset) {
      part = early;
    } else {
      unstage(early);
    }
    return true;
  });
  send.prefetched_to = std::max(send.prefetched_to, offset + length);
  if (part.buffer != nullptr) {
    counters_.add(Count::gpu_prefetch_hits);
    if (part.length == length) prefetch_next(send);
  } else {
    part.buffer = pool_.take(send.source.allocation(), send.fault);
    if (part.buffer == nullptr) return send.fault != 0;
    start_copy(send, part, offset, length);
  }
  counters_.add(Count::gpu_windows_out);
  return true;
}

Bytes GpuSender::ready(GpuSend& send, StagedPart& part, std::size_t offset, std::size_t length) {
  if (part.buffer == nullptr || send.fault != 0) return {};
  if (offset == part.offset + part.length) start_copy(send, part, offset, length);
  if (std::unique_ptr<gpu::Copy>& copy = part.buffer->copy) {
    const std::optional<gpu::Fault> ended = copy->poll();
    if (!ended) return {};
    copy.reset();
    send.fault = *ended;
  }
  const std::size_t taken = offset - part.offset;
  return part.buffer->memory.subspan(taken, std::min(length, part.length - taken));
}

void GpuSender::unstage(StagedPart& part) {
  if (part.buffer != nullptr) pool_.give_back(*std::exchange(part.buffer, nullptr));
}

}  // namespace tagwire::protocol
