// The memfd that holds a queue's segment, staging buffers and rings.
//
// The queues of a job on a node share one. It starts with the table of their segments, which each
// maps once. So a first message takes no system call, and several peers share a page table. The
// larger parts follow the table, and are mapped only by the peers that come to use them.
#pragma once

#include "transports/shm/segment.hpp"
#include "transports/shm/shm.hpp"

namespace tagwire::shm {

class SegmentFile {
 public:
  /// Makes an empty segment: in the file of `sharers` if it can, or else in a new one. Throws
  /// Error.
  SegmentFile(std::size_t rings, const NodeSharers& sharers);

  [[nodiscard]] const SegmentAddress& own() const { return own_; }
  /// Null unless that segment is in this file.
  [[nodiscard]] Segment* find(const SegmentAddress& address) const;
  /// Throws Error if the program has closed it.
  [[nodiscard]] const Fd& descriptor() const;

  /// For when all sharers have their segments.
  void stop_listening() { listener_.reset(); }

 private:
  bool share(const NodeSharers& sharers, std::size_t rings);
  bool take_slot(std::size_t slots, std::size_t rings);

  Fd file_;
  Fd listener_;  ///< If we made the file, this leads the other sharers to us.
  std::uint64_t inode_ = 0;
  SegmentAddress own_{};
  Mapping<Segment> table_;
};

Mapping<Segment> map_segment(const Fd& file, const SegmentAddress& address);
Mapping<Staging> map_stagings(const Fd& file, const SegmentAddress& address);
Mapping<Lane> map_rings(const Fd& file, const SegmentAddress& address);

}  // namespace tagwire::shm
