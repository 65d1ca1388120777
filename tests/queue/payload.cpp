#include "payload.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "../gpu/gpu_buffer.hpp"
#include "harness.hpp"

namespace tagwire::test {
namespace {

constexpr std::byte blank{0xa5};
constexpr std::size_t guard = 65;

/// Calls `visit(at, expected)` for runs of the stream that `seed` names. Streams are rotations of
/// one random block of prime length, so data that lands a window or 4 GiB off does not pass.
template <class Visit>
void walk_stream(std::span<const iovec> pieces, std::uint64_t seed, std::size_t length,
                 const Visit& visit) {
  static const auto block = [] {
    std::vector<std::byte> bytes(250'007);
    std::minstd_rand random;
    for (std::byte& each : bytes) each = static_cast<std::byte>(random() >> 8);
    return bytes;
  }();
  std::size_t position = seed * 7919 % block.size();
  for (const iovec& piece : pieces) {
    for (std::size_t done = 0; done < piece.iov_len && length > 0;) {
      const std::size_t run = std::min({piece.iov_len - done, length, block.size() - position});
      visit(static_cast<std::byte*>(piece.iov_base) + done, std::span{&block[position], run});
      done += run;
      length -= run;
      position = (position + run) % block.size();
    }
  }
}

bool is_blank(const std::byte* first, const std::byte* last) {
  return first == last || (*first == blank && std::memcmp(first, first + 1, last - first - 1) == 0);
}

std::vector<std::size_t> piece_lengths(std::size_t size, Layout layout) {
  if (layout != Layout::pieces) return {size};
  // At 2 MiB this makes more pieces than one system call accepts.
  constexpr std::array<std::size_t, 8> cycle{0, 1, 7, 300, 0, 64, 4097, 9001};
  std::vector<std::size_t> lengths;
  for (std::size_t left = size; left > 0; left -= lengths.back()) {
    lengths.push_back(std::min(left, cycle[lengths.size() % cycle.size()]));
  }
  return lengths;
}

}  // namespace

Payload::Payload(std::size_t size, Layout layout) : size_(size), layout_(layout) {
  const auto lengths = piece_lengths(size, layout);
  memory_.resize(2 * guard + size + lengths.size());
  if (payloads_on_gpu() && layout != Layout::packed)
    twin_ = std::make_unique<GpuBuffer>(memory_.size());
  wipe();
  std::byte* at = memory_.data() + guard;
  for (const std::size_t length : lengths) {
    pieces_.push_back({at, length});
    offered_.push_back({twin_ ? twin_->data() + (at - memory_.data()) : at, length});
    at += length + 1;
  }
}

Payload::Payload(std::size_t size, std::uint64_t seed, Layout layout) : Payload(size, layout) {
  walk_stream(pieces_, seed, size,
              [](std::byte* at, auto run) { std::memcpy(at, run.data(), run.size()); });
  if (twin_) twin_->upload(memory_.data(), memory_.size());
}

Payload::~Payload() = default;

void Payload::wipe() {
  std::memset(memory_.data(), static_cast<int>(blank), memory_.size());
  if (twin_) twin_->upload(memory_.data(), memory_.size());
}

testing::AssertionResult Payload::holds(std::uint64_t seed, std::size_t length) const {
  if (twin_) twin_->download(memory_.data(), memory_.size());
  const std::byte* checked = memory_.data();
  bool right = length <= size_;
  bool clean = true;
  walk_stream(pieces_, seed, length, [&](const std::byte* at, auto run) {
    clean = clean && is_blank(checked, at);
    right = right && std::memcmp(at, run.data(), run.size()) == 0;
    checked = at + run.size();
  });
  clean = clean && is_blank(checked, memory_.data() + memory_.size());
  if (right && clean) return testing::AssertionSuccess();
  return testing::AssertionFailure() << (right ? "a write outside" : "wrong data in")
                                     << " the first " << length << " of " << size_ << " bytes";
}

std::byte* Payload::packed_range(std::size_t offset, std::size_t length) {
  EXPECT_LE(offset + length, size_);
  return memory_.data() + guard + offset;
}

void Payload::pack(std::size_t offset, std::span<std::byte> out) {
  std::copy_n(packed_range(offset, out.size()), out.size(), out.begin());
}

void Payload::unpack(std::size_t offset, std::span<const std::byte> in) {
  std::copy(in.begin(), in.end(), packed_range(offset, in.size()));
}

void pass_around_ring(std::size_t size) {
  Payload out{size, size + me()};
  Payload in{size};
  Request receive = queue().irecv(previous(), Tag{size}, in.room());
  EXPECT_OK(queue().send(next(), Tag{size}, out.data()));
  EXPECT_OK(queue().wait(receive));
  EXPECT_TRUE(in.holds(size + previous()));
}

}  // namespace tagwire::test
