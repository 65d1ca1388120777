#include "lib/base/cursor.hpp"

#include <algorithm>

namespace tagwire {

MutableBytes Cursor::seek(std::size_t offset, std::size_t most) {
  const auto* pieces = static_cast<const iovec*>(base_);
  while (offset < piece_start_) piece_start_ -= pieces[--piece_].iov_len;
  while (offset - piece_start_ >= pieces[piece_].iov_len) piece_start_ += pieces[piece_++].iov_len;
  const std::size_t skipped = offset - piece_start_;
  return {static_cast<std::byte*>(pieces[piece_].iov_base) + skipped,
          std::min(most, pieces[piece_].iov_len - skipped)};
}

void Cursor::read_scattered(std::size_t offset, MutableBytes out) {
  if (out.empty()) return;
  if (layout_ != Layout::pieces) return static_cast<Packer*>(base_)->pack(offset, out);
  for (std::size_t done = 0; done < out.size();) {
    const MutableBytes piece = seek(offset + done, out.size() - done);
    copy_bytes(out.data() + done, piece.data(), piece.size());
    done += piece.size();
  }
}

void Cursor::write_scattered(std::size_t offset, Bytes in) {
  if (in.empty()) return;
  if (layout_ != Layout::pieces) return static_cast<Packer*>(base_)->unpack(offset, in);
  for (std::size_t done = 0; done < in.size();) {
    const MutableBytes piece = seek(offset + done, in.size() - done);
    copy_bytes(piece.data(), in.data() + done, piece.size());
    done += piece.size();
  }
}

}  // namespace tagwire
