// Brings the data of sends out of a GPU's memory: small ones whole, large ones window by window.
#pragma once

#include <optional>
#include <vector>

#include "lib/protocol/peer.hpp"
#include "lib/transport/gpu/payload.hpp"
#include "lib/transport/gpu/pinned_pool.hpp"

namespace tagwire::protocol {

/// Part of a message that is in a pinned buffer, or on its way there.
struct StagedPart {
  gpu::PinnedBuffer* buffer = nullptr;
  std::size_t offset = 0;  ///< In the message.
  std::size_t length = 0;
};

struct GpuSend {
  gpu::Payload source;
  std::size_t size;
  gpu::Fault fault = 0;                ///< The first. Nothing is copied after it.
  std::vector<std::byte> host_copy{};  ///< Of a small message, and then the send's payload.
  std::vector<StagedPart> prefetched{};
  std::size_t prefetched_to = 0;
};

/// Whether the processor must keep off the send's payload.
inline bool is_staged(const Send& send) {
  return send.gpu != nullptr && send.gpu->host_copy.empty();
}

class GpuSender {
 public:
  GpuSender(const Settings& settings, Counters& counters)
      : settings_(settings),
        counters_(counters),
        pool_(settings.gpu_buffers, settings.tid_window, counters) {}

  /// Sets `send.gpu`, and returns true, unless the payload is in the host's memory.
  bool adopt(Send& send);
  /// Undoes that, once the send has no windows. Returns its fault.
  gpu::Fault release(Send& send);

  /// Makes it a send from the host's memory, or notes a fault.
  void copy_whole(Send& send);
  /// For the RTS, if the peer may be able to copy from the send's own memory.
  [[nodiscard]] std::optional<gpu::Export> share(const Peer& peer, const GpuSend& send) const;
  /// Starts on the first windows, in the hope that they will be granted.
  void prefetch_first(GpuSend& send);

  /// Gives the window at `offset` its buffer. False if it has to wait for one.
  [[nodiscard]] bool stage(GpuSend& send, StagedPart& part, std::size_t offset, std::size_t length);
  /// What is ready of the `length` bytes at `offset`, which are the rest of the window.
  [[nodiscard]] Bytes ready(GpuSend& send, StagedPart& part, std::size_t offset,
                            std::size_t length);
  void unstage(StagedPart& part);

  [[nodiscard]] bool has_sends() const { return sends_ > 0; }
  /// Whether a granted window has a buffer, and so may be waiting for its copy.
  [[nodiscard]] bool busy() const { return pool_.in_use() > prefetched_; }
  void unpin_all() { pool_.clear(); }

 private:
  void prefetch_next(GpuSend& send);
  void start_copy(GpuSend& send, StagedPart& part, std::size_t offset, std::size_t most);

  const Settings& settings_;
  Counters& counters_;
  gpu::PinnedPool pool_;
  std::size_t sends_ = 0;
  std::size_t prefetched_ = 0;
};

}  // namespace tagwire::protocol
