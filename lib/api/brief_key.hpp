// One word that does for a region's key, for a layer that holds those of a whole job.
#pragma once

#include <cstdint>

#include "lib/protocol/remote/region_table.hpp"
#include "tagwire/region.hpp"

namespace tagwire::detail {

/// It is as secret as the key, and serves only peers that cannot map the region.
inline std::uint64_t brief_key(const Region& region) {
  const auto described = protocol::RegionDescriptor::parse(region.key());
  return described.id | (described.is_on_gpu() ? 1 : 0);
}

/// The key of a region of `owner`, as this process numbers it. `own` is any region of the queue
/// that will open it, and `size` is as RemoteRegion::size() gives it.
inline RegionKey full_key(const Region& own, Rank owner, std::uint64_t brief, std::uint64_t size) {
  using protocol::RegionDescriptor;
  const Identity identity{RegionDescriptor::parse(own.key()).owner.key, owner};
  const std::uint64_t memory_key = (brief & 1) != 0 ? RegionDescriptor::gpu_key : 0;
  return RegionDescriptor{identity, brief & ~protocol::handle_bits, 0, size, memory_key, 0}
      .serialize();
}

}  // namespace tagwire::detail
