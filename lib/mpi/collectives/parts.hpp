// Buffers that have a part for each rank.
#pragma once

#include <algorithm>
#include <cstddef>

#include "lib/mpi/collectives/schedule.hpp"

namespace tagwire::mpi {

/// The parts may lie anywhere.
class Parts {
 public:
  Parts() = default;

  /// Parts like `first`, one after another.
  static Parts repeating(const Elements& first) { return {first, first.count(), 0}; }

  /// The same part for everyone.
  static Parts same(const Elements& part) {
    Parts all = repeating(part);
    all.same_ = true;
    return all;
  }

  /// `whole` cut as evenly as it can be.
  static Parts dividing(const Elements& whole, int ranks) {
    return {whole, whole.count() / ranks, whole.count() % ranks};
  }

  /// `parts` must outlive the result.
  static Parts listed(std::span<const Elements> parts) {
    Parts all;
    all.listed_ = parts.data();
    return all;
  }

  [[nodiscard]] bool is_listed() const { return listed_ != nullptr; }

  [[nodiscard]] Elements operator[](int rank) const {
    if (listed_ != nullptr) return listed_[rank];
    if (same_) return origin_;
    const auto index = static_cast<std::size_t>(rank);
    return origin_.slice(start_of(index), index < longer_ ? each_ + 1 : each_);
  }

  /// The first `ranks` parts, which must follow each other, as one.
  [[nodiscard]] Elements whole(int ranks) const {
    if (listed_ == nullptr) return origin_.slice(0, start_of(ranks));
    std::size_t count = 0;
    for (int rank = 0; rank < ranks; ++rank) count += listed_[rank].count();
    return listed_[0].slice(0, count);
  }

  /// Of the first `ranks` parts together.
  [[nodiscard]] std::size_t bytes(int ranks) const {
    if (listed_ == nullptr) return whole(ranks).bytes();
    std::size_t bytes = 0;
    for (int rank = 0; rank < ranks; ++rank) bytes += listed_[rank].bytes();
    return bytes;
  }

 private:
  friend class Runs;

  Parts(Elements origin, std::size_t each, std::size_t longer)
      : origin_(std::move(origin)), each_(each), longer_(longer) {}

  [[nodiscard]] std::size_t start_of(std::size_t index) const {
    return index * each_ + std::min(index, longer_);
  }

  Elements origin_;
  std::size_t each_ = 0;
  std::size_t longer_ = 0;  ///< This many parts have one more element.
  const Elements* listed_ = nullptr;
  bool same_ = false;
};

/// What is to `copy` as `part` is to `original`.
inline Elements same_part_of(const Elements& copy, const Elements& part, const Elements& original) {
  return {copy.at(part.base() - original.base()), part.count(), part.type()};
}

/// Parts of one type that follow each other, so that any run of them is one message. Finding a run
/// costs the same at any size. Only for planning.
class Runs {
 public:
  /// `parts` must not be listed.
  explicit Runs(const Parts& parts) : origin_(parts.origin_), parts_(parts) {}
  /// They may be listed, one for each of the schedule's ranks.
  Runs(Schedule& schedule, const Parts& parts) : origin_(parts[0]), parts_(parts) {
    if (!parts.is_listed()) return;
    const std::span starts = schedule.scratch_array<std::size_t>(schedule.size() + 1);
    starts[0] = 0;
    for (int i = 0; i < schedule.size(); ++i) starts[i + 1] = starts[i] + parts[i].count();
    starts_ = starts.data();
  }

  /// How many elements come before a part.
  [[nodiscard]] std::size_t start_of(int part) const {
    int rank = skipped_ + part;
    if (nodes_ != nullptr) rank = part < nodes_->count() ? nodes_->firsts()[part] : nodes_->size();
    return unit_ * (starts_ != nullptr ? starts_[rank] : parts_.start_of(rank));
  }
  [[nodiscard]] Elements run(int first, int parts) const {
    const std::size_t start = start_of(first);
    return origin_.slice(start, start_of(first + parts) - start);
  }
  [[nodiscard]] Elements operator[](int part) const { return run(part, 1); }

  /// The parts from `first` on.
  [[nodiscard]] Runs from(int first) const {
    Runs rest = *this;
    rest.skipped_ = first;
    return rest;
  }
  /// A part for each of `nodes`, which must have consecutive ranks.
  [[nodiscard]] Runs by_node(const NodeLayout& nodes) const {
    Runs joined = *this;
    joined.nodes_ = &nodes;
    return joined;
  }
  /// The same cuts in `room`, which has the same type and begins with part `first`.
  [[nodiscard]] Runs in(const Elements& room, int first = 0) const {
    Runs moved = *this;
    moved.origin_ = room.slice(-static_cast<std::ptrdiff_t>(start_of(first)), 0);
    return moved;
  }
  /// The same cuts in new scratch, which has room for one run, packed.
  [[nodiscard]] Runs packed(Schedule& schedule, int first, int parts) const {
    Runs bytes = *this;
    bytes.unit_ *= origin_.type().size;
    return bytes.in(schedule.scratch_bytes(run(first, parts).bytes()), first);
  }

 private:
  Elements origin_;
  Parts parts_;
  const std::size_t* starts_ = nullptr;
  const NodeLayout* nodes_ = nullptr;
  int skipped_ = 0;
  std::size_t unit_ = 1;  ///< How many of `origin_`'s elements one of `parts_`'s makes.
};

}  // namespace tagwire::mpi
