// Which rings should change hands, judged by their reader from the traffic of a period.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

namespace tagwire::shm {

/// A sender is busy, and tries for a ring, each time it has put this many entries in the inbox.
inline constexpr std::uint32_t busy_after = 32;
/// A period ends after this many entries of the inbox, so there is none while all senders have
/// rings.
inline constexpr std::uint32_t entries_per_review = 1024;

/// A holder that has not answered a recall is passed over for this many reviews, as it may be
/// computing. After the last recall it is left alone, so that they never fill its inbox.
inline constexpr int reviews_per_recall = 64;
inline constexpr int most_recalls = 16;
/// Stands for the traffic of a ring that is passed over.
inline constexpr std::uint64_t not_to_be_recalled = UINT64_MAX / 4;

/// Given the bytes that came through each ring, and those of each busy sender in the inbox, names
/// the rings to ask back. A ring goes only for a sender with four times its traffic, so senders
/// that are alike do not take turns.
inline std::vector<std::size_t> rings_to_recall(const std::vector<std::uint64_t>& rings,
                                                std::vector<std::uint64_t> senders) {
  std::vector<std::size_t> order(rings.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t ring) { return rings[ring]; });
  std::ranges::sort(senders, std::greater{});
  std::size_t count = 0;
  while (count < std::min(order.size(), senders.size()) && 4 * rings[order[count]] < senders[count])
    ++count;
  order.resize(count);
  return order;
}

}  // namespace tagwire::shm
