#include "transports/reliable/inbound.hpp"

#include <algorithm>

namespace tagwire::reliable {
namespace {

/// The first range that ends at `sequence` or later.
auto range_reaching(auto& ranges, Sequence sequence) {
  return std::partition_point(ranges.begin(), ranges.end(),
                              [&](const Range& range) { return range.end < sequence; });
}

}  // namespace

Inbound::Verdict Inbound::judge(Sequence sequence) const {
  const std::int32_t ahead = sequence - expected_;
  if (ahead < 0) return Verdict::duplicate;
  if (ahead >= max_span || ahead + undelivered() >= 2 * max_span) return Verdict::out_of_reach;
  if (ahead == 0) return Verdict::next;
  const auto range = range_reaching(ranges_, sequence + 1);
  return range != ranges_.end() && range->begin <= sequence ? Verdict::duplicate : Verdict::early;
}

void Inbound::record(Sequence sequence) {
  const Sequence after = sequence + 1;
  if (sequence == expected_) {
    expected_ = after;
    if (ranges_.empty() || ranges_.front().begin != after) return;
    expected_ = ranges_.front().end;
    ranges_.erase(ranges_.begin());
    return;
  }
  const auto range = range_reaching(ranges_, sequence);
  if (range == ranges_.end() || after < range->begin) {
    ranges_.insert(range, {sequence, after});
  } else if (range->begin == after) {
    range->begin = sequence;
  } else if (const auto next = range + 1; next != ranges_.end() && next->begin == after) {
    range->end = next->end;
    ranges_.erase(next);
  } else {
    range->end = after;
  }
}

bool Inbound::hold(Packets& packets, Sequence sequence, Bytes frames) {
  Packet* packet = packets.make(Type::messages);
  if (packet == nullptr) return false;
  packet->sequence = sequence;
  packet->append(frames);
  Packet* before = held_.back();
  if (before != nullptr && sequence < held_.front()->sequence) before = nullptr;
  while (before != nullptr && sequence < before->sequence) before = held_.before(*before);
  held_.insert_after(before, *packet);
  return true;
}

void Inbound::clear(Packets& packets) {
  while (Packet* packet = held_.front()) packets.recycle(*packet);
  ranges_.clear();
  trim();
}

}  // namespace tagwire::reliable
