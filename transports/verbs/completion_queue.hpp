// A completion queue, without the provider's lock where the device allows that.
#pragma once

#include <span>

#include "transports/verbs/device.hpp"

namespace tagwire::verbs {

/// One thread at a time polls it. No other may reset or destroy a queue pair that has entries in
/// it.
class CompletionQueue {
 public:
  /// `channel` may be null. Throws Error.
  CompletionQueue(const Device& device, std::uint32_t size, ibv_comp_channel* channel);

  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

  /// Fills the front of `room`, which is not empty, and returns the count: negative on failure.
  /// Sets wr_id, status and qp_num; on success opcode; for receives byte_len, wc_flags and
  /// imm_data.
  int poll(std::span<ibv_wc> room) {
    if (unlocked_ == nullptr) return ibv_poll_cq(get(), static_cast<int>(room.size()), room.data());
    ibv_poll_cq_attr nothing{};
    const int error = ibv_start_poll(unlocked_, &nothing);
    return error == ENOENT ? 0 : error != 0 ? -1 : finish_poll(room);
  }

 private:
  int finish_poll(std::span<ibv_wc> room);

  ibv_cq_ex* unlocked_;  ///< The same queue, or null. ibv_poll_cq() would lock even that.
  Owned<ibv_cq, ibv_destroy_cq> queue_;
};

}  // namespace tagwire::verbs
