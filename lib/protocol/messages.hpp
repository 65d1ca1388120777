// The messages that queues exchange. Fields are little-endian; see docs/internals/protocols.md.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "lib/transport/transport.hpp"
#include "tagwire/types.hpp"

namespace tagwire::protocol {

static_assert(std::endian::native == std::endian::little);

/// The low byte of Header::control. The other 56 bits are the `value` below. A rendezvous is a
/// request to send (RTS), a clear to send (CTS) for each window that is not read, and a FIN.
enum class Kind : std::uint8_t {
  //                 value   first    second   payload
  eager = 1,  //  length  context  tag      the data, or its start if fragments follow
  fragment,   //                            more of the last eager message
  rts,   //  length  context  tag      Rts, then the data if it is small, or Strides, or an Export
  cts,   //          token    session  TidWindow
  data,  //          session  offset   part of a window, from that offset in it
  fin,   //          token
  withdraw,      //          context  tag      the token of an RTS
  withdrawn,     //  refused  token   context, if it is refused because that is revoked
  credit,        //  bytes
  full,          //
  goodbye,       //
  rails_failed,  //
  // Remote memory: see remote/format.hpp.
  put,           //  Access  region   offset   data
  get,           //  Access  region   offset
  accumulate,    //  Access  region   offset   operands; with no operation, how many bytes to read
  compare_swap,  //  Access  region   offset   the expected value, then the desired one
  flush,         //          region
  key_request,   //          region
  response,      //  flags   offset   length   what was asked for, or part of it
  // For a window whose data the sender could not fetch from a GPU.
  spoiled,  //  fault  session  the bytes of the window that will not come
  // The first on a link that takes the place of a lost one.
  resume,  //  how many messages have arrived
  // For credit that was lent: see credits.hpp.
  recall,  //  bytes to keep
  repay,   //  bytes
  // From a process that is leaving its job, but still has receives for a peer of another.
  sends_no_more,  //
  // Part of an active message.
  active,  //  bytes to come  context
};

inline constexpr std::uint64_t max_length = (std::uint64_t{1} << 56) - 1;
/// The highest that TAGWIRE_EAGER_LIMIT goes, and so the most that one message makes us allocate.
inline constexpr std::uint64_t max_eager = 16 << 20;

/// Names a send to its receiver.
using Token = std::uint64_t;
/// Names a granted window: 12 bits of slot under 20 of generation, to fit RDMA's immediate data.
using TidSessionId = std::uint32_t;
inline constexpr int session_slot_bits = 12;
inline constexpr std::size_t max_sessions = std::size_t{1} << session_slot_bits;

/// Stands for a buffer that is not registered. Zero will not do: some devices address by offset.
inline constexpr RemoteBuffer nowhere{~std::uint64_t{0}, 0};
constexpr bool exists(const RemoteBuffer& remote) { return remote.address != nowhere.address; }

struct Rts {
  /// A sender that could not fetch its data says why in the key of nowhere.
  [[nodiscard]] std::uint32_t fault() const {
    return exists(readable) ? 0 : static_cast<std::uint32_t>(readable.key);
  }

  Token token;
  RemoteBuffer readable = nowhere;
};

/// A synchronous send up to this size travels with its RTS, which saves a round trip.
inline constexpr std::size_t max_rts_data = 32;

/// Smaller messages gain less from a further rail than their CTS messages cost.
inline constexpr std::size_t least_spread = 256 << 10;

struct TidWindow {
  std::uint64_t offset;
  std::uint64_t length;
  RemoteBuffer writable = nowhere;  ///< The start of the window.
};

static_assert(sizeof(Header) == 24 && sizeof(Rts) == 24 && sizeof(TidWindow) == 32);

constexpr Header header_of(Kind kind, std::uint64_t value = 0, std::uint64_t first = 0,
                           std::uint64_t second = 0) {
  return {value << 8 | static_cast<std::uint8_t>(kind), first, second};
}

constexpr Header header_of(Kind kind, std::uint64_t value, Label label) {
  return header_of(kind, value, static_cast<std::uint64_t>(label.context),
                   static_cast<std::uint64_t>(label.tag));
}

constexpr Kind kind_of(const Header& header) { return static_cast<Kind>(header.control & 0xff); }
constexpr std::uint64_t value_of(const Header& header) { return header.control >> 8; }

/// Thrown by a handler whose message makes no sense; the engine then cuts that peer off.
struct Violation {
  const char* what;
};

}  // namespace tagwire::protocol
