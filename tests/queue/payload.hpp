// Message contents that can be checked, in memory that shows stray writes.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "tagwire/tagwire.hpp"

namespace tagwire::test {

class GpuBuffer;

/// Bytes at an odd address between two guard zones. In the layouts other than contiguous, the
/// queue reaches them through iovecs of uneven lengths or through a Packer. Under --gpu it gets a
/// twin of the memory on a GPU, unless there is a Packer.
class Payload final : private Packer {
 public:
  /// Room to receive in.
  explicit Payload(std::size_t size, Layout layout = Layout::contiguous);
  /// Holds the first `size` bytes of the stream that `seed` names.
  Payload(std::size_t size, std::uint64_t seed, Layout layout = Layout::contiguous);
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;
  ~Payload() override;

  [[nodiscard]] SendBuffer data() { return view<SendBuffer>(); }
  [[nodiscard]] RecvBuffer room() { return view<RecvBuffer>(); }

  /// Overwrites the contents, as a sender may once its send has completed.
  void wipe();

  /// Whether the first `length` bytes are those of `seed`, and nothing else has been written.
  [[nodiscard]] testing::AssertionResult holds(std::uint64_t seed, std::size_t length) const;
  [[nodiscard]] testing::AssertionResult holds(std::uint64_t seed) const {
    return holds(seed, size_);
  }
  [[nodiscard]] testing::AssertionResult untouched() const { return holds(0, 0); }

 private:
  template <class Buffer>
  Buffer view() {
    if (layout_ == Layout::pieces) return Buffer::of_pieces(offered_);
    if (layout_ == Layout::packed) return Buffer::of_packer(*this, size_);
    return {offered_.front().iov_base, size_};
  }

  void pack(std::size_t offset, std::span<std::byte> out) override;
  void unpack(std::size_t offset, std::span<const std::byte> in) override;
  std::byte* packed_range(std::size_t offset, std::size_t length);

  std::size_t size_;
  Layout layout_;
  mutable std::vector<std::byte> memory_;
  std::unique_ptr<GpuBuffer> twin_;
  std::vector<iovec> pieces_;   ///< In order of address, with guard bytes between them.
  std::vector<iovec> offered_;  ///< The same, or their places in the twin.
};

/// Sends `size` bytes to the next rank, receives as many from the previous one, and checks them.
void pass_around_ring(std::size_t size);

}  // namespace tagwire::test
