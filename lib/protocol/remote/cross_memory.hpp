// An operation on a neighbour's own memory, done at once by the kernel's cross-memory calls.
#pragma once

#include <array>

#include "lib/protocol/remote/target.hpp"

namespace tagwire::protocol {

/// False if it has to go another way. An atomic operation has then changed nothing.
inline bool access_across_memory(Link& link, const detail::Target& target,
                                 const RegionAccess& access) {
  const std::uint64_t address = target.region.base + access.extent.offset;
  const std::size_t length = access.extent.length;
  if (access.kind == Kind::put) return link.write_now({access.data, length}, address);
  if (access.kind == Kind::get) return link.read_now({access.result, length}, address);

  // Within one page, a write is done whole or not at all.
  constexpr std::size_t smallest_page = 4 << 10;
  if (!target.locks_mapping || address % smallest_page + length > smallest_page) return false;
  alignas(64) std::array<std::byte, smallest_page> current;
  alignas(64) std::array<std::byte, smallest_page> previous;
  const Accumulation* accumulation = access.accumulation;
  if (accumulation != nullptr && accumulation->has_padding()) return false;
  const RangeLocks::Hold hold{target.locks, address};
  if (!link.read_now({current.data(), length}, address)) return false;
  if (accumulation != nullptr) {
    std::copy_n(current.data(), length, previous.data());
    accumulation->apply_unlocked(current.data(), access.data, nullptr,
                                 accumulation->count_in(length));
  } else {
    compare_swap(current.data(), {access.data, 2 * length}, previous.data());
  }
  const bool changed = std::memcmp(current.data(), previous.data(), length) != 0;
  if (changed && !link.write_now({current.data(), length}, address)) return false;
  if (accumulation == nullptr) {
    copy_bytes(access.result, previous.data(), length);
  } else if (access.result != nullptr) {
    accumulation->copy_data(access.result, {previous.data(), length}, 0);
  }
  return true;
}

}  // namespace tagwire::protocol
