// What all of rc's connections share: the device, the completion and receive queues, and buffers.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "lib/transport/network_transport.hpp"
#include "transports/verbs/device.hpp"

namespace tagwire::verbs::rc {

class QueuePair;
struct Copying;

/// Holds a message with its header.
constexpr std::size_t buffer_size = 4096;

/// Memory of our own that the device may read and write.
class Buffers {
 public:
  Buffers(Device& device, std::size_t count, std::size_t size);

  [[nodiscard]] std::byte* at(std::size_t index) const { return first_ + index * size_; }
  [[nodiscard]] ibv_sge piece(const std::byte* start, std::size_t length) const {
    return {reinterpret_cast<std::uintptr_t>(start), static_cast<std::uint32_t>(length),
            region_->lkey};
  }

 private:
  std::size_t size_;
  std::vector<std::byte> memory_;
  std::byte* first_;
  Owned<ibv_mr, ibv_dereg_mr> region_;
};

/// Work requests of one queue pair that will go in one call.
struct Chain {
  static constexpr std::size_t most = 32;
  static constexpr std::size_t most_inline = 256;

  QueuePair* of = nullptr;
  std::size_t length = 0;
  std::array<ibv_send_wr, most> requests{};
  std::array<ibv_sge, most> pieces{};
  std::array<std::array<std::byte, most_inline>, most> inlined{};
};

/// The progress thread touches only `device` and `channel`, so small messages need no Lock.
class Resources : public ProgressState {
 public:
  /// Set in the wr_id of receives, since a failed completion has no opcode.
  static constexpr std::uint64_t receive_mark = std::uint64_t{1} << 63;

  /// Throws Error.
  explicit Resources(const TransportContext& its_context);

  /// Throws Error.
  [[nodiscard]] Owned<ibv_cq, ibv_destroy_cq> create_cq(std::uint32_t size) const;
  /// Makes the channel unreadable again; returns whether it was readable.
  [[nodiscard]] bool take_events() const;

  [[nodiscard]] Bytes received(const ibv_wc& completion) const {
    return {buffers.at(completion.wr_id & ~receive_mark), completion.byte_len};
  }
  /// Receives go back to the device in batches.
  void repost(std::uint64_t id);

  /// Nothing if the memory has to go through our buffers instead.
  const registration::Region* acquire(Bytes memory, registration::Access access);
  void release(const registration::Region& region);

  TransportContext context;
  Device device;
  const bool reaches_gpu = device.reaches_gpu();
  const std::uint32_t receives;
  /// For all send queues together. It counts unsignalled requests, which complete if they fail.
  const std::uint32_t most_requests;
  std::uint32_t free_requests;
  Buffers buffers;
  std::vector<std::byte*> free_buffers;  ///< For sends, and small reads and writes.
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel;
  Owned<ibv_cq, ibv_destroy_cq> cq;
  Owned<ibv_srq, ibv_destroy_srq> srq;
  Chain chain;
  List<QueuePair, Copying> copying;  ///< Those with reads or writes left to post.
  std::string trouble;               ///< Why nothing more can be received, if so.

 private:
  static constexpr std::size_t refill_batch = 16;

  std::array<ibv_recv_wr, refill_batch> refills_{};
  std::array<ibv_sge, refill_batch> refill_pieces_{};
  std::size_t refill_count_ = 0;
};

}  // namespace tagwire::verbs::rc
