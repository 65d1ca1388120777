// The data path: an adapter's queues, written and read directly. Nothing here calls a library or
// the kernel. Fields in the queues are big-endian.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "transports/mlx5/frames.hpp"

namespace tagwire::mlx5 {

/// A CQE.
struct Completion {
  std::array<std::uint8_t, 28> unused_1;
  std::uint8_t checks;
  std::array<std::uint8_t, 15> unused_2;
  std::uint32_t length;
  std::array<std::uint8_t, 7> unused_3;
  std::uint8_t syndrome;
  std::uint32_t queue;
  std::uint16_t first_block;  ///< Of the send.
  std::uint8_t signature;
  std::uint8_t opcode_and_owner;
};
static_assert(sizeof(Completion) == 64);

/// A receive WQE, and the part of a send WQE that points to a frame.
struct DataSegment {
  std::uint32_t length;
  std::uint32_t key;
  std::uint64_t address;
};

class CompletionRing {
 public:
  struct Layout {
    std::span<const Completion> entries;  ///< A power of two of them.
    volatile std::uint32_t* record;
    std::byte* uar;
    std::uint32_t number;
  };

  explicit CompletionRing(const Layout& layout);

  /// How many entries, up to `most`, may be read now.
  [[nodiscard]] std::uint32_t ready(std::uint32_t most) const;
  const Completion& take() { return layout_.entries[taken_++ & mask_]; }
  /// Lets the device use the taken entries again.
  void give_back() const;

  /// Asks for one event, once there is an entry that has not been taken.
  void arm() const;
  void on_event() { ++events_; }

 private:
  Layout layout_;
  std::uint32_t mask_;
  std::uint32_t taken_ = 0;
  std::uint32_t events_ = 0;
};

/// What the WQEs to one peer have in common: their Ethernet segment, and the rest of the headers.
struct Template {
  /// Some adapters need this much of each frame in the WQE, and mlx5dv does not say which.
  static constexpr std::size_t inlined = 18;

  explicit Template(const Headers& headers);

  std::array<std::byte, 32> segment{};
  std::array<std::byte, sizeof(Headers) - inlined> rest{};
};

class SendRing {
 public:
  /// A lone frame of up to this size goes inline, in a WQE that BlueFlame can take.
  static constexpr std::size_t largest_inline_frame = 222;

  using Block = std::array<std::byte, 64>;
  struct Layout {
    std::span<Block> blocks;  ///< A power of two of them, and at least 256.
    volatile std::uint32_t* record;
    std::byte* doorbell;
    std::uint32_t blue_flame;  ///< The size of each of the register's two halves, or zero.
    std::uint32_t number;
  };

  SendRing(const Layout& layout, const CompletionRing::Layout& completions);

  /// As Wire::send(), for datagrams without a body.
  std::size_t send(const Template& peer, std::span<const Datagram> burst);
  /// Counts datagrams as taken and lost.
  void drop(std::size_t count) { datagrams_ += count; }
  /// As Wire::reap().
  std::size_t reap();
  /// That of an error completion, after which the queue is of no more use; or zero.
  [[nodiscard]] std::uint8_t syndrome() const { return syndrome_; }

 private:
  /// How far the ring had been filled, with a WQE that asks for a completion.
  struct Mark {
    std::uint32_t blocks = 0;
    std::uint32_t datagrams = 0;
  };

  [[nodiscard]] std::uint32_t room() const { return mask_ + 1 - (head_ - done_.blocks); }
  [[nodiscard]] std::uint64_t control(std::uint32_t block, std::uint32_t units) const;
  void send_inline(const Template& peer, const Datagram& datagram);
  /// `last` is the first block of the last WQE.
  void ring(std::uint32_t last, bool lone);

  Layout layout_;
  CompletionRing completions_;
  std::uint32_t mask_;
  std::uint32_t head_ = 0;
  std::uint32_t datagrams_ = 0;
  std::uint32_t signalled_ = 0;  ///< `head_` after the last WQE that asked for a completion.
  Mark done_;
  std::vector<Mark> marks_;  ///< By the WQE's first block.
  std::uint32_t half_ = 0;   ///< The offset in the register.
  std::uint8_t syndrome_ = 0;
};

/// Frames fill the buffers in order, and each buffer keeps its WQE for good.
class ReceiveRing {
 public:
  struct Layout {
    std::span<DataSegment> entries;  ///< A power of two of them.
    volatile std::uint32_t* record;
  };
  struct Buffers {
    std::byte* first;
    std::uint32_t stride;
    std::uint32_t size;
    std::uint32_t key;
  };

  ReceiveRing(const Layout& layout, const CompletionRing::Layout& completions, const End& us);

  /// Posts a buffer for each entry, once the queue is ready.
  void stock(const Buffers& buffers);
  /// Fills the front of `arrivals`, and returns how many. Frames that fail a check are skipped.
  std::size_t receive(std::span<Arrival> arrivals);
  /// Posts the buffers again.
  void release();

  CompletionRing& completions() { return completions_; }
  [[nodiscard]] std::uint8_t syndrome() const { return syndrome_; }
  /// How many frames were skipped since the last call.
  std::uint64_t take_skipped() { return std::exchange(skipped_, 0); }

 private:
  Layout layout_;
  CompletionRing completions_;
  End us_;
  Buffers buffers_{};
  std::uint32_t filled_ = 0;
  std::uint64_t skipped_ = 0;
  std::uint8_t syndrome_ = 0;
};

}  // namespace tagwire::mlx5
