// The receives that back each connection's credit, on a shared queue or on the connection's own.
#pragma once

#include <deque>
#include <vector>

#include "transports/verbs/rc_buffers.hpp"

namespace tagwire::verbs::rc {

/// A buffer with the request that posts it.
struct Receive {
  /// Set in the wr_id of receives, since a failed completion has no opcode.
  static constexpr std::uint64_t mark = std::uint64_t{1} << 63;

  static Receive& of(const ibv_wc& completion) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<Receive*>(completion.wr_id & ~mark);
  }

  ibv_recv_wr request;
  ibv_sge piece;
  const std::byte* buffer;
};

/// What one connection brings: a receive for each credit and for a credit message, and a send
/// buffer. On a shared queue any connection's message may land in them.
struct Allotment {
  static constexpr std::uint32_t most_window = 64;
  /// Of the send queue that goes with a window.
  static std::uint32_t depth_for(std::uint32_t window) { return std::max(window, 16U); }

  /// Throws Error.
  Allotment(Device& device, std::uint32_t its_window);

  [[nodiscard]] std::byte* send_buffer() const { return buffers.at(receives.size()); }

  const std::uint32_t window;
  std::vector<Receive> receives;
  Buffers buffers;
  bool taken = false;
  bool in_shared_queue = false;
};

class Receives {
 public:
  /// Plans for as many of `peers` as the device has room for.
  Receives(Device& device, std::size_t peers);

  /// How many the queues of all connections can have outstanding.
  [[nodiscard]] std::uint32_t completions() const { return completions_; }
  /// Null if each queue pair has a receive queue of its own.
  [[nodiscard]] ibv_srq* shared_queue() const { return shared_queue_.get(); }

  /// One that is not taken. Needs a Lock. Throws Error.
  Allotment& vacancy();
  /// Provides a new queue pair with its receives. Throws Error.
  void post_all(Allotment& allotment, ibv_qp* qp) const;
  /// Returns an error number, or zero.
  [[nodiscard]] int post(ibv_qp* qp, ibv_recv_wr* first) const {
    ibv_recv_wr* refused = nullptr;
    return shared_queue_ ? ibv_post_srq_recv(shared_queue_.get(), first, &refused)
                         : ibv_post_recv(qp, first, &refused);
  }
  /// For a receive whose completion no connection takes.
  void recycle(const ibv_wc& completion) const;

 private:
  Device& device_;
  std::vector<std::uint32_t> windows_;  ///< Of the first connection, the second, and so on.
  std::uint32_t completions_;
  std::deque<Allotment> allotments_;
  Owned<ibv_srq, ibv_destroy_srq> shared_queue_;
};

}  // namespace tagwire::verbs::rc
