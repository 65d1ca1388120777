// The packets of the reliable transport. Fields are little-endian; see docs/internals/reliable.md.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "lib/base/hash.hpp"
#include "lib/transport/transport.hpp"

namespace tagwire::reliable {

/// A 32-bit count that wraps. Two that are less than 2^31 apart compare as their counts do.
struct Sequence {
  std::int32_t operator-(Sequence other) const {
    return static_cast<std::int32_t>(value - other.value);
  }
  Sequence operator+(std::int32_t steps) const {
    return {value + static_cast<std::uint32_t>(steps)};
  }
  bool operator==(const Sequence&) const = default;
  std::strong_ordering operator<=>(Sequence other) const { return *this - other <=> 0; }

  std::uint32_t value;
};

/// Counts start just short of wrapping, so that every run tests the wrap.
inline constexpr Sequence first_sequence{0xffffffe0};
/// The most packets from the first unacknowledged one to the last sent.
inline constexpr std::int32_t max_span = 2048;

enum class Type : std::uint8_t {
  request = 1,  ///< Hello, then the sender's address on the wire.
  reply,        ///< Hello.
  messages,     ///< Frames, delivered in sequence.
  lent,         ///< One frame, delivered as soon as it arrives.
  ack,          ///< The highest serial received, then Ranges received beyond the header's `ack`.
  close,        ///< The sender has dropped the connection.
};

struct [[gnu::packed]] PacketHeader {
  std::uint64_t key;         ///< Of the receiver's job.
  std::uint32_t epoch;       ///< Of the receiver's transport.
  std::uint32_t connection;  ///< The receiver's number for it.
  Sequence sequence;         ///< Of `messages` and `lent`. In a `request`, digest() of its body.
  Sequence serial;           ///< Counts every transmission, repeated ones too.
  Sequence ack;              ///< All before this has arrived.
  std::uint16_t length;      ///< With this header and without padding.
  std::uint16_t window;      ///< How many packets the receiver may have in flight.
  std::uint16_t marks;       ///< Counts the arrivals that the network had marked as congested.
  Type type;
  std::uint8_t answer_now;
};

struct Hello {
  Identity identity;
  std::uint32_t epoch;
  std::uint32_t connection;
};

/// A request makes us allocate and may introduce a peer, so a garbled one must not pass.
inline Sequence digest(Bytes bytes) { return {stable_hash<std::uint32_t>(bytes)}; }

/// [begin, end)
struct Range {
  Sequence begin;
  Sequence end;
};
inline constexpr std::size_t max_ranges = 56;

/// Leads each message in a packet.
struct [[gnu::packed]] FrameHeader {
  std::uint16_t size;  ///< Of the payload that follows.
  std::uint64_t control;
  std::uint64_t first;
  std::uint64_t second;
};

static_assert(sizeof(PacketHeader) == 36 && sizeof(Hello) == 24 && sizeof(FrameHeader) == 26);

struct Frame {
  Header header;
  Bytes payload;
};

/// Of the frame at `start`, with its header.
inline std::size_t frame_size(const std::byte* start) {
  std::uint16_t size;
  std::memcpy(&size, start, sizeof size);
  return sizeof(FrameHeader) + size;
}

inline bool is_whole_frames(Bytes bytes) {
  while (bytes.size() >= sizeof(FrameHeader)) {
    const std::size_t size = frame_size(bytes.data());
    if (size >= bytes.size()) return size == bytes.size();
    bytes = bytes.subspan(size);
  }
  return false;
}

/// Takes a frame off the front of `bytes`, which is_whole_frames().
inline Frame take_frame(Bytes& bytes) {
  static_assert(offsetof(FrameHeader, control) + sizeof(Header) == sizeof(FrameHeader));
  const Bytes whole = bytes.first(frame_size(bytes.data()));
  bytes = bytes.subspan(whole.size());
  Frame frame{{}, whole.subspan(sizeof(FrameHeader))};
  std::memcpy(&frame.header, whole.data() + offsetof(FrameHeader, control), sizeof(Header));
  return frame;
}

}  // namespace tagwire::reliable
