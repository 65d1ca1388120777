// The two halves of a UD queue pair. Both throw Error if the queue pair has failed.
#pragma once

#include <array>

#include "lib/base/pages.hpp"
#include "lib/transport/wire.hpp"
#include "transports/verbs/completion_queue.hpp"

namespace tagwire::verbs::ud {

/// The most datagrams that one call posts or polls.
inline constexpr std::size_t longest_burst = 32;

/// Registered buffers for a datagram each, which starts on a cache line.
class Slots {
 public:
  static constexpr std::size_t headroom = 64;

  Slots(Device& device, std::size_t count);

  [[nodiscard]] std::byte* at(std::size_t index) const { return first_ + index * stride_; }
  [[nodiscard]] std::uint32_t key() const { return region_->lkey; }

 private:
  std::size_t stride_;
  Pages memory_;
  std::byte* first_;
  Owned<ibv_mr, ibv_dereg_mr> region_;
};

struct Destination {
  ibv_ah* handle;
  std::uint32_t number;
  std::uint32_t key;
};

class SendQueue {
 public:
  SendQueue(Device& device, Counters& counters);

  /// Fills in its part of the queue pair's attributes,
  void ask(ibv_qp_init_attr& attributes) const;
  /// and learns what became of them.
  void start(ibv_qp* qp, const ibv_qp_cap& given);
  /// The queue pair has been destroyed, or is in the error state.
  void stop();
  /// It has been reset since.
  void discard_completions();

  /// Registers the packet buffers that have this key, in place of any before. They may be empty.
  void set_slab(std::uint32_t key, MutableBytes memory);
  /// The wire has taken this many datagrams without posting them.
  void drop(std::size_t count) { dropped_ += count; }

  /// These are the calls of a Wire.
  std::size_t send(const Destination& to, std::span<const Datagram> burst);
  std::size_t reap();
  void forget(Bytes lender);

  /// Takes the completions, and releases the registrations that waited for them.
  void collect();

 private:
  /// Counts requests from 1.
  using Ticket = std::uint64_t;

  struct Loan {
    Bytes lender;                        ///< Empty once it is forgotten.
    const registration::Region* region;  ///< Null if registering was refused.
    Ticket last_use;
  };

  /// How the device comes by a datagram's bytes.
  enum class Source : std::uint8_t { inlined, head, lender, bounce, no_room };

  void send_inline(const Destination& to, Bytes datagram);
  [[gnu::noinline]] std::size_t send_burst(const Destination& to, std::span<const Datagram> burst);
  void post(ibv_send_wr& first);
  Source gather(const Datagram& datagram, Ticket ticket, ibv_send_wr& request);
  Loan& loan_of(Bytes lender);
  void end_loans();

  Device& device_;
  Counters& counters_;
  std::uint32_t depth_;
  Slots bounce_;
  std::array<Ticket, 2 * longest_burst> bounce_users_{};
  std::size_t bounced_ = 0;
  std::vector<Owned<ibv_mr, ibv_dereg_mr>> slabs_;  ///< By key. Null if registering was refused.
  std::vector<Loan> loans_;                         ///< The last one used is at the back.
  CompletionQueue cq_;
  ibv_qp* qp_ = nullptr;
  std::size_t inline_room_ = 0;
  Ticket posted_ = 0;
  Ticket signalled_ = 0;
  Ticket completed_ = 0;
  Ticket last_in_place_ = 0;  ///< The last that the device reads from its sender's memory.
  std::size_t dropped_ = 0;   ///< Since the device was last found to have finished.
  std::array<ibv_send_wr, longest_burst> requests_{};
  std::array<std::array<ibv_sge, 2>, longest_burst> pieces_{};
};

class ReceiveQueue {
 public:
  explicit ReceiveQueue(Device& device);

  void ask(ibv_qp_init_attr& attributes) const;
  /// Posts every receive to a queue pair that is new, or has been reset.
  void start(ibv_qp* qp);

  /// How many receives are always posted, or filled and waiting.
  [[nodiscard]] std::size_t backlog() const { return depth_ - batch_; }
  [[nodiscard]] int descriptor() const { return channel_->fd; }

  /// These are the calls of a Wire.
  std::span<const Arrival> receive();
  void release();
  bool arm();

 private:
  struct Receive {
    ibv_recv_wr request;
    ibv_sge piece;
  };

  void spend(ibv_recv_wr& request);
  void refill();

  Device& device_;
  std::uint32_t depth_;
  std::size_t batch_;
  bool marks_;  ///< Whether a routing header tells of congestion,
  bool ipv4_;   ///< and how.
  Slots slots_;
  Channel channel_;
  CompletionQueue cq_;
  ibv_qp* qp_ = nullptr;
  std::vector<Receive> receives_;  ///< By slot.
  ibv_recv_wr* spent_ = nullptr;   ///< The chain of those that are not posted.
  std::size_t spent_count_ = 0;
  std::array<Arrival, longest_burst> arrivals_{};
};

/// Whether the 40 bytes before a RoCE v2 datagram say that the network was congested.
bool marked_congested(const std::byte* routing_header, bool ipv4);

}  // namespace tagwire::verbs::ud
