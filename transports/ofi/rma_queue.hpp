// A connection's reads and writes. One that exceeds the provider's largest message goes in pieces,
// each after the last has completed, so that no order between them is assumed.
#pragma once

#include "transports/ofi/resources.hpp"

namespace tagwire::ofi {

/// All of it needs an AsyncProgress::Lock.
class RmaQueue {
 public:
  RmaQueue(Resources& resources, Connection& connection)
      : resources_(resources), connection_(connection) {}

  /// These only queue. False if the memory cannot be registered.
  [[nodiscard]] bool add_transfer(Work::Kind kind, Transfer& transfer);
  [[nodiscard]] bool add_put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice);

  /// Posts as much as the provider has room for.
  void post();
  /// Returns whether the next piece or a notice has been queued. After its last, `copy` is gone.
  [[nodiscard]] bool on_piece_done(Work& copy);

  /// The provider is done with `copy`, and no more of it is wanted.
  void retire(Work& copy);
  void retire_all();
  void discard_waiting();

  [[nodiscard]] bool has_waiting() const { return !waiting_.empty() || !notices_.empty(); }
  [[nodiscard]] bool has_posted() const { return posted_count_ > 0; }
  /// Whether the bytes of a Link::write() may not have arrived.
  [[nodiscard]] bool has_writes() const { return writes_ > 0; }

 private:
  Work* add(Work::Kind kind, Bytes memory, const RemoteBuffer& remote, bool may_bounce);
  [[nodiscard]] bool try_post(Work& copy);
  void return_bounce(Work& copy);
  ssize_t post_piece(Work& copy) const;
  void take_off_posted(Work& copy);
  void discard(Work& copy);

  Resources& resources_;
  Connection& connection_;
  List<Work> waiting_;
  List<Work> posted_;
  std::vector<std::uint32_t> notices_;  ///< Of puts that have arrived without them.
  std::size_t posted_count_ = 0;
  std::size_t writes_ = 0;
};

}  // namespace tagwire::ofi
