// A rendezvous with gaps on either side, whose receiver copies straight from the sender's rows.
#pragma once

#include <optional>

#include "lib/base/strided.hpp"
#include "lib/protocol/peer.hpp"

namespace tagwire::protocol {

/// An RTS has either data or Strides after its Rts, and their sizes tell which.
static_assert(sizeof(Strides) == 40 && sizeof(Strides) > max_rts_data);
inline bool has_strides(Bytes after_rts) { return after_rts.size() == sizeof(Strides); }

struct MappedRows {
  RemoteBuffer start;
  Strides strides;
};

/// For the RTS of a payload with gaps. Nothing if it has to go by TID sessions.
[[nodiscard]] std::optional<MappedRows> offer_rows(Link& link, const Cursor& payload,
                                                   const Settings& settings);

/// Throws Violation unless what follows the Rts fits a message of `length` bytes.
void check_after_rts(Bytes after_rts, std::size_t length);

/// Copies all that `receive` has matched, if there are gaps on either side and the sender's memory
/// is mapped. After false, the bytes have to come in another way.
[[nodiscard]] bool read_rows(Peer& peer, Receive& receive, const Rts& rts, Bytes after_rts,
                             const Settings& settings);

}  // namespace tagwire::protocol
