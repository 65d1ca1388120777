// What the ofi transport puts around messages, and says for itself.
#pragma once

#include <cstdint>

#include "lib/transport/transport.hpp"

namespace tagwire::ofi {

/// Leads all that is sent. A completion does not say who sent it, and may come out of turn.
struct Frame {
  enum class Type : std::uint32_t {
    message = 1,  ///< A Header and its payload follow.
    hello,        ///< A Greeting and the sender's address follow. Only between rdm endpoints.
    ping,
    pong,
    close,   ///< Only between rdm endpoints.
    landed,  ///< The notice of a put follows, where the write itself could not carry it.
  };

  Type type;
  std::uint32_t connection;    ///< The receiver's number for it.
  std::uint32_t sequence;      ///< How many messages the sender has sent before.
  std::uint32_t acknowledged;  ///< How many it has received.
};

/// Small enough for the connection data of verbs, which is 56 bytes.
struct Greeting {
  Identity from;
  Identity to;
  std::uint64_t connection;  ///< The sender's number for it.
};

/// The most that ofi_rxm sends without a rendezvous of its own.
inline constexpr std::size_t largest_frame = 16 << 10;

/// How many messages may be unacknowledged, and so how many a receiver may have to put in order.
inline constexpr std::uint32_t frame_window = 512;

}  // namespace tagwire::ofi
