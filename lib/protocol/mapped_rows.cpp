#include "lib/protocol/mapped_rows.hpp"

#include <algorithm>

#include "lib/protocol/gpu_receiver.hpp"

namespace tagwire::protocol {
namespace {

/// Whether the rows fill less than half of their cache lines. A reader would fetch those lines
/// whole, which between distant cores takes up to twice as long as packing and unpacking.
bool mostly_gaps(const Strides& strides) {
  constexpr std::uint64_t line = 64;
  return strides.rows > 1 && 2 * strides.length < std::min<std::uint64_t>(strides.row_stride, line);
}

}  // namespace

std::optional<MappedRows> offer_rows(Link& link, const Cursor& payload, const Settings& settings) {
  if (settings.rendezvous == Rendezvous::tid) return std::nullopt;
  const std::optional<Strided> rows = strided_of(payload);
  const std::optional<std::size_t> span = rows ? rows->strides.span() : std::nullopt;
  if (!span || (settings.rendezvous != Rendezvous::read && mostly_gaps(rows->strides))) {
    return std::nullopt;
  }
  const auto start = link.mappable({reinterpret_cast<const std::byte*>(rows->start), *span});
  if (!start) return std::nullopt;
  return MappedRows{*start, rows->strides};
}

void check_after_rts(Bytes after_rts, std::size_t length) {
  if (after_rts.size() <= max_rts_data) return;
  if (has_export(after_rts)) {
    const gpu::Export block = *take<gpu::Export>(after_rts);
    if (length <= block.size && block.offset <= block.size - length) return;
    throw Violation{"a message outside the GPU memory that it names"};
  }
  if (!has_strides(after_rts)) throw Violation{"a malformed RTS"};
  const Strides strides = *take<Strides>(after_rts);
  if (!strides.span() || strides.bytes() != length) {
    throw Violation{"strides that do not fit their message"};
  }
}

bool read_rows(Peer& peer, Receive& receive, const Rts& rts, Bytes after_rts,
               const Settings& settings) {
  const bool strided = has_strides(after_rts);
  if ((!strided && receive.room.layout == Layout::contiguous) || !exists(rts.readable) ||
      peer.other_link != nullptr || settings.rendezvous == Rendezvous::tid) {
    return false;
  }
  const std::size_t length = receive.status.length;
  const Strides strides = strided ? *take<Strides>(after_rts) : Strides{length};
  Cursor room{receive.room};
  return peer.link->read_mapped(rts.readable, strides, room, length);
}

}  // namespace tagwire::protocol
