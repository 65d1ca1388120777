// The receiving half of a connection: what has arrived, and what cannot be delivered yet.
#pragma once

#include <cstdint>
#include <vector>

#include "transports/reliable/packets.hpp"

namespace tagwire::reliable {

class Inbound {
 public:
  enum class Verdict : std::uint8_t { next, early, duplicate, out_of_reach };

  /// All before this has arrived.
  [[nodiscard]] Sequence expected() const { return expected_; }
  /// What has arrived beyond that, in order.
  [[nodiscard]] std::span<const Range> ranges() const { return ranges_; }

  /// Whether there is no gap, and nothing awaits delivery.
  [[nodiscard]] bool in_step() const { return held_.empty() && ranges_.empty(); }
  /// record() of the expected packet, while in_step().
  void advance() { expected_ = expected_ + 1; }

  [[nodiscard]] Verdict judge(Sequence sequence) const;
  /// Notes the arrival of a packet that is `next` or `early`.
  void record(Sequence sequence);

  /// Keeps a copy of a packet's frames. False if there is no memory for it.
  [[nodiscard]] bool hold(Packets& packets, Sequence sequence, Bytes frames);
  [[nodiscard]] bool has_due() const {
    return !held_.empty() && held_.front()->sequence < expected_;
  }
  /// The first held packet, if all before it have arrived. The caller recycles it.
  Packet* take_due() { return has_due() ? held_.pop_front() : nullptr; }
  /// How far the acknowledgement has run ahead of delivery.
  [[nodiscard]] std::int32_t undelivered() const {
    return has_due() ? expected_ - held_.front()->sequence : 0;
  }
  /// Frees the memory that past gaps have taken.
  void trim() {
    if (ranges_.empty()) ranges_ = std::vector<Range>{};
  }
  void clear(Packets& packets);

 private:
  List<Packet, InSequence> held_;
  std::vector<Range> ranges_;
  Sequence expected_ = first_sequence;
};

}  // namespace tagwire::reliable
