#include "transports/mlx5/rings.hpp"

#include <atomic>

#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include "transports/mlx5/barriers.hpp"

namespace tagwire::mlx5 {
namespace {

// A send WQE: 16 bytes of control, the Ethernet segment, then a DataSegment or inline bytes.
constexpr std::size_t flags_at = 11;
constexpr std::size_t segment_at = 16;
constexpr std::size_t data_at = 48;
constexpr std::uint64_t opcode_send = 0x0a;
constexpr std::byte wants_completion{0x08};
constexpr std::uint32_t is_inline = 0x80000000;
constexpr std::size_t unit = 16;

// In the Ethernet segment.
constexpr std::size_t checksum_flags_at = 4;
constexpr std::size_t inline_size_at = 12;
constexpr std::size_t frame_at = 14;
constexpr std::byte both_checksums{0xc0};

constexpr std::size_t ip_length_at = offsetof(Headers, ip) + offsetof(IpHeader, length);
constexpr std::size_t udp_length_at = offsetof(Headers, udp) + offsetof(UdpHeader, length);
constexpr std::size_t rest_size = sizeof(Template::rest);

constexpr std::uint8_t sent = 0;
constexpr std::uint8_t received = 2;
constexpr std::uint8_t invalid = 15;
constexpr std::uint8_t both_checksums_good = 6;
constexpr std::uint8_t unexplained = 0xff;

constexpr std::size_t arm_register_at = 0x20;
constexpr std::uint32_t blocks_between_completions = 64;

void store(std::byte* to, auto value) { std::memcpy(to, &value, sizeof value); }
void store_length(std::byte* to, std::size_t length) {
  store(to, htobe16(static_cast<std::uint16_t>(length)));
}

/// The device takes these as they come, so each must be one store of 64 bits.
void store_words(std::byte* to_register, const std::byte* from, std::size_t count) {
#pragma GCC unroll 8
  for (std::size_t i = 0; i < count; ++i) {
    std::uint64_t word = 0;
    std::memcpy(&word, from + 8 * i, 8);
    reinterpret_cast<volatile std::uint64_t*>(to_register)[i] = word;
  }
}

/// Arm processors combine separate stores poorly, so there a block is one instruction.
void store_block(std::byte* to_register, const SendRing::Block& block) {
#ifdef __aarch64__
  vst4q_u64(reinterpret_cast<std::uint64_t*>(to_register),
            vld4q_u64(reinterpret_cast<const std::uint64_t*>(block.data())));
#else
  store_words(to_register, block.data(), sizeof block / 8);
#endif
}

/// `rest` gets the part of the headers that the WQE does not.
[[gnu::always_inline]] inline void write_headers(std::byte* wqe, std::uint64_t control,
                                                 std::byte* rest, const Template& peer,
                                                 std::size_t payload) {
  store(wqe, control);
  store(wqe + sizeof control, std::uint64_t{0});
  store(wqe + segment_at, peer.segment);
  store_length(wqe + segment_at + frame_at + ip_length_at,
               payload + sizeof(IpHeader) + sizeof(UdpHeader));
  store(rest, peer.rest);
  store_length(rest + udp_length_at - Template::inlined, payload + sizeof(UdpHeader));
}

std::uint8_t opcode_of(const Completion& entry) { return entry.opcode_and_owner >> 4; }
std::uint8_t syndrome_of(const Completion& entry) {
  return entry.syndrome != 0 ? entry.syndrome : unexplained;
}

}  // namespace

CompletionRing::CompletionRing(const Layout& layout)
    : layout_(layout), mask_(static_cast<std::uint32_t>(layout.entries.size()) - 1) {}

// The owner bit flips with each lap. All of them are read first, so one barrier serves a burst.
std::uint32_t CompletionRing::ready(std::uint32_t most) const {
  std::uint32_t at = taken_;
  for (; at != taken_ + most; ++at) {
    const volatile std::uint8_t& last = layout_.entries[at & mask_].opcode_and_owner;
    const std::uint8_t seen = last;
    if ((seen & 1) != static_cast<int>((at & (mask_ + 1)) != 0) || seen >> 4 == invalid) break;
  }
  if (at != taken_) loads_first();
  return at - taken_;
}

void CompletionRing::give_back() const {
  loads_first();
  layout_.record[0] = htobe32(taken_ & 0xffffff);
}

void CompletionRing::arm() const {
  const std::uint32_t request = (events_ & 3) << 28 | (taken_ & 0xffffff);
  layout_.record[1] = htobe32(request);
  all_stores_first();
  const std::uint64_t word = htobe64(std::uint64_t{request} << 32 | layout_.number);
  store_words(layout_.uar + arm_register_at, bytes_of(word).data(), 1);
  all_stores_first();
}

Template::Template(const Headers& headers) {
  const Bytes bytes = bytes_of(headers);
  segment[checksum_flags_at] = both_checksums;
  store_length(&segment[inline_size_at], inlined);
  std::memcpy(&segment[frame_at], bytes.data(), inlined);
  std::memcpy(rest.data(), &bytes[inlined], rest_size);
}

SendRing::SendRing(const Layout& layout, const CompletionRing::Layout& completions)
    : layout_(layout),
      completions_(completions),
      mask_(static_cast<std::uint32_t>(layout.blocks.size()) - 1),
      marks_(layout.blocks.size()) {}

std::uint64_t SendRing::control(std::uint32_t block, std::uint32_t units) const {
  return htobe64(std::uint64_t{block & 0xffff} << 40 | opcode_send << 32 | layout_.number << 8 |
                 units);
}

std::size_t SendRing::send(const Template& peer, std::span<const Datagram> burst) {
  constexpr std::uint32_t most_blocks = 4;
  if (room() < burst.size() + most_blocks) [[unlikely]] {
    reap();
    if (room() < most_blocks) return 0;
    burst = burst.first(std::min<std::size_t>(burst.size(), room()));
  }
  if (burst.empty()) return 0;
  datagrams_ += burst.size();
  if (burst.size() == 1 && burst[0].head.size() + sizeof(Headers) <= largest_inline_frame) {
    send_inline(peer, burst[0]);
    return 1;
  }
  // Copies, since a store of bytes could change any member for all that the compiler knows.
  const Template headers = peer;
  Block* const blocks = layout_.blocks.data();
  const std::uint32_t mask = mask_;
  const std::uint64_t common = control(0, sizeof(Block) / unit);
  std::uint32_t head = head_;
  for (const Datagram& datagram : burst) {
    std::byte* wqe = blocks[head & mask].data();
    std::byte* rest = datagram.head.data() - rest_size;
    const std::size_t payload = datagram.head.size();
    const std::uint32_t key = datagram.key;
    write_headers(wqe, common | htobe64(std::uint64_t{head++ & 0xffff} << 40), rest, headers,
                  payload);
    store(wqe + data_at + offsetof(DataSegment, length), htobe32(payload + rest_size));
    store(wqe + data_at + offsetof(DataSegment, key), htobe32(key));
    store(wqe + data_at + offsetof(DataSegment, address),
          htobe64(reinterpret_cast<std::uintptr_t>(rest)));
  }
  head_ = head;
  ring(head - 1, burst.size() == 1);
  return burst.size();
}

// The WQE may run on from the end of the ring into its start, so it is put together elsewhere.
void SendRing::send_inline(const Template& peer, const Datagram& datagram) {
  constexpr std::size_t rest_at = data_at + sizeof is_inline;
  std::array<Block, 4> made;
  auto* wqe = reinterpret_cast<std::byte*>(made.data());
  const std::size_t payload = datagram.head.size();
  const std::size_t size = rest_at + rest_size + payload;
  write_headers(wqe, control(head_, (size + unit - 1) / unit), wqe + rest_at, peer, payload);
  store(wqe + data_at, htobe32(is_inline | (rest_size + payload)));
  // The last unit overlaps the one before, and the barrier keeps the loop from becoming a call.
  const auto copy_unit = [&](std::size_t at) {
    std::memcpy(wqe + rest_at + rest_size + at, datagram.head.data() + at, unit);
  };
  if (payload < unit) {
    copy_bytes(wqe + rest_at + rest_size, datagram.head.data(), payload);
  } else {
    for (std::size_t at = 0; at + unit < payload; at += unit) {
      copy_unit(at);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    copy_unit(payload - unit);
  }
  const std::uint32_t first = head_;
  for (std::size_t i = 0; i * sizeof(Block) < size; ++i) layout_.blocks[head_++ & mask_] = made[i];
  ring(first, true);
}

void SendRing::ring(std::uint32_t last, bool lone) {
  std::byte* wqe = layout_.blocks[last & mask_].data();
  if (head_ - signalled_ >= blocks_between_completions) {
    wqe[flags_at] = wants_completion;
    marks_[last & mask_] = {head_, datagrams_};
    signalled_ = head_;
  }
  memory_stores_first();
  layout_.record[1] = htobe32(head_ & 0xffff);
  all_stores_first();
  std::byte* to = layout_.doorbell + half_;
  if (lone && (head_ - last) * sizeof(Block) <= layout_.blue_flame) {
    for (; last != head_; ++last, to += sizeof(Block)) {
      store_block(to, layout_.blocks[last & mask_]);
    }
  } else {
    store_words(to, wqe, 1);
  }
  all_stores_first();
  half_ ^= layout_.blue_flame;
}

std::size_t SendRing::reap() {
  if (std::uint32_t count = completions_.ready(16); count > 0) {
    for (; count > 0; --count) {
      const Completion& entry = completions_.take();
      if (opcode_of(entry) == sent) {
        done_ = marks_[be16toh(entry.first_block) & mask_];
      } else if (syndrome_ == 0) {
        syndrome_ = syndrome_of(entry);
      }
    }
    completions_.give_back();
  }
  return datagrams_ - done_.datagrams;
}

ReceiveRing::ReceiveRing(const Layout& layout, const CompletionRing::Layout& completions,
                         const End& us)
    : layout_(layout), completions_(completions), us_(us) {}

void ReceiveRing::stock(const Buffers& buffers) {
  buffers_ = buffers;
  auto address = reinterpret_cast<std::uintptr_t>(buffers.first);
  for (DataSegment& entry : layout_.entries) {
    entry = {htobe32(buffers.size), htobe32(buffers.key), htobe64(address)};
    address += buffers.stride;
  }
  memory_stores_first();
  release();
}

std::size_t ReceiveRing::receive(std::span<Arrival> arrivals) {
  const std::uint32_t count = completions_.ready(static_cast<std::uint32_t>(arrivals.size()));
  const std::uint32_t mask = static_cast<std::uint32_t>(layout_.entries.size()) - 1;
  Arrival* next = arrivals.data();
  for (const std::uint32_t end = filled_ + count; filled_ != end; ++filled_) {
    const Completion& entry = completions_.take();
    if (opcode_of(entry) != received) [[unlikely]] {
      if (syndrome_ == 0) syndrome_ = syndrome_of(entry);
      continue;
    }
    const Bytes frame{buffers_.first + std::size_t{filled_ & mask} * buffers_.stride,
                      be32toh(entry.length)};
    const auto arrival = unwrap(frame, us_);
    if (arrival && (entry.checks & both_checksums_good) == both_checksums_good) [[likely]] {
      *next++ = *arrival;
    } else {
      ++skipped_;
    }
  }
  if (count > 0 && next == arrivals.data()) release();
  return next - arrivals.data();
}

void ReceiveRing::release() {
  completions_.give_back();
  memory_stores_first();
  layout_.record[0] = htobe32((filled_ + layout_.entries.size()) & 0xffff);
}

}  // namespace tagwire::mlx5
