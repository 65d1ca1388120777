// A queue's own regions, and the keys that describe them to peers.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "lib/protocol/remote/atomics.hpp"
#include "lib/protocol/remote/format.hpp"

namespace tagwire {
namespace protocol {

/// What lets the node's other processes reach this one's regions.
struct NodeMemory {
  /// The process's table of RangeLocks.
  std::byte* (*lock_table)() = RangeLocks::private_table;
  /// What Link::map() takes for some memory. Zero if it cannot be mapped.
  std::uint64_t (*key_of)(Bytes) = [](Bytes) { return std::uint64_t{0}; };
};

/// What a RegionKey holds.
struct RegionDescriptor {
  static constexpr std::uint64_t dynamic_size = ~std::uint64_t{0};
  /// The memory_key of a region in a GPU's memory.
  static constexpr std::uint64_t gpu_key = ~std::uint64_t{0};

  /// Throws Error.
  static RegionDescriptor parse(Bytes key);
  [[nodiscard]] RegionKey serialize() const;
  [[nodiscard]] bool is_dynamic() const { return size == dynamic_size; }
  [[nodiscard]] bool is_on_gpu() const { return memory_key == gpu_key; }

  Identity owner;
  RegionId id;
  std::uint64_t base;
  std::uint64_t size;
  std::uint64_t memory_key;  ///< Both are from NodeMemory::key_of().
  std::uint64_t locks_key;
};

}  // namespace protocol

struct detail::LocalRegion {
  /// A link's registration of the whole region.
  struct Registration {
    Link* link;
    RegisteredBuffer buffer;
  };

  /// Whether all of `extent`, which is not empty, is in the region.
  [[nodiscard]] bool contains(const protocol::Extent& extent) const;
  [[nodiscard]] std::byte* at(std::uint64_t offset) const {
    return reinterpret_cast<std::byte*>(base + offset);
  }
  [[nodiscard]] bool is_dynamic() const { return size == protocol::RegionDescriptor::dynamic_size; }

  /// See Region.
  bool attach(const protocol::Extent& range);
  bool detach(std::uint64_t start);

  protocol::RegionId id;
  std::uint64_t base;
  std::uint64_t size;
  void* owner = nullptr;  ///< For the API's use.
  bool asynchronous = false;
  bool has_gpu_memory = false;  ///< A dynamic region has had some, and may have the host's too.
  std::map<std::uint64_t, std::uint64_t> attached{};  ///< From each range's start to its end.
  std::multiset<std::uint64_t> attached_empty{};
  std::map<Rank, Registration> registrations{};
  /// The first refused write since the last flush, for each handle of a peer.
  std::map<std::pair<Rank, protocol::RegionId>, protocol::Extent> refusals{};
};

namespace protocol {

class RegionTable {
 public:
  explicit RegionTable(const NodeMemory& node_memory) : node_memory_(node_memory) {}

  detail::LocalRegion& add(std::uint64_t base, std::uint64_t size);
  void remove(detail::LocalRegion& region);
  /// Null if there is none.
  [[nodiscard]] detail::LocalRegion* find(RegionId id);
  [[nodiscard]] RegionDescriptor describe(const detail::LocalRegion& region,
                                          const Identity& owner) const;

  void set_asynchronous(detail::LocalRegion& region, bool asynchronous);
  [[nodiscard]] bool any_asynchronous() const { return asynchronous_ > 0; }

  /// Drops all that the regions keep for a peer that has failed.
  void abandon(Rank peer);

  /// Once there has been a region.
  [[nodiscard]] const RangeLocks& locks() const { return locks_; }

 private:
  NodeMemory node_memory_;
  RangeLocks locks_;
  std::unordered_map<RegionId, detail::LocalRegion> regions_;
  detail::LocalRegion* last_found_ = nullptr;
  std::size_t asynchronous_ = 0;
};

}  // namespace protocol
}  // namespace tagwire
