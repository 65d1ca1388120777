#include "lib/transport/gpu/payload.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tagwire::gpu {

Payload::Payload(const Cursor& buffer)
    : base_(buffer.data()),
      layout_(static_cast<Layout>(static_cast<std::uint8_t>(buffer.layout()) & ~mark)) {
  const std::size_t size = buffer.size();
  const auto found_at = [&](const void* address) {
    allocation_ = driver->locate(address).value_or(Allocation{});
    return on_gpu();
  };
  const auto found_in = [&](const std::vector<Rows>& all) {
    return std::ranges::any_of(
        all, [&](const Rows& it) { return found_at(reinterpret_cast<const void*>(it.start)); });
  };
  if (size == 0) return;
  if (layout_ == Layout::contiguous) {
    found_at(base_);
  } else if (layout_ == Layout::pieces) {
    found_in(list(0, size));
  } else if (layout_ == StridedPacker::layout && !found_in(list(0, 1))) {
    found_in(list(size - 1, 1));
  }
}

std::vector<Rows> Payload::list(std::size_t offset, std::size_t bytes) const {
  if (layout_ == Layout::contiguous)
    return {Rows{reinterpret_cast<std::uintptr_t>(base_) + offset, bytes}};
  std::vector<Rows> all;
  if (layout_ == StridedPacker::layout) {
    static_cast<const StridedPacker*>(reinterpret_cast<const Packer*>(base_))
        ->list(offset, bytes, all);
    return all;
  }
  for (const auto* piece = reinterpret_cast<const iovec*>(base_); bytes > 0; ++piece) {
    const std::size_t skipped = std::min(offset, piece->iov_len);
    const std::size_t length = std::min(bytes, piece->iov_len - skipped);
    if (length > 0)
      all.push_back({reinterpret_cast<std::uintptr_t>(piece->iov_base) + skipped, length});
    offset -= skipped;
    bytes -= length;
  }
  return all;
}

std::unique_ptr<Copy> Payload::start(Direction direction, std::size_t offset,
                                     MutableBytes packed) const {
  return driver->start(allocation_, direction, list(offset, packed.size()), packed.data());
}

Fault Payload::read(std::size_t offset, MutableBytes out) const {
  return last_fault = out.empty() ? 0 : start(Direction::out, offset, out)->wait();
}

Fault Payload::write(std::size_t offset, Bytes in) const {
  const MutableBytes source{const_cast<std::byte*>(in.data()), in.size()};
  return last_fault = in.empty() ? 0 : start(Direction::in, offset, source)->wait();
}

std::string explain(const Status& status) {
  const auto fault = static_cast<Fault>(status.sent_length);
  const Fault code = fault & ~(while_pinning | at_peer);
  std::string what =
      fmt::format("{} {}",
                  (fault & at_peer) != 0 ? fmt::format("rank {}", status.source)
                  : fault != 0           ? "this rank"
                                         : "a rank",
                  (fault & while_pinning) != 0
                      ? "could not pin memory for a GPU buffer (see TAGWIRE_GPU_BUFFERS)"
                      : "could not copy a GPU buffer");
  if (code == 0) return what;
  return fmt::format("{}: {}", what,
                     driver != nullptr ? driver->describe(code) : fmt::format("error {}", code));
}

}  // namespace tagwire::gpu
