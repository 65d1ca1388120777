#include "lib/base/buffer_history.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tagwire {
namespace {

constexpr int record_bits = 9;
constexpr std::size_t sampled_words = 8;

/// Making a huge page costs about as much as it saves in 32 reads of all of it.
constexpr std::uint64_t least_sends = 32;
constexpr std::uint64_t least_bytes_sent = least_sends * (2 << 20);

std::uint64_t folded(std::uint64_t digest, std::uint64_t word) {
  return (std::rotl(digest, 29) ^ word) * 0x9e3779b97f4a7c15;
}

std::uint64_t digest_of(Bytes buffer) {
  const std::size_t step = (buffer.size() - sizeof(std::uint64_t)) / (sampled_words - 1);
  std::uint64_t digest = 0;
  for (std::size_t index = 0; index < sampled_words; ++index) {
    Bytes rest = buffer.subspan(index * step);
    digest = folded(digest, *take<std::uint64_t>(rest));
  }
  return digest;
}

}  // namespace

BufferHistory::Use BufferHistory::note(Bytes buffer, std::uint64_t peer) {
  records_.resize(std::size_t{1} << record_bits);
  const std::uint64_t identity =
      folded(folded(peer, reinterpret_cast<std::uintptr_t>(buffer.data())), buffer.size());
  Record& record = records_[identity >> (64 - record_bits)];
  if (record.identity != identity) record = {identity};
  const std::uint64_t digest = digest_of(buffer);
  const bool unchanged = std::exchange(record.digest, digest) == digest && record.sends > 0;
  return {unchanged, ++record.sends == std::max(least_sends, least_bytes_sent / buffer.size())};
}

}  // namespace tagwire
