// Brings received data into a GPU's memory: at once, from pinned windows, or from a peer's GPU.
#pragma once

#include <list>
#include <optional>

#include "lib/protocol/peer.hpp"
#include "lib/transport/gpu/payload.hpp"
#include "lib/transport/gpu/pinned_pool.hpp"

namespace tagwire::protocol {

static_assert(sizeof(gpu::Export) == 104);
/// Its size tells it from the data and the Strides that may follow an Rts instead.
inline bool has_export(Bytes after_rts) { return after_rts.size() == sizeof(gpu::Export); }

/// Part of a fetch that is being copied to its room.
struct Landing {
  Fetch* fetch;
  const Peer* peer;
  std::size_t length;
  gpu::PinnedBuffer* window = nullptr;  ///< Null if it comes from the peer's GPU.
  gpu::Fault fault = 0;
};

class GpuReceiver {
 public:
  GpuReceiver(const Settings& settings, Counters& counters)
      : pool(settings.gpu_buffers, settings.tid_window, counters),
        settings_(settings),
        counters_(counters) {}

  /// Puts all that a marked receive gets in its room, or the fault in its status.
  void write_whole(Receive& receive, Bytes data);
  /// Leaves the source and the tag in its status.
  void note_fault(Receive& receive, gpu::Fault fault);

  /// Takes over the landing's window, whose bytes belong at `offset`.
  void land(const Landing& landing, const gpu::Payload& room, std::size_t offset);
  /// Starts to copy from the memory that an RTS has exported. False if that cannot be done.
  [[nodiscard]] bool pull(const Landing& landing, const gpu::Payload& room, Bytes after_rts);
  /// The oldest landing, if it has ended. Its window is back in the pool.
  [[nodiscard]] std::optional<Landing> next_ended();
  /// Waits for the peer's landings, and forgets them.
  void abandon(const Peer& peer);

  [[nodiscard]] bool busy() const { return !copies_.empty(); }

  gpu::PinnedPool pool;

 private:
  struct UnderWay {
    Landing landing;
    std::shared_ptr<std::byte> mapping;
    std::unique_ptr<gpu::Copy> copy;  ///< Last, so that it ends before the mapping goes.
  };

  const Settings& settings_;
  Counters& counters_;
  std::list<UnderWay> copies_;
};

}  // namespace tagwire::protocol
