// The requests and responses that stand in for what a link cannot do to a region by itself.
//
// A responder serves each request as it arrives, and responds in that order. Requests that need no
// response take none of its memory, and a requester has a fixed credit of the others.
#pragma once

#include <cstdint>

#include "lib/protocol/messages.hpp"
#include "tagwire/region.hpp"

namespace tagwire::protocol {

/// Its low bits are zero. A request has the requester's number for its handle there, so that a
/// refusal goes to the handle that earned it.
using RegionId = std::uint64_t;
inline constexpr RegionId handle_bits = 0xffff;

/// How many requests of one peer may await their responses.
inline constexpr std::size_t response_credit = 256;
/// The most that one `accumulate` fetches, and so that a response has to keep.
inline constexpr std::size_t max_fetched = 4 << 10;

/// The value of a request's header. An operation that is longer than a message takes several.
struct Access {
  static constexpr std::uint64_t max_length = (std::uint64_t{1} << 44) - 1;

  static constexpr Access from(std::uint64_t value) {
    return {value >> 12, (value & 1) != 0, (value & 2) != 0, static_cast<AtomicOp>(value >> 2 & 15),
            static_cast<Element>(value >> 6 & 63)};
  }
  [[nodiscard]] constexpr std::uint64_t value() const {
    return rest << 12 | static_cast<std::uint64_t>(element) << 6 |
           static_cast<std::uint64_t>(op) << 2 | (wants_response ? 2 : 0) | (continues ? 1 : 0);
  }

  /// The bytes from this request's offset to the operation's end. All of them are checked, so an
  /// operation that passes the end of its region writes nothing.
  std::uint64_t rest;
  bool continues = false;  ///< It is refused if the request before it was.
  bool wants_response = false;
  AtomicOp op{};
  Element element{};
};

/// The value of a response's header.
struct ResponseFlags {
  static constexpr std::uint64_t last = 1;     ///< No more of this response follows.
  static constexpr std::uint64_t refused = 2;  ///< The header has the offset and the length.
  static constexpr std::uint64_t absent = 4;   ///< The responder's program is computing.
};

/// The part of a region that an operation names.
struct Extent {
  /// A refusal with this length has a gpu::Fault for its offset.
  static constexpr std::uint64_t of_fault = ~std::uint64_t{0};

  [[nodiscard]] bool is_within(std::uint64_t size) const {
    return length <= size && offset <= size - length;
  }

  std::uint64_t offset;
  std::uint64_t length;
};

}  // namespace tagwire::protocol
