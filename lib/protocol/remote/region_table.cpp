#include "lib/protocol/remote/region_table.hpp"

#include "lib/base/hash.hpp"
#include "lib/base/system.hpp"
#include "lib/transport/gpu/payload.hpp"

namespace tagwire {

using detail::LocalRegion;

// An access may run from one attached range into the next.
bool LocalRegion::contains(const protocol::Extent& extent) const {
  if (!extent.is_within(size)) return false;
  if (!is_dynamic()) return true;
  auto range = attached.upper_bound(extent.offset);
  if (range == attached.begin()) return false;
  std::uint64_t end = std::prev(range)->second;
  for (; end < extent.offset + extent.length; ++range) {
    if (range == attached.end() || range->first != end) return false;
    end = range->second;
  }
  return true;
}

bool LocalRegion::attach(const protocol::Extent& range) {
  if (!is_dynamic() || !range.is_within(size)) return false;
  if (range.length == 0) return attached_empty.insert(range.offset), true;
  const auto next = attached.lower_bound(range.offset);
  if (next != attached.end() && next->first < range.offset + range.length) return false;
  if (next != attached.begin() && std::prev(next)->second > range.offset) return false;
  attached.emplace_hint(next, range.offset, range.offset + range.length);
  has_gpu_memory |= gpu::holds(at(range.offset));
  return true;
}

bool LocalRegion::detach(std::uint64_t start) {
  return attached.erase(start) > 0 || !attached_empty.extract(start).empty();
}

namespace protocol {

RegionKey RegionDescriptor::serialize() const {
  RegionKey key;
  append(key, bytes_of(*this));
  append(key, bytes_of(stable_hash<std::uint64_t>(bytes_of(*this))));
  return key;
}

RegionDescriptor RegionDescriptor::parse(Bytes key) {
  const auto region = take<RegionDescriptor>(key);
  const auto check = take<std::uint64_t>(key);
  if (!region || !check || !key.empty() ||
      *check != stable_hash<std::uint64_t>(bytes_of(*region))) {
    throw Error(Errc::bad_argument, "the region's key is malformed");
  }
  return *region;
}

// A random id cannot be guessed, and a stale one names nothing.
LocalRegion& RegionTable::add(std::uint64_t base, std::uint64_t size) {
  RangeLocks::prepare();
  locks_ = RangeLocks{node_memory_.lock_table()};
  RegionId id = 0;
  while (id == 0 || regions_.contains(id)) id = random_word() & ~handle_bits;
  LocalRegion& region = regions_.try_emplace(id, LocalRegion{id, base, size}).first->second;
  region.has_gpu_memory = !region.is_dynamic() && size > 0 && gpu::holds(region.at(0));
  return region;
}

void RegionTable::remove(LocalRegion& region) {
  set_asynchronous(region, false);
  for (const auto& [peer, held] : region.registrations) held.link->deregister_memory(held.buffer);
  last_found_ = nullptr;
  regions_.erase(RegionId{region.id});
}

LocalRegion* RegionTable::find(RegionId id) {
  id &= ~handle_bits;
  if (last_found_ != nullptr && last_found_->id == id) return last_found_;
  const auto found = regions_.find(id);
  return found != regions_.end() ? last_found_ = &found->second : nullptr;
}

RegionDescriptor RegionTable::describe(const LocalRegion& region, const Identity& owner) const {
  std::uint64_t memory_key = 0;
  if (!region.is_dynamic() && region.size > 0) {
    memory_key = region.has_gpu_memory ? RegionDescriptor::gpu_key
                                       : node_memory_.key_of({region.at(0), region.size});
  }
  return {owner,       region.id,
          region.base, region.size,
          memory_key,  node_memory_.key_of({node_memory_.lock_table(), RangeLocks::table_size})};
}

void RegionTable::set_asynchronous(LocalRegion& region, bool asynchronous) {
  if (std::exchange(region.asynchronous, asynchronous) == asynchronous) return;
  asynchronous ? ++asynchronous_ : --asynchronous_;
}

void RegionTable::abandon(Rank peer) {
  for (auto& [id, region] : regions_) {
    region.refusals.erase(region.refusals.lower_bound({peer, 0}),
                          region.refusals.lower_bound({peer + 1, 0}));
    if (const auto held = region.registrations.extract(peer)) {
      held.mapped().link->deregister_memory(held.mapped().buffer);
    }
  }
}

}  // namespace protocol
}  // namespace tagwire
