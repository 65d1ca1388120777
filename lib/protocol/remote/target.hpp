// What a queue keeps for a region that it has opened, and for the operations on it.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "lib/protocol/peer.hpp"
#include "lib/protocol/remote/region_table.hpp"
#include "lib/transport/gpu/driver.hpp"

namespace tagwire {
namespace protocol {

struct Channel;
class Mirror;
struct Unfinished;
struct Unanswered;

/// What a program asks of a region.
struct RegionAccess {
  [[nodiscard]] bool is_copy() const { return kind == Kind::put || kind == Kind::get; }

  Kind kind;
  Extent extent{};
  const std::byte* data = nullptr;
  std::byte* result = nullptr;
  const Accumulation* accumulation = nullptr;
};

/// Its plain Hook is for the list in which it waits to be posted.
struct RemoteOperation : RegionAccess, Transfer, Hook<>, Hook<Unfinished>, Hook<Unanswered> {
  RemoteOperation(detail::Target& its_target, const RegionAccess& access)
      : RegionAccess(access), target(&its_target) {}

  detail::Target* target;
  /// If set, this is no operation: it completes the request once all before it have finished.
  Operation* request = nullptr;
  Mirror* mirror = nullptr;  ///< Its own, if a buffer is on a GPU.
  std::size_t posted = 0;
  std::size_t received = 0;
  std::uint32_t responses_due = 0;
  bool wants_response = false;
  std::array<std::byte, 2 * max_compared> operands;  ///< Of a compare-and-swap.
};

/// All of a queue's requests to one peer.
struct Channel : Hook<Backlogged> {
  explicit Channel(Peer& its_peer) : peer(its_peer) {}

  Peer& peer;
  List<detail::Target> targets;
  List<RemoteOperation> queued;
  List<RemoteOperation, Unanswered> unanswered;
  std::size_t credit = response_credit;
  std::size_t held_bytes = 0;  ///< Sent since the link's last flush.
  /// How many small operations will bypass a peer that was last seen computing.
  unsigned bypasses = 0;
  std::uint16_t next_handle = 0;
};

}  // namespace protocol

struct detail::Target : Hook<> {
  enum class Rdma : std::uint8_t { unasked, asked, granted, refused };

  Target(protocol::Channel& its_channel, const protocol::RegionDescriptor& its_region)
      : region(its_region), channel(its_channel) {}

  // These need no lock.
  std::byte* mapped = nullptr;
  std::byte* direct = nullptr;  ///< As `mapped`, but null if an origin's buffer may be on a GPU.
  protocol::RangeLocks locks;
  protocol::RegionDescriptor region;
  std::atomic<Errc> owner_failure = Errc::ok;
  std::atomic<unsigned> idle_flushes = 0;
  void* owner = nullptr;  ///< For the API's use.
  protocol::Channel& channel;

  List<protocol::RemoteOperation, protocol::Unfinished> unfinished;  ///< In the order of the calls.
  List<protocol::RemoteOperation> awaiting_key;
  Status refusal;      ///< For the next flush.
  bool dirty = false;  ///< It has had writes that no flush follows.
  bool closed = false;
  Rdma rdma = Rdma::unasked;
  RemoteBuffer rdma_key;
  std::optional<gpu::Export> shared;  ///< What a neighbour gives for GPU memory instead of a key.
  std::shared_ptr<std::byte> memory_mapping;
  std::shared_ptr<std::byte> locks_mapping;
};

}  // namespace tagwire
