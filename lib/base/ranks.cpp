#include "lib/base/ranks.hpp"

#include <algorithm>
#include <cstdint>

namespace tagwire {
namespace {

/// A lookup goes through the ranges one by one.
constexpr std::size_t most_ranges = 8;
/// A table is faster than several ranges, and up to this size takes little memory.
constexpr int small_table = 256;

/// The slot of `index` that has the place of `rank`, or else the free one where that belongs.
std::size_t slot_of_rank(int rank, std::span<const int> ranks, std::span<const int> index) {
  std::uint64_t hash = static_cast<std::uint64_t>(rank) * 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;  // Once alone makes clusters of some strides.
  std::size_t slot = (hash >> 32) * index.size() >> 32;
  while (index[slot] != Ranks::absent && ranks[index[slot]] != rank)
    slot = slot + 1 < index.size() ? slot + 1 : 0;
  return slot;
}

}  // namespace

Ranks::Ranks(std::span<const int> list) {
  Builder builder;
  for (const int rank : list) builder.add(rank);
  *this = builder.finish();
}

int Ranks::shared_place_of(int rank) const {
  if (listed_ > 0) return shared_->index[slot_of_rank(rank, shared_->table, shared_->index)];
  for (int before = 0; const Range& range : shared_->ranges) {
    if (const int place = range.place_of(rank); place != absent) return before + place;
    before += range.size;
  }
  return absent;
}

Ranks Ranks::select(const Ranks& places) const {
  if (places == range(0, size_)) return *this;
  Builder chosen;
  if (listed_ > 0) {
    for (const int place : places) chosen.add(table_[place]);
    return chosen.finish();
  }
  places.for_each_range([&](const Range& wanted) {
    for (int taken = 0; taken < wanted.size;) {
      int place = wanted[taken];
      const Range* own = ranges().data();
      for (; place >= own->size; ++own) place -= own->size;
      const int room = wanted.stride > 0 ? own->size - 1 - place : -place;
      const int count = std::min(room / wanted.stride + 1, wanted.size - taken);
      chosen.add(Range{(*own)[place], count, count > 1 ? wanted.stride * own->stride : 1});
      taken += count;
    }
  });
  return chosen.finish();
}

std::optional<Ranks> Ranks::places_of(const Ranks& members) const {
  if (members == *this) return range(0, size_);
  Builder places;
  bool complete = true;
  const auto find_place = [&](int rank) {
    const int place = place_of(rank);
    complete &= place != absent;
    return place;
  };
  members.for_each_range([&](const Range& wanted) {
    if (shared_ || wanted.size == 1) {
      for (int i = 0; i < wanted.size; ++i) {
        if (const int place = find_place(wanted[i]); complete) places.add(place);
      }
      return;
    }
    const int first = find_place(wanted[0]);
    const int second = find_place(wanted[1]);
    find_place(wanted[wanted.size - 1]);
    if (complete) places.add(Range{first, wanted.size, second - first});
  });
  return complete ? std::optional{places.finish()} : std::nullopt;
}

std::optional<int> Ranks::repeated() const {
  for (int place = head_.size; place < size_; ++place) {
    if (const int rank = (*this)[place]; place_of(rank) != place) return rank;
  }
  return std::nullopt;
}

bool Ranks::operator==(const Ranks& other) const {
  if (size_ != other.size_ || head_ != other.head_) return false;
  return shared_ == other.shared_ ||
         (shared_ && other.shared_ && shared_->ranges == other.shared_->ranges &&
          shared_->table == other.shared_->table);
}

void Ranks::Builder::add(int rank) {
  ++size_;
  if (!table_.empty()) return table_.push_back(rank);
  if (last_.size == 1 && rank != last_.first) last_.stride = rank - last_.first;
  if (last_.size > 0 && rank - last_[last_.size - 1] == last_.stride) {
    ++last_.size;
    return;
  }
  if (last_.size > 0) ranges_.push_back(last_);
  last_ = {rank, 1};
  if (ranges_.size() == most_ranges) list_ranges();
}

// After three of its members, the last range has its stride.
void Ranks::Builder::add(const Range& range) {
  int taken = 0;
  while (taken < range.size && (taken < 3 || !table_.empty())) add(range[taken++]);
  last_.size += range.size - taken;
  size_ += range.size - taken;
}

void Ranks::Builder::list_ranges() {
  ranges_.push_back(last_);
  table_.reserve(size_);
  for (const Range& range : ranges_) {
    for (int place = 0; place < range.size; ++place) table_.push_back(range[place]);
  }
  ranges_.clear();
}

Ranks Ranks::Builder::finish() {
  if (ranges_.empty() && table_.empty()) return range(last_.first, last_.size, last_.stride);
  if (table_.empty() && size_ <= small_table) list_ranges();
  const auto shared = std::make_shared<Shared>();
  Ranks ranks;
  ranks.size_ = size_;
  ranks.shared_ = shared;
  if (table_.empty()) {
    ranges_.push_back(last_);
    ranks.head_ = ranges_.front();
    shared->ranges = std::move(ranges_);
    return ranks;
  }
  shared->table = std::move(table_);
  shared->table.shrink_to_fit();
  shared->index.assign(shared->table.size() * 3 / 2 + 1, absent);
  for (int place = 0; const int rank : shared->table)
    shared->index[slot_of_rank(rank, shared->table, shared->index)] = place++;
  ranks.listed_ = size_;
  ranks.table_ = shared->table.data();
  return ranks;
}

}  // namespace tagwire
