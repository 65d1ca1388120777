// What the transports that read and write remote memory through a device have in common.
#pragma once

#include <algorithm>
#include <cstddef>

#include "lib/transport/registration/cache.hpp"
#include "lib/transport/transport.hpp"

namespace tagwire {

/// Cuts a read or a write into pieces that are no longer than a device's largest message.
class RmaSplitter {
 public:
  struct Piece {
    Bytes local;
    RemoteBuffer remote;
    bool last;  ///< It ends a transfer, or carries a put's notice.
  };

  RmaSplitter() = default;
  /// A copy of no bytes has one piece.
  RmaSplitter(Bytes local, const RemoteBuffer& remote, std::size_t longest_piece)
      : local_(local), remote_(remote), longest_piece_(longest_piece) {}

  /// The same until pop_front(), so a piece that a device had no room for can be posted again.
  [[nodiscard]] Piece front() const {
    const std::size_t length = std::min(local_.size(), longest_piece_);
    return {local_.first(length), remote_, length == local_.size()};
  }

  Piece pop_front() {
    const Piece piece = front();
    local_ = local_.subspan(piece.local.size());
    remote_.address += piece.local.size();
    return piece;
  }

 private:
  Bytes local_;
  RemoteBuffer remote_;
  std::size_t longest_piece_ = 0;
};

inline registration::Access remote_access(RegisteredBuffer::To to) {
  switch (to) {
    case RegisteredBuffer::To::reads: return registration::Access::remote_read;
    case RegisteredBuffer::To::writes: return registration::Access::remote_write;
    default: return registration::Access::remote_both;
  }
}

/// The registration holds `region`, which region_of() gives back.
inline RegisteredBuffer registered_buffer(const registration::Region& region,
                                          const RemoteBuffer& remote) {
  return {remote, const_cast<registration::Region*>(&region)};
}
inline const registration::Region& region_of(const RegisteredBuffer& registered) {
  return *static_cast<const registration::Region*>(registered.hold);
}

}  // namespace tagwire
